"""What was stored in format 1 still opens, and what is newer or damaged is refused by name."""

import json
import shutil

import pytest
import torch

from cluster.main import main
from confide import Listener
from confide.bundle import Bundle
from confide.generation.engine import EngineConfig
from confide.models.encoder.network import EncoderNetwork
from confide.models.retnref.adapter import load_base, merged_model
from confide.understanding.heads import Head
from tests.stored import BUNDLE_1, FIXTURES, write_bases
from tests.tiny import write_rows


@pytest.fixture
def bases(tmp_path, tiny_encoder, tiny_llama, monkeypatch):
    monkeypatch.chdir(write_bases(tmp_path, tiny_encoder, tiny_llama))
    return tmp_path


def test_the_weights_of_a_bundle_of_format_1_mean_what_they_meant(bases):
    bundle = Bundle.open(BUNDLE_1)
    for part in ("encoder", "guard"):
        network = EncoderNetwork.load(bundle.base(part).folder(), bundle.file(part, "encoder.safetensors"))
        assert torch.allclose(network.context_shift, 0.5 * torch.eye(8))
        assert network.transformer.embeddings.LayerNorm.bias.eq(0.25).all()
    assert Head.load(bundle, "emotion").predict(torch.ones(1, 19).numpy()) == ["sad"]
    merged, base = (each.model.layers[0].mlp for each in (merged_model(bundle), load_base(bases / "generator-base")))
    assert torch.allclose(merged.up_proj.weight - base.up_proj.weight, torch.tensor(2 * 0.125**2), atol=1e-6)


@pytest.mark.slow
def test_a_bundle_of_format_1_replies_with_every_part(bases, monkeypatch):
    monkeypatch.setenv("CONFIDE_HOME", str(bases / "home"))
    listener = Listener.load(BUNDLE_1, EngineConfig(name="cpu"))
    reply = listener.reply("What is ice?", max_tokens=12)
    listener.close()
    trace = reply.trace
    assert (trace.emotions[0].label, trace.topics[0].label, trace.min_tokens) == ("sad", "work", 10)
    assert (trace.retrieved[0].text, trace.knowledge.text) == ("Tell me more.", "Ice is frozen water.")
    assert reply.finish.completion_tokens >= 10 and not trace.crisis


def test_a_result_of_format_1_reads_back_to_its_scores(confide):
    stored = json.loads((FIXTURES / "result-1/result.json").read_bytes())
    again = confide("eval", "--replies", FIXTURES / "result-1/rows.jsonl", "--metrics", ",".join(stored["scores"]))
    assert again.keys() >= stored.keys() and list(again["systems"]) == list(stored["systems"])
    for name, system in stored["systems"].items():
        assert again["systems"][name].keys() >= system.keys()
        for score, figures in system["metrics"].items():
            assert again["systems"][name]["metrics"][score] == pytest.approx(figures)


def test_a_search_of_format_1_is_shown_and_its_model_scores(confide, capsys, tmp_path):
    assert main(["bundle", "show", str(FIXTURES / "search-1")]) == 0
    assert (FIXTURES / "search-1/search/table.txt").read_text() in capsys.readouterr().out
    turn = write_rows(tmp_path / "turn.jsonl", [{"message": "my cat is ill", "reference": "oh no"}])
    result = confide("eval", "--model", FIXTURES / "search-1", "--data", turn, "--metrics", "word_perplexity")
    assert result["metrics"]["word_perplexity"]["value"] == pytest.approx(8.828, rel=1e-3)


@pytest.mark.parametrize(
    ("record", "command"),
    [
        ("bundle-1/manifest.json", ["bundle", "show", "bundle-1"]),
        ("result-1/result.json", ["eval", "--replies", "result-1/rows.jsonl"]),
        ("search-1/search/result.json", ["bundle", "show", "search-1"]),
    ],
)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "format 2"),
        (lambda text: text[: len(text) // 2], "JSON"),
        (lambda text: "\0" * len(text), "JSON"),
        (lambda text: "[" * 100_000, "JSON"),
        (lambda text: "[]", "damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_refused_by_name(tmp_path, monkeypatch, capsys, record, command, damage, cause):
    name = record.partition("/")[0]
    shutil.copytree(FIXTURES / name, tmp_path / name)
    (tmp_path / record).write_text(damage((tmp_path / record).read_text()))
    monkeypatch.chdir(tmp_path)
    assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line and cause in line
