import asyncio
import json
import random
from dataclasses import replace

import pytest
import torch
from transformers import BartConfig, BartModel

from confide.bundle import Bundle
from confide.conversation import Chat, Message
from confide.corpora import read_exchanges
from confide.models.emp_rft.annotation import Annotation, Annotator, cached_detectors
from confide.models.emp_rft.bart import Bart
from confide.models.emp_rft.content_words import Word, content_words
from confide.models.emp_rft.layers import TransitionRecogniser, keyword_edges
from confide.models.emp_rft.pairs import PairSettings, count_pairs, keywords
from confide.models.emp_rft.reader import Reader
from confide.models.emp_rft.steering import Steering, keyword_sets
from confide.models.frame.load import load_model
from confide.understanding.encoder import Encoder
from confide.understanding.heads import Head
from tests.tiny import write, write_rows

EAGER = {"keyword_threshold": 0.3}  # a tiny run predicts some of its nodes at this, and not all


@pytest.fixture
def exchanges():
    return read_exchanges("empathetic-dialogues", "test")[:12]


def turn(listener, *words):
    return Annotation(" ".join(words), listener, [], [Word(word, 0, 0) for word in words])


def moved(name, weight):
    """A key's bias shifts every score alike, so only rounding gives it a gradient."""
    return weight.grad is not None and (weight.grad.any() or name.endswith("k_proj.bias"))


def test_content_words_leave_out_stop_words_contractions_and_repeats():
    text = "I didn't know we'll lose Mum's café, the café of 20 years!"
    assert [text[each.start : each.end] for each in content_words(text)] == ["know", "lose", "Mum", "café", "years"]


def test_a_speakers_keywords_are_the_six_that_move_the_emotion_most():
    text = "On Tuesday afternoon in the green kitchen near the wooden table a burglar attacked my neighbour."
    (annotation,) = Annotator(Bundle.open(), None).annotate([Message("user", text)])
    words = [each.text for each in annotation.words]
    assert len(words) == 6 and {"burglar", "attacked"} <= set(words[:3])


def test_an_utterances_emotion_is_that_of_the_graphs_head():
    text, bundle = "I finally passed my driving test!", Bundle.open()
    reader, pooled = Reader(bundle), asyncio.run(Encoder(bundle).encode([Message("user", text)])).pooled
    best = Head.load(bundle, "emotion").ranked(pooled)[0]
    found = reader.read([text])[0].emotions[reader.emotions.index(best.label)]
    assert found == pytest.approx(best.probability, abs=0.05)


def test_the_detectors_mark_what_the_rationales_marked():
    annotator = Annotator(Bundle.open(), cached_detectors(Bundle.open()))
    (annotation,) = annotator.annotate([Message("assistant", "I am sorry about the bicycle in the garage.")])
    assert [each.text for each in annotation.words] == ["sorry"]


def test_cached_annotations_are_the_served_ones_and_served_ones_are_not_kept(exchanges, monkeypatch):
    messages = [message for each in exchanges for message in (*each.context, each.reply)]
    Annotator(Bundle.open(), None).remember(exchanges)
    annotator = Annotator(Bundle.open(), None)
    served = annotator.annotate(messages)
    read, texts = Reader.read, []
    monkeypatch.setattr(Reader, "read", lambda reader, new: texts.extend(new) or read(reader, new))
    annotator.annotate(messages[:1])
    assert texts == [messages[0].text]
    annotator.remember(exchanges)
    assert annotator.annotate(messages) == served and len(texts) == 1


def test_pairs_need_a_high_pmi_and_a_count_and_filter_a_listeners_words():
    topics = {"dog": "puppy", "exam": "study", "job": "hired", "trip": "flight", "cake": "baked", "car": "tyre"}
    turns = [(turn(False, head), turn(True, tail, "great")) for head, tail in topics.items()] * 3
    pairs = count_pairs([*turns, (turn(False, "kiln"), turn(True, "clay"))], PairSettings(min_count=2))
    assert pairs == {head: {tail: 3 / 4} for head, tail in topics.items()}
    found = keywords(pairs, [turn(True, "puppy"), turn(False, "dog", "kiln"), turn(True, "puppy", "great", "study")])
    assert [[word.text for word in each] for each in found] == [[], ["dog", "kiln"], ["puppy"]]


