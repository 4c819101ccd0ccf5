import random

import numpy as np
import pytest
import torch

from cluster.main import main
from cluster.remote_training import SavedToStorage
from confide import Listener
from confide.bundle import Bundle
from confide.conversation import ConfideError, Conversation, Message
from confide.corpora import read_exchanges
from confide.evaluation.ranking import precision_at_1_of_100
from confide.generation.engine import EngineConfig
from confide.generation.prompt import PromptFormat
from confide.models.encoder.network import EncoderNetwork
from confide.models.retnref import unlikelihood
from confide.models.retnref.adapter import load_base, merged_model
from confide.models.retnref.examples import ExampleBuilder
from confide.models.retnref.scoring import perplexity, reply_log_probabilities
from confide.pipeline.crisis_texts import KINDS
from confide.shipping import Stored
from confide.training import loop
from confide.understanding.encoder import Encoder
from confide.understanding.heads import Head
from confide.understanding.inputs import InputBuilder
from confide.understanding.poly import poly_scores
from tests import tiny


class Line:
    """Fits y = 3x from noisy draws."""

    def __init__(self, dies_at=None, dies_before=0):
        self.model = torch.nn.Linear(1, 1, bias=False)
        self.model.weight.data.zero_()
        self.dies_at, self.dies_before = dies_at, dies_before

    def parameter_groups(self):
        return [([self.model.weight], 1.0)]

    def batches(self, rng):
        return iter(rng.random, None)

    def losses(self, x, progress):
        if progress < self.dies_before or (self.dies_at and progress > self.dies_at):
            raise KeyboardInterrupt
        return {"error": (self.model(torch.tensor([x])) - 3 * x - torch.randn(1) / 10).square().sum()}

    def validate(self):
        return {}


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    schedule = loop.Schedule(steps=60, learning_rate=0.3)
    whole, resumed = Line(), Line()
    loop.train(whole, schedule, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        loop.train(Line(dies_at=0.5), schedule, tmp_path / "cut")
    assert (tmp_path / "cut/checkpoint.pt").exists()
    assert len(loop.train(resumed, schedule, tmp_path / "cut").curve) == 60
    assert resumed.model.weight.item() == whole.model.weight.item() == pytest.approx(3, abs=0.3)


def test_a_run_goes_on_from_storage_on_another_node(tmp_path):
    schedule, storage = loop.Schedule(steps=60, learning_rate=0.3), Stored(tmp_path / "storage")
    whole, resumed = Line(), Line(dies_before=0.5)
    loop.train(whole, schedule, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        loop.train(Line(dies_at=0.6), schedule, tmp_path, supervisor=SavedToStorage(storage, tmp_path / "one"))
    tiny.write(tmp_path / "storage/45/checkpoint.pt", "half written")
    loop.train(resumed, schedule, tmp_path, supervisor=SavedToStorage(storage, tmp_path / "other"))
    assert resumed.model.weight.item() == whole.model.weight.item()


def test_the_poly_score_is_the_papers():
    rng = np.random.default_rng(0)
    codes, candidates = rng.normal(size=(5, 8)) / 4, rng.normal(size=(3, 8)) / 4
    expected = [torch.tensor(10 * codes @ y).softmax(0).numpy() @ codes @ y for y in candidates]
    assert poly_scores(codes, candidates) == pytest.approx(expected)
    assert poly_scores(torch.tensor(codes), torch.tensor(candidates)).numpy() == pytest.approx(expected)
    assert poly_scores(codes[:1], candidates) == pytest.approx(candidates @ codes[0])


def test_precision_at_1_gives_nothing_to_chance_or_ties():
    vectors = np.random.default_rng(0).normal(size=(2, 1000, 16))
    first, second = vectors / np.linalg.norm(vectors, axis=2, keepdims=True)
    assert precision_at_1_of_100(first[:, None], first) == 1
    assert precision_at_1_of_100(first[:, None], second) < 0.03
    assert precision_at_1_of_100(first[:, None], np.ones_like(first) / 4) == 0


def test_the_stored_encoder_is_the_trained_one(tiny_encoder, tmp_path):
    network = EncoderNetwork(tiny_encoder).requires_grad_(False)
    inputs = [InputBuilder(tiny_encoder).candidate(text) for text in tiny.TEXTS[:5]]
    for parameter in network.parameters():
        parameter += torch.randn_like(parameter) / 20
    network.save(tmp_path / "changes", tiny_encoder)
    loaded, base = (EncoderNetwork.load(tiny_encoder, path) for path in (tmp_path / "changes", None))
    assert torch.allclose(loaded.encode(inputs).codes, network.encode(inputs).codes, atol=0.01)
    assert not torch.allclose(base.encode(inputs).codes, network.encode(inputs).codes, atol=0.01)


def test_the_served_encoder_matches_torch_whatever_the_padding(tiny_bundle, tiny_encoder):
    bundle = Bundle.open(tiny_bundle)
    served, network = Encoder(bundle), EncoderNetwork.load(tiny_encoder, bundle.file("encoder", "encoder.safetensors"))
    inputs = [served.inputs.context(each.context) for each in read_exchanges("empathetic-dialogues", "test")[:20]]
    batched = served.run(inputs, "pooled", "codes", "vector")
    assert batched[1].shape[1] == 64
    for position, tokens in enumerate(inputs):
        for column, alone in zip(batched, network.encode([tokens]), strict=True):
            assert column[position] == pytest.approx(alone[0].detach().numpy(), abs=1e-4)


def test_training_lowers_perplexity_and_the_bundle_talks(tiny_bundle, tiny_llama):
    bundle = Bundle.open(tiny_bundle)
    builder = ExampleBuilder(bundle, PromptFormat(tiny_llama))
    pairs = [builder.for_scoring(each, "warm") for each in read_exchanges("model-written-short", "test")[:20]]
    assert perplexity(merged_model(bundle), pairs) < 0.8 * perplexity(load_base(tiny_llama), pairs)
    listener = Listener.load(tiny_bundle, EngineConfig(name="cpu"))
    assert listener.reply("Hello", min_tokens=4).finish.completion_tokens >= 4
    listener.close()
    with pytest.raises(ConfideError, match="closed"):
        listener.reply("Hello")
    assert bundle.part("generator").steps == 30
    assert bundle.part("generator").data["empathetic-dialogues"] == "CC BY-NC 4.0"
    assert bundle.part("guard") == Bundle.open().part("guard")


def test_only_blending_puts_the_true_reply_in_a_prompt(tiny_bundle, tiny_llama):
    prompts = PromptFormat(tiny_llama)
    builder, opening = ExampleBuilder(Bundle.open(tiny_bundle), prompts), Message("user", "I lost my job.")

    def prompt(reply, emotion, build):
        (exchange,) = Conversation("id", (opening, Message("assistant", reply)), emotion=emotion).exchanges()
        return prompts.tokenizer.decode(build(exchange)[0])

    scored = prompt("Zebras.", "sad", lambda each: builder.for_scoring(each, "warm"))
    assert scored == prompt("Other words.", "proud", lambda each: builder.for_scoring(each, "warm"))
    assert "hint: Zebras." in prompt("Zebras.", "sad", lambda each: builder.for_training(each, "warm", "true"))
    best = scored.partition("hint: ")[2].removesuffix("assistant\n")
    assert best not in prompt(best, "sad", lambda each: builder.for_training(each, "warm", "retrieved"))


def test_a_model_without_chat_markers_trains_and_is_refused_by_the_cpu_engine(tiny_bundle, tmp_path):
    base, out = tiny.write_language_model(tmp_path / "gpt2", "gpt2"), tmp_path / "out"
    quick = ["schedule.steps=2", "schedule.validations=1", "validation_examples=2", "unlikelihood.every=1"]
    paths = ["--base", str(base), "--bundle", str(tiny_bundle), "--out", str(out)]
    assert main(["train", "generator", *paths, *(f"--set={each}" for each in quick)]) == 0
    with pytest.raises(ConfideError, match="not gpt2; use vLLM"):
        Listener.load(out, EngineConfig(name="cpu"))


@pytest.mark.slow
def test_the_commercial_recipe_inherits_nothing_non_commercial(tiny_encoder, tiny_llama, tmp_path, capsys):
    bundle = []
    for part, base in {"encoder": tiny_encoder, "guard": tiny_encoder, "generator": tiny_llama}.items():
        assert main(["bundle", "show", *bundle[1:]]) == 0 and part in capsys.readouterr().out.splitlines()[-1]
        quick = ["--base", str(base), "--set=schedule.steps=2", "--set=schedule.validations=1"]
        quick += {"encoder": ["--set=head_examples=200"], "generator": ["--set=validation_examples=2"]}.get(part, [])
        assert main(["train", part, "--preset=commercial", *bundle, *quick, "--out", str(tmp_path / part)]) == 0
        bundle = ["--bundle", str(tmp_path / part)]
    assert main(["bundle", "show", bundle[1]]) == 0 and capsys.readouterr().out.endswith("data: none.\n")


@pytest.mark.slow
def test_a_users_file_and_labels_train_the_encoder_and_the_generator_goes_on(tiny_bundle, tmp_path, confide):
    rows = [
        {"conversation_id": number, "role": ["user", "assistant"][at % 2], "text": text}
        | {"emotion": ["calm", "cross", ""][number % 3], "topic": ["bills", "parcels"][number % 2]}
        for number, turns in enumerate(tiny.FOUR_TURNS)
        for at, text in enumerate(turns)
    ]
    own = ["--data", tiny.write_rows(tmp_path / "chats.jsonl", rows), "--preset=tiny", "--set=continued=true"]
    confide("train", "encoder", *own, "--bundle", tiny_bundle, "--set=public=", "--out", tmp_path / "one")
    confide(
        "train",
        "generator",
        *own,
        "--bundle",
        tmp_path / "one",
        "--set=schedule.learning_rate=1e-6",
        "--out",
        tmp_path / "two",
    )
    before, after = Bundle.open(tiny_bundle), Bundle.open(tmp_path / "two")
    assert [Head.load(after, name).labels for name in ("emotion", "topic")] == [["calm", "cross"], ["bills", "parcels"]]
    part = after.part("generator")
    assert part.steps == 32 and {"chats.jsonl", "empathetic-dialogues"} <= set(part.data)
    ids = torch.tensor([[5, 6, 7]])
    assert torch.allclose(merged_model(before)(ids).logits, merged_model(after)(ids).logits, atol=0.01)


def test_the_guard_trains(tmp_path):
    """From the real base, since a random encoder does not learn this in a few steps."""
    settings = ["--set=schedule.steps=30", "--set=schedule.learning_rate=0.002", "--set=layers=1"]
    base = Bundle.open().base("guard").folder()
    assert main(["train", "guard", "--base", str(base), "--out", str(tmp_path), *settings]) == 0
    metrics = Bundle.open(tmp_path).part("guard").metrics
    assert metrics["recall"] > 3 * metrics["false_alarms"]
    assert Head.load(Bundle.open(tmp_path), "kind", "guard").labels == sorted([*KINDS, "none"])


def test_replies_score_the_same_packed_together_as_alone(tiny_llama):
    model, rng = load_base(tiny_llama), random.Random(0)
    # With so few tokens to choose from, many pairs start alike.
    pairs = [tuple(rng.choices([5, 6], k=rng.randint(1, size)) for size in (30, 6)) for _ in range(40)]
    expected = []
    for prompt, reply in pairs:
        logits = model(torch.tensor([prompt + reply[:-1]])).logits[0, len(prompt) - 1 :].log_softmax(1)
        expected += logits[range(len(reply)), reply].tolist()
    assert reply_log_probabilities(model, pairs).tolist() == pytest.approx(expected, abs=1e-4)


def test_unlikelihood_marks_repeats_copies_and_habits():
    assert unlikelihood.repeated([1, 2, 3, 4, 1, 2, 3, 5]) == [False] * 4 + [True] * 3 + [False]
    assert unlikelihood.copied([9, 1, 2, 3, 4], [[1, 2, 3, 4, 5]], []) == [False] + [True] * 4
    assert not any(unlikelihood.copied([9, 1, 2, 3, 4], [[1, 2, 3, 4, 5]], quotable=[1, 2, 3, 4]))
    model, gold, rng = unlikelihood.NgramWindow(4), unlikelihood.NgramWindow(4), random.Random(0)
    for _ in range(4):
        model.add([1, 2, 3, 4, 5, 6])
        gold.add([4, 5, 6, *rng.sample(range(10, 99), 3)])
    assert unlikelihood.overused([1, 2, 3, 0, 4, 5, 6], model, gold) == [True] * 3 + [False] * 4
    for _ in range(4):
        model.add([7, 8, 9])
    assert not any(unlikelihood.overused([1, 2, 3], model, gold))


def test_an_unlikelihood_step_lowers_the_marked_token(tiny_llama):
    model, pairs = load_base(tiny_llama), [([5, 6], [7, 8])]
    before = reply_log_probabilities(model, pairs)
    assert unlikelihood.unlikelihood_loss(before, [False, False]) == 0
    unlikelihood.unlikelihood_loss(before, [False, True]).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert reply_log_probabilities(model, pairs)[1] < before[1]
