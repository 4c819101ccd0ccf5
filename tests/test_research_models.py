"""What the frame promises of every model, ours or a user's."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest
import torch

from confide.bundle import Bundle
from confide.config import load_config
from confide.conversation import Chat, ConfideError, Message, Sampling
from confide.corpora import read_exchanges
from confide.generation.rules import ngrams
from confide.models.frame.load import load_model
from confide.models.frame.registry import model_class
from confide.models.frame.train import ModelTask, prepare_task
from confide.models.names import PARTS, RESEARCH_MODELS
from confide.word_vectors import WordVectors
from confide.words import split_words
from tests.tiny import FOUR_TURNS, write, write_rows

GENERATORS = [name for name in RESEARCH_MODELS if name != "retrieval"] + ["my_model:MyModel"]


@pytest.fixture(params=GENERATORS)
def model(request, trained):
    return load_model(Bundle.open(trained(request.param)))


def exchanges_of(model):
    return read_exchanges(model.settings.corpus, "test")[:6]


def chats_of(model, exchanges, **sampling):
    return [replace(model.chat_for(each), sampling=Sampling(seed=3, **sampling)) for each in exchanges]


def texts(replies):
    return [each.text for each in replies]


def test_training_beats_the_untrained_model_and_the_stored_weights_are_the_best(model):
    untrained = type(model)(model.settings, model.tables, model.bundle)
    untrained.build()
    settings = model.settings.model_copy(
        update={"base": None}
    )  # as in the tiny preset; a stored run keeps it elsewhere
    task = prepare_task(
        json.loads(model.bundle.file("model", "card.json").read_text())["name"], settings, Bundle.open()
    )
    curve = map(json.loads, model.bundle.file("model", "curve.jsonl").read_text().splitlines())
    best = min(point["perplexity"] for point in curve if "perplexity" in point)
    assert model.validate(task.validation)["perplexity"] == pytest.approx(best, rel=1e-4)
    assert best < untrained.eval().validate(task.validation)["perplexity"]


def test_no_label_or_true_reply_reaches_a_reply_even_straight_after_a_training_step(model):
    exchanges = exchanges_of(model)
    before = model.reply(chats_of(model, exchanges))
    model.train().losses(exchanges, 0.0)
    other = [
        replace(
            each,
            conversation=replace(each.conversation, emotion="proud", situation="Other.", messages=()),
            reply=Message("assistant", "Something else.", act="other"),
        )
        for each in exchanges
    ]
    assert model.eval().reply(chats_of(model, other)) == before


def test_batch_mates_and_padding_change_nothing(model):
    exchanges = exchanges_of(model)
    alone = [model.likelihood([each])[0]["text_nats"] for each in exchanges]
    assert [row["text_nats"] for row in model.likelihood(exchanges)] == pytest.approx(alone, rel=1e-4)
    chats = chats_of(model, exchanges, temperature=1.0)
    assert texts(model.reply(chats)) == [model.reply([chat])[0].text for chat in chats]


@pytest.mark.parametrize("model", [name for name in GENERATORS if name != "emp-rft"], indirect=True)
def test_a_later_word_changes_no_earlier_output_and_the_cache_changes_none(model):
    chats = chats_of(model, exchanges_of(model)[:2])
    ids = torch.randint(4, 50, (2, 7), generator=torch.Generator().manual_seed(0))
    whole = model.advance(model.encode(chats), ids)
    changed = model.advance(model.encode(chats), torch.cat([ids[:, :4], ids[:, 4:] + 1], 1))
    torch.testing.assert_close(changed[:, :4], whole[:, :4])
    assert not torch.allclose(changed[:, 4:], whole[:, 4:])
    state = model.encode(chats)
    stepped = torch.cat([model.advance(state, column) for column in ids.split(1, 1)], 1)
    torch.testing.assert_close(stepped, whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("search", [{}, {"beams": 4}, {"beams": 4, "groups": 2}])
def test_blocked_replies_keep_the_minimum_and_repeat_no_3_gram(trained, search):
    model = load_model(Bundle.open(trained("trs")), search)
    exchanges = exchanges_of(model)
    for exchange, reply in zip(exchanges, model.reply(chats_of(model, exchanges, min_tokens=30)), strict=True):
        written = list(ngrams(split_words(reply.text)))
        context = {ngram for message in exchange.context for ngram in ngrams(split_words(message.text))}
        assert reply.finish.completion_tokens >= 30
        assert len(set(written)) == len(written) and not context & set(written)


@pytest.mark.parametrize("text", ["", "😀", "<end> <pad>", "word " * 5000])
def test_odd_messages_get_a_reply(model, text):
    assert model.reply([Chat((Message("user", text),))])[0].text


@pytest.mark.parametrize("frequent", [20, "null"])
def test_the_softmax_sums_to_one_and_agrees_with_the_training_loss(trained, frequent):
    output = load_model(Bundle.open(trained("trs", f"frequent_words={frequent}"))).output
    hidden, targets = torch.randn(5, 32), torch.tensor([3, 19, 20, 21, 200])
    torch.testing.assert_close(output(hidden).exp().sum(1), torch.ones(5))
    torch.testing.assert_close(output.nats(hidden, targets), -output(hidden)[range(5), targets])


def test_a_greedy_choice_skips_the_rare_words_only_where_none_can_win(trained):
    output = load_model(Bundle.open(trained("trs", "frequent_words=20"))).output
    hidden = 5 * torch.randn(200, 32, generator=torch.Generator().manual_seed(0))
    exact = output(hidden)
    forbidden = [[best] if row % 2 else [] for row, best in enumerate(exact.argmax(1).tolist())]
    quick = output(hidden, forbidden)
    assert 0 < quick[:, -1].isinf().sum() < 200
    for row, words in enumerate(forbidden):
        exact[row, words] = quick[row, words] = -torch.inf
    assert quick.argmax(1).tolist() == exact.argmax(1).tolist()


def own_conversations(folder):
    roles = ["user", "assistant"] * 2
    rows = [
        {"messages": [{"role": r, "content": f"{t} only{number}"} for r, t in zip(roles, turns, strict=True)]}
        for number, turns in enumerate(FOUR_TURNS)
    ]
    return write_rows(folder / "chats.jsonl", rows)


@pytest.mark.parametrize("name", ["trs", "retrieval"])
def test_vocabularies_and_pools_come_from_training_data_only(trained, tmp_path, name):
    data = own_conversations(tmp_path)
    tables = json.dumps(load_model(Bundle.open(trained(name, f"corpus={data}"))).tables)
    marks = {
        split: {each.reply.text.split()[-1] for each in read_exchanges(str(data), split)}
        for split in ("train", "valid")
    }
    assert marks["valid"] and not any(f'{mark}"' in tables for mark in marks["valid"])
    assert any(f'{mark}"' in tables for mark in marks["train"])


@pytest.mark.parametrize("label", ["emotion", "topic"])
def test_prepending_puts_k_predicted_labels_before_the_context(trained, label):
    model = load_model(Bundle.open(trained("transformer", f"prepend.label={label}", "prepend.k=3", "schedule.steps=2")))
    chat = Chat((Message("user", "My dog died"),))
    assert model.read_context([chat])[1].sum() == 1 + 3 + 3
    assert len(getattr(model.reply([chat])[0].trace, f"{label}s")) == 5


def test_retrieval_answers_from_the_chosen_pools_and_is_ranked(trained, confide):
    run = trained("retrieval", "pools=personachat,dailydialog", "prepend.label=emotion")
    model = load_model(Bundle.open(run))
    (reply,) = model.reply([chat := Chat((Message("user", "My dog died."),))])
    assert reply.text == max(zip(model.rank(chat, model.pool), model.pool, strict=True))[1]
    assert set(Bundle.open(run).part("model").data) == {"empathetic-dialogues", "personachat", "dailydialog"}
    assert (
        confide("eval", "--model", run, "--turns", 10, "--metrics", "p_at_1_of_100")["metrics"]["p_at_1_of_100"][
            "value"
        ]
        > 5
    )


@pytest.mark.parametrize("name", [*RESEARCH_MODELS, "encoder", "generator"])
def test_every_model_has_a_tiny_and_a_paper_preset(name):
    if name in PARTS:
        module = import_module(PARTS[name])
        kind, presets = module.TrainConfig, module.PRESETS
    else:
        kind, presets = model_class(name).Settings, model_class(name).presets
    tiny, paper = (load_config(kind, preset=presets[each]) for each in ("tiny", "paper"))
    assert tiny.schedule.steps <= 30 < paper.schedule.steps


@pytest.mark.parametrize("name", ["moel", "transformer", "kgcvae", "emp-rft"])
def test_a_paper_preset_trains(confide, tmp_path, name):
    short = ["schedule.steps=1", "batch_size=2", "validation_examples=2", "conversations=20"]
    short.append("base=null" if name == "emp-rft" else "vectors=null")
    result = confide(
        "train", name, "--preset", "paper", "--out", tmp_path / "run", *(f"--set={each}" for each in short)
    )
    assert 1 < result["metrics"]["perplexity"] < 1e6


def test_an_interrupted_run_resumes_to_the_same_weights(confide, tmp_path, monkeypatch):
    def train(out, **options):
        monkeypatch.setenv("CONFIDE_HOME", str(tmp_path / f"home-{out}"))
        return confide("train", "moel", "--preset", "tiny", "--out", tmp_path / out, **options)

    train("whole")
    steps, losses = [], ModelTask.losses

    def breaking(task, batch, progress):
        steps.append(progress)
        if len(steps) == 20:
            raise ConfideError("interrupted")
        return losses(task, batch, progress)

    monkeypatch.setattr(ModelTask, "losses", breaking)
    monkeypatch.setattr("confide.training.loop.CHECKPOINT_SECONDS", 0)
    train("resumed", fails=True)
    train("resumed")
    assert len(steps) == 31
    weights = ((tmp_path / out / "model/weights.safetensors").read_bytes() for out in ("whole", "resumed"))
    assert next(weights) == next(weights)


def test_seeds_train_apart_and_are_scored_as_mean_and_sd(confide, tmp_path):
    for _ in range(2):  # the second time, finished seeds are kept
        confide("train", "trs", "--preset", "tiny", "--seeds", "1,2,3", "--out", tmp_path / "runs")
    options = ["--turns", 8, "--metrics", "word_perplexity"]
    each = [
        confide("eval", "--model", run, *options)["metrics"]["word_perplexity"]["value"]
        for run in tmp_path.glob("runs/*")
    ]
    together = confide("eval", "--model", tmp_path / "runs", *options)["metrics"]["word_perplexity"]
    assert together["value"] == pytest.approx(torch.tensor(each).mean().item())
    assert 0 < together["sd"] == pytest.approx(torch.tensor(each).std().item(), rel=1e-3)


@pytest.mark.parametrize("header", ["", "3 4\n"], ids=["glove", "fasttext"])
def test_word_vectors_come_from_a_file(tmp_path, trained, header):
    path = write(tmp_path / "vectors.txt", f"{header}you 1 0 0 0\nYou 9 9 9 9\n. . . 5 5 5 5\nmy 0 2 0 0 \n")
    assert WordVectors(str(path)).lookup(["my", "absent", "you"]).tolist() == [[0, 2, 0, 0], [0] * 4, [1, 0, 0, 0]]
    model = load_model(Bundle.open(trained("trs", f"vectors={path}", "embedding_rate=0", "schedule.steps=1")))
    you, my = model.embedding.weight[model.vocabulary.ids("you my"), :4]
    assert (you - my)[:2].sign().tolist() == [1, -1] and you[2:].tolist() == [0, 0]


def test_word_vectors_come_from_a_models_embeddings(tiny_encoder):
    vectors = WordVectors(str(tiny_encoder)).lookup(["you", "unbelievably", "you"])
    assert vectors.shape == (3, 32) and vectors.all() and (vectors[0] == vectors[2]).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mole"], "no model is named 'mole'"),
        (["absent:Model"], "cannot import the model absent:Model"),
        (["json:loads"], "no subclass of DialogueModel"),
        (["trs", "--preset", "huge"], "choose from default, tiny, paper"),
        (["trs", "--preset", "tiny", "--set", "vectors=absent.txt"], "absent.txt"),
        (["trs", "--data", "absent.jsonl"], "no corpus or file is named 'absent.jsonl'"),
    ],
)
def test_a_wrong_name_is_a_clear_error(confide, tmp_path, arguments, cause):
    assert cause in confide("train", *arguments, "--out", tmp_path / "run", fails=True)


def test_a_bundle_cannot_bring_code_of_its_own(trained, tmp_path):
    copy = shutil.copytree(trained("trs"), tmp_path / "received")
    write(copy / "payload.py", "")
    with pytest.raises(ConfideError, match="holds code"):
        load_model(Bundle.open(copy))


def test_the_frame_imports_without_ray():
    code = "import sys, confide.models.frame.train, confide.models.moel.model; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_scoring_on_the_training_file_is_pointed_out(trained, confide, tmp_path):
    data = own_conversations(tmp_path)
    options = ["eval", "--model", trained("trs", f"corpus={data}"), "--data", data, "--metrics", "bleu"]
    assert "trained on a file of this name" in confide(*options)["notes"][0]
    held_out = confide(*options, "--split", "valid")
    assert not held_out["notes"] and held_out["turns"] == len(read_exchanges(str(data), "valid"))