def test_pairs_come_from_training_data_only(trained, tmp_path):
    names = [first + second for first in ("al", "bo", "cy", "di", "ed", "fa") for second in ("ba", "ko", "mu", "zi")]
    rows = [{"messages": [{"role": "user", "content": n}, {"role": "assistant", "content": f"x{n}"}]} for n in names]
    data = write_rows(tmp_path / "chats.jsonl", rows)
    model = load_model(Bundle.open(trained("emp-rft", f"corpus={data}", "schedule.steps=1")))
    assert (
        set(model.tables["pairs"]) == {each.context[0].text for each in read_exchanges(str(data), "train")} < {*names}
    )


def test_a_turn_is_compared_with_the_two_before_it_and_no_others():
    recogniser, present = TransitionRecogniser(8, 3), torch.ones(1, 5, 2, dtype=torch.bool)
    present[0, 2] = False  # a turn without keywords
    inputs = [torch.randn(1, 5, *shape, requires_grad=True) for shape in ((8,), (3,), (2, 8))]
    utterances, enhanced = recogniser(*inputs, present)
    gradients = torch.autograd.grad(utterances[0, 1].sum() + enhanced[0, 1].sum(), inputs)
    reached = [each[0].flatten(1).any(1).nonzero()[:, 0].tolist() for each in gradients]
    assert reached == [[1, 2, 3], [1, 2, 3], [1, 3]] and enhanced.isfinite().all()


def test_edges_reach_two_turns_and_join_an_appended_node_to_its_head():
    present = torch.tensor([[[True, True], [True, False], [True, False], [True, False]]])
    edges = keyword_edges(present, torch.tensor([[[False, True]]]))[0]
    neighbours = [row.nonzero()[:, 0].tolist() for row in edges]
    assert (neighbours[0], neighbours[1], neighbours[3], neighbours[8]) == ([0, 1, 2, 4], [0, 1, 2, 4, 8], [3], [1, 8])


@pytest.fixture
def published_bart(trained, tmp_path):
    tables = json.loads((trained("emp-rft") / "model/tables.json").read_text())
    BartModel(BartConfig(**tables["bart"] | {"decoder_layers": 2})).save_pretrained(tmp_path / "bart")
    write(tmp_path / "bart/tokenizer.json", tables["tokenizer"])
    return tmp_path / "bart"


def test_the_decoder_is_transformers_own_with_or_without_its_cache(published_bart):
    published = BartModel.from_pretrained(published_bart).eval()
    ours = Bart(published.config.to_dict(), 0.0)
    ours.load_pretrained(published_bart)
    said, written = torch.randint(3, 99, (2, 2, 6))
    present = torch.arange(6) < torch.tensor([[6], [4]])
    memory = ours.word_encoder(inputs_embeds=ours.embedding(said), attention_mask=present)[0]
    expected, state = published(said, present, written).last_hidden_state, ours.start(memory, present)
    torch.testing.assert_close(ours.advance(dict(state), ours.embedding(written)), expected)
    stepped = [ours.advance(state, ours.embedding(ids)) for ids in written.split([2, 1, 3], 1)]
    torch.testing.assert_close(torch.cat(stepped, 1), expected)


def test_a_run_starts_from_its_base_keeps_what_is_frozen_and_opens_without_it(trained, published_bart):
    run = trained("emp-rft", f"base={published_bart}", "frozen=word_encoder", "detectors=true", "schedule.steps=2")
    published = BartModel.from_pretrained(published_bart).encoder.layers[0].fc1.weight.clone()
    (published_bart / "model.safetensors").unlink()
    bart = load_model(Bundle.open(run)).network.bart
    assert bart.word_encoder.layers[0].fc1.weight.equal(published)
    assert 0 < (bart.utterance_encoder.layers[0].fc1.weight - published).abs().max() < 0.01
    assert "non-commercial" in Bundle.open(run).part("model").data["epitome"]


