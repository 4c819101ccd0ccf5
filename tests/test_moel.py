from dataclasses import replace

import pytest
import torch

from confide.bundle import Bundle
from confide.corpora import read_exchanges
from confide.models.frame.load import load_model
from confide.models.moel.model import MoelSettings
from tests.plain_moel import plain_copy


@pytest.fixture
def moel(trained):
    return load_model(Bundle.open(trained("moel", "top_k=2", "dropout=0")))


@pytest.fixture
def exchanges():
    return read_exchanges("empathetic-dialogues", "test")[:7]


def forcing(chats, listener):
    return [replace(chat, controls={"listener": listener}) for chat in chats]


@pytest.mark.parametrize("beams", [1, 3])
def test_it_writes_what_the_plain_form_writes(trained, exchanges, beams):
    moel = load_model(Bundle.open(trained("moel", "top_k=2", "dropout=0")), {"beams": beams})
    chats = [each.chat() for each in exchanges]
    chats += forcing(chats[:2], "sad")
    assert moel.reply(chats) == plain_copy(moel).reply(chats)


@pytest.mark.parametrize("progress", [0.0, 100.0], ids=["oracle", "predicted"])
def test_it_has_the_plain_forms_losses_and_gradients(moel, exchanges, progress):
    results = []
    for model in (moel.requires_grad_(), plain_copy(moel)):
        torch.manual_seed(0)
        loss = sum(model.losses(exchanges, progress).values())
        results.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_a_one_hot_gate_uses_the_shared_listener_and_that_one_only(moel, exchanges):
    chats = forcing([each.chat() for each in exchanges], "sad")
    before = moel.reply_nats(moel.encode(chats), exchanges)
    changed = []
    for copy, name in enumerate(["shared", *moel.emotions]):
        weight = moel.listeners.layer.attention.out.weight
        kept = weight[copy].clone()
        weight[copy] = torch.nan  # a listener that is run at all would spread this, even at weight zero
        if not torch.equal(moel.reply_nats(moel.encode(chats), exchanges), before):
            changed.append(name)
        weight[copy] = kept
    assert changed == ["shared", "sad"]


def test_the_oracle_starts_certain_and_fades_to_its_floor():
    settings = MoelSettings(oracle_floor=0.01)
    assert settings.oracle_chance(0) == 1
    assert settings.oracle_chance(0.5) > settings.oracle_chance(1) > settings.oracle_chance(50) == pytest.approx(0.01)


def test_a_corpus_without_emotions_is_refused_by_name(confide, tmp_path):
    error = confide("train", "moel", "--preset", "tiny", "--corpus", "dailydialog", "--out", tmp_path / "x", fails=True)
    assert "has no emotion label" in error
