"""Tiny pretrained models and tiny corpora in their official layouts, made without a network."""

import csv
import json
import tarfile
from io import BytesIO, StringIO

import torch
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer
from transformers import (
    AutoModelForCausalLM,
    BertConfig,
    BertModel,
    GPT2Config,
    LlamaConfig,
    MistralConfig,
    Qwen2Config,
)

from confide.corpora import read_corpus
from confide.corpora.swda import ACTS

CONVERSATIONS = [[turn.text for turn in each.messages] for each in read_corpus("model-written-short", "train")]
FOUR_TURNS = [turns for turns in CONVERSATIONS if len(turns) == 4][:60]
TEXTS = [text for turns in CONVERSATIONS for text in turns]
VOCABULARY = 600


def write_encoder(folder):
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(TEXTS, VOCABULARY, show_progress=False)
    torch.manual_seed(0)
    size = tokenizer.get_vocab_size()
    config = BertConfig(
        vocab_size=size, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    BertModel(config).save_pretrained(folder)
    BertWordPieceTokenizer(tokenizer.get_vocab()).save(str(folder / "tokenizer.json"))
    return folder


def write_language_model(folder, family="llama", **changes):
    special = ["<|endoftext|>"] if family == "gpt2" else ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS, VOCABULARY, special_tokens=special, show_progress=False)
    shared = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": len(special) - 1, "initializer_range": 0.05}
    if family == "gpt2":
        config = GPT2Config(n_embd=32, n_layer=1, n_head=2, **shared)
    else:
        sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1}
        kind = {"llama": LlamaConfig, "qwen2": Qwen2Config, "mistral": MistralConfig}[family]
        config = kind(num_hidden_layers=3, tie_word_embeddings=True, **sizes | changes, **shared)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if "norm" in name or "bias" in name:  # constant at first, which would hide their misuse
            parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def write_corpora(root):
    rows = [
        f"hit:{number},{position},{['sad', 'proud', 'afraid'][number % 3]},story,1,{text.replace(',', '_comma_')},,"
        for number, turns in enumerate(FOUR_TURNS)
        for position, text in enumerate(turns, 1)
    ]
    header = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags"
    wizard = [
        {
            "dialog": [
                {"speaker": "0_Apprentice", "text": turns[0]},
                {"speaker": "1_Wizard", "text": turns[1], "checked_sentence": {"chosen": turns[3]}},
            ]
        }
        for turns in FOUR_TURNS
    ]
    blended = [
        {
            "personas": [["i swim."], ["i bake."]],
            "free_turker_utterance": turns[0],
            "guided_turker_utterance": turns[1],
            "dialog": [[0, turns[2]], [1, turns[3]]],
        }
        for turns in FOUR_TURNS
    ]
    topical = {
        f"t_{number}": {"content": [{"agent": f"agent_{at % 2 + 1}", "message": text} for at, text in enumerate(turns)]}
        for number, turns in enumerate(FOUR_TURNS)
    }
    persona = "".join(f"1 your persona: i bake.\n2 {a}\t{b}\t\tno|{b}\n3 {c}\t{d}\n" for a, b, c, d in FOUR_TURNS)
    daily = [" __eou__ ".join(turns) + " __eou__\n" for turns in FOUR_TURNS]
    daily_splits = {"train": daily[:42], "valid": daily[40:50], "test": daily[50:]}  # two leak, as in the real one
    for split in ("train", "valid", "test"):
        write(root / f"empathetic_dialogues/empatheticdialogues/{split}.csv", "\n".join([header, *rows]))
        write(root / f"wizard_of_wikipedia/{split}{'' if split == 'train' else '_random_split'}.json", wizard)
        write(root / f"blended_skill_talk/{split}.json", blended)
        write(root / f"personachat/{split}_self_original.txt", persona)
        name = "validation" if split == "valid" else split
        write(root / f"dailydialog/{name}/dialogues_{name}.txt", "".join(daily_splits[split]))
        write(root / f"dailydialog/{name}/dialogues_act_{name}.txt", "1 2 1 3\n" * len(daily_splits[split]))
    for name in ("train", "valid_freq", "valid_rare", "test_freq", "test_rare"):
        write(root / f"wizard_of_wikipedia/topical_chat/conversations/{name}.json", topical)
    write(root / "dailydialog/dialogues_text.txt", "".join(daily))
    write(root / "dailydialog/dialogues_topic.txt", "8\n" * len(FOUR_TURNS))
    (root / "newsgroups").mkdir()
    with tarfile.open(root / "newsgroups/20news-bydate.tar.gz", "w:gz") as archive:
        for half in ("train", "test"):
            for number, turns in enumerate(FOUR_TURNS):
                post = f"From: someone@example.org\n\n> quoted\nCaf\xe9 {turns[1]}\n--\nsignature".encode("latin-1")
                member = tarfile.TarInfo(f"20news-bydate-{half}/{['sci.space', 'rec.autos'][number % 2]}/{number}")
                member.size = len(post)
                archive.addfile(member, BytesIO(post))
    write(root / "goemotions/emotions.txt", "joy\nsadness\n")
    for name in ("train", "dev", "test"):
        write(root / f"goemotions/{name}.tsv", "".join(f"{t[0]}\t{n % 2}\tc{n}\n" for n, t in enumerate(FOUR_TURNS)))
    write_switchboard(root / "switchboard")
    write_epitome(root / "epitome")
    return root


def write_epitome(folder):
    """The same words are marked wherever they occur, which a detector can learn."""
    for name, word in {"emotional-reactions": "sorry", "interpretations": "sounds", "explorations": "feeling"}.items():
        rows = [("sp_id", "rp_id", "seeker_post", "response_post", "level", "rationales")]
        for number, turns in enumerate(FOUR_TURNS):
            reply = f"{turns[1]} {['So sorry.', 'Sounds hard.', 'How are you feeling?'][number % 3]}".lower()
            rows.append((number, number, turns[0], reply, *((1, f"{word}|") if word in reply else (0, ""))))
        csv.writer(table := StringIO()).writerows(rows)
        write(folder / f"{name}-reddit.csv", table.getvalue())


def write_switchboard(folder):
    """Calls whose opening has four replies and three acts, in SwDA's layout and in kgCVAE's."""
    topics = "".join(f"{number},PETS\n" for number in range(3960, 4020))
    write(folder / "swda/swda-metadata.csv", f"conversation_no,topic_description\n{topics}")
    held_out, replies = [], [("Uh-huh.", "b"), ("Do you like it?", "qy"), ("We have cats.", "sd"), ("Yeah.", "b")]
    for number, turns in enumerate(FOUR_TURNS, 3960):
        said = [
            ("A", "I got a new dog.", "sd"),
            ("B", *replies[number % 4]),
            ("A", turns[2], "sd"),
            ("B", "Uh-huh.", "b"),
        ]
        table = StringIO()
        csv.writer(table).writerows([("conversation_no", "caller", "text", "act_tag"), *((number, *e) for e in said)])
        write(folder / f"swda/sw00utt/sw_0001_{number}.utt.csv", table.getvalue())
        held_out.append({"topic": '"PETS"', "utts": [[who, text.lower(), [ACTS[tag]]] for who, text, tag in said]})
    for split in ("valid", "test"):
        write_rows(folder / f"{split}.jsonl", held_out[:10])


def write_rows(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))