@pytest.mark.parametrize(("setting", "cause"), [("frozen=encoder", "no part named"), ("base={}", "built on BART")])
def test_a_wrong_setting_is_a_clear_error(confide, tmp_path, tiny_encoder, setting, cause):
    options = ["--preset", "tiny", "--set", setting.format(tiny_encoder), "--out", tmp_path / "run"]
    assert cause in confide("train", "emp-rft", *options, fails=True)


@pytest.mark.parametrize(
    ("without", "gone"),
    [
        ("null", set()),
        ("ftr", {"transitions"}),
        ("cp", {"discriminator"}),
        ("nekd", {"discriminator", "next_emotion"}),
        ("fck", {"discriminator", "next_emotion", "graph"}),
    ],
)
def test_each_ablation_trains_all_that_it_keeps_and_decodes(trained, exchanges, without, gone):
    model = load_model(Bundle.open(trained("emp-rft", f"without={without}", "schedule.steps=3")), EAGER)
    traces = [each.trace for each in model.reply([each.chat() for each in exchanges])]
    assert {"next_emotion" in each.details for each in traces} == {"next_emotion" not in gone}
    parts = {"transitions", "discriminator", "next_emotion", "graph"}
    assert {part for name, _ in model.named_parameters() for part in parts if part in name} == parts - gone
    sum(model.requires_grad_().train().losses(exchanges, 0.0).values()).backward()
    idle = {name.split(".")[1] for name, each in model.named_parameters() if not moved(name, each)}
    assert idle == ({"transitions"} if without == "fck" else set())  # only the graph reads the keywords' transitions


def test_the_true_reply_changes_the_targets_and_no_prediction(trained, exchanges):
    model = load_model(Bundle.open(trained("emp-rft")), EAGER)
    other = [replace(each, reply=Message("assistant", "Congratulations, how exciting!")) for each in exchanges]
    true, changed = model.likelihood(exchanges), model.likelihood(other)
    for column in ("next_emotion", "keywords"):
        assert any(row[column] for row in true)
        assert [row[column] for row in true] == [row[column] for row in changed]
        assert [row[f"true_{column}"] for row in true] != [row[f"true_{column}"] for row in changed]


def test_a_reply_too_long_for_bart_gets_no_score(trained, exchanges):
    long = replace(exchanges[0], reply=Message("assistant", "word " * 2000))
    rows = load_model(Bundle.open(trained("emp-rft"))).likelihood([long, exchanges[1]])
    assert ["subword_nats" in row for row in rows] == [False, True]


def scores_in_decoding(run, chats, monkeypatch, **search):
    """The first step's state and scores, and what was written."""
    steps, step = [], Steering.step

    def recording(steering, state, *arguments):
        scores = step(steering, state, *arguments)
        steps.append((dict(state), scores.clone()))
        return scores

    with monkeypatch.context() as patch:
        patch.setattr(Steering, "step", recording)
        replies = load_model(Bundle.open(run), EAGER | search).reply(chats)
    return *steps[0], [each.text for each in replies]


def test_pplm_changes_only_turns_with_keywords_and_nothing_at_step_size_0(trained, exchanges, monkeypatch):
    chats = [*(each.chat() for each in exchanges), Chat((Message("user", "zzz"),))]
    _, plain, written = scores_in_decoding(trained("emp-rft"), chats, monkeypatch, steering_steps=0)
    _, still, rewritten = scores_in_decoding(trained("emp-rft"), chats, monkeypatch, step_size=0)
    torch.testing.assert_close(still, plain)
    assert rewritten == written
    state, steered, _ = scores_in_decoding(trained("emp-rft"), chats, monkeypatch)
    assert ((steered - plain).abs().amax(1) > 1e-4).tolist() == state["steered"].tolist()
    assert state["steered"].any() and not state["steered"][-1]


def dictate(model, chat, text, monkeypatch):
    """Decodes as usual, but with the tokens of `text` made the best. Returns the reply, their loss and the steering."""
    ids = iter([*model.tokenizer.encode(text, add_special_tokens=False).ids, model.config.eos_token_id])
    step, nats, steered = Steering.step, [], []

    def dictating(steering, state, *arguments):
        scores, token = step(steering, state, *arguments), next(ids)
        nats.append(-scores[0, token].item())
        steered.append("steered" in state and state["steered"].item())
        scores[0, token] = 1
        return scores

    monkeypatch.setattr(Steering, "step", dictating)
    return model.reply([chat])[0].text, sum(nats), steered


def test_a_replys_score_is_what_decoding_gives_it_and_it_may_end_as_the_context_did(trained, exchanges, monkeypatch):
    model = load_model(Bundle.open(trained("emp-rft")), {"steering_steps": 0})
    exchange = replace(exchanges[0], context=(Message("user", "I hate it."),), reply=Message("assistant", "Forget it."))
    text, nats, _ = dictate(model, exchange.chat(), "Forget it.", monkeypatch)
    assert text == "Forget it." and nats == pytest.approx(model.likelihood([exchange])[0]["subword_nats"], rel=1e-4)


def test_steering_stops_once_a_keyword_is_written(trained, exchanges, monkeypatch):
    model = load_model(Bundle.open(trained("emp-rft")), EAGER)
    rows = zip(exchanges, model.likelihood(exchanges), strict=True)
    chat, predicted = next(
        (each.chat(), row["keywords"])
        for each, row in rows
        if 0 < len(row["keywords"]) < len(model.contexts([each.chat()])[0].tails)
    )
    _, _, steered = dictate(model, chat, f"! {predicted[0].capitalize()} now", monkeypatch)
    assert steered[:3] == [True, True, False] and not any(steered[3:])


def test_pplm_lowers_the_discriminators_loss(trained, exchanges):
    model = load_model(Bundle.open(trained("emp-rft")), EAGER | {"step_size": 0.05, "kl_weight": 0})
    losses = []
    model.discriminator.register_forward_hook(lambda _module, _inputs, loss: losses.append(loss.detach()))
    model.reply([each.chat() for each in exchanges])
    assert (losses[2] < losses[1]).all() and (losses[1] < losses[0]).all()


@pytest.mark.parametrize("search", [{}, {"beams": 3}])
def test_a_steered_reply_does_not_depend_on_its_batch_mates(trained, exchanges, search):
    model = load_model(Bundle.open(trained("emp-rft")), EAGER | search)
    chats = [each.chat() for each in exchanges[:4]]
    assert [each.text for each in model.reply(chats)] == [model.reply([chat])[0].text for chat in chats]


@pytest.mark.parametrize("wanted", [[], [True, True], [False, False]])
def test_there_is_no_steering_without_both_keywords_and_negatives(wanted):
    assert keyword_sets(torch.ones(2, 4), wanted, random.Random(0)) is None


def test_the_evaluator_scores_what_is_foreseen(confide, tmp_path, trained):
    rows = [
        {"next_emotion": "sad", "true_next_emotion": "sad", "keywords": "dog, vet", "true_keywords": ["dog"]},
        {"next_emotion": "proud", "true_next_emotion": "proud", "keywords": ["do"], "true_keywords": ["job", "pay"]},
        {"next_emotion": "sad", "true_next_emotion": "afraid", "keywords": [], "true_keywords": ["dark"]},
        {"next_emotion": "sad", "true_next_emotion": "sad", "keywords": [], "true_keywords": []},
    ]
    file = write_rows(tmp_path / "replies.jsonl", [row | {"reply": "Dog!", "reference": "Oh."} for row in rows])
    options = ["--metrics", "next_emotion,keywords,keyword_use"]
    scores = {name: each["value"] for name, each in confide("eval", "--replies", file, *options)["metrics"].items()}
    assert list(scores.values()) == pytest.approx([75, 50, 100 / 3, 25, 200 / 7, 50])
    table = write(tmp_path / "replies.csv", "reply,reference,keywords,true_keywords\na,b,dog,dog\na,b,,dark\n")
    assert (
        confide("eval", "--replies", table, "--metrics", "keyword_recall")["metrics"]["keyword_recall"]["value"] == 50
    )
    own = confide("eval", "--model", trained("emp-rft"), "--turns", 12, *options)
    assert own["metrics"].keys() == scores.keys() and "model-labelled" in own["notes"][0]
