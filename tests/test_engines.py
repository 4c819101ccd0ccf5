"""One contract, for the CPU engine and for real vLLM."""

import asyncio
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from confide.conversation import ConfideError, Sampling
from confide.generation.drafts import Drafter, write_phrases
from confide.generation.engine import EngineConfig, Piece, Request, open_engine
from confide.generation.int8_model import Int8Model
from confide.generation.rules import Rules
from confide.models.int8_products import quantise
from confide.models.retnref.adapter import load_base
from confide.models.retnref.int8_graph import write_int8_graph
from confide.models.retnref.scoring import reply_log_probabilities
from tests import tiny

SLOTS = 4
STOP, CONTROLS = 2, (0, 1)


def as_int8(model_folder, folder):
    shutil.copytree(model_folder, folder, dirs_exist_ok=True)
    write_int8_graph(load_base(model_folder), folder)
    return folder


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 240))


@pytest.fixture(scope="module", params=["cpu", pytest.param("vllm", marks=pytest.mark.vllm)])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def engine(name, run, tiny_llama, tmp_path_factory):
    folder = as_int8(tiny_llama, tmp_path_factory.mktemp("int8")) if name == "cpu" else tiny_llama
    opened = open_engine(folder, EngineConfig(name=name, slots=SLOTS, threads=1))
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def reference(tiny_llama):
    return load_base(tiny_llama)


def request(number, *, stop=STOP, min_tokens=0, block_prompt=True, prompt=None, **sampling):
    rng = random.Random(number)
    prompt = prompt or [rng.randrange(3, tiny.VOCABULARY) for _ in range(rng.randrange(3, 60))]
    starts = list(range(len(prompt) - 2)) if block_prompt else []
    return Request(prompt, Rules(stop, min_tokens, starts, CONTROLS), Sampling(**{"max_tokens": 24} | sampling))


async def reply(engine, asked):
    return [token async for tokens, _ in engine.generate(asked) for token in tokens]


async def together(engine, requests):
    return await asyncio.gather(*(reply(engine, each) for each in requests))


def trigrams(ids):
    return [tuple(ids[at : at + 3]) for at in range(len(ids) - 2)]


@torch.no_grad()
def slow_logits(model, asked, so_far):
    """The rules as the paper states them, with no cache and none of the product's code."""
    logits = model(torch.tensor([asked.prompt + so_far])).logits[0, -1]
    said = set(trigrams(so_far)) | set(trigrams(asked.prompt) if asked.rules.blocked_starts else ())
    for token in range(len(logits)):
        too_early = token == asked.rules.stop_id and len(so_far) < asked.rules.min_tokens
        if too_early or token in CONTROLS or (*so_far[-2:], token) in said:
            logits[token] = -torch.inf
    return logits


def test_greedy_text_matches_a_slow_reference(engine, name, run, reference):
    """In float32 exactly. In int8, a token may differ only where the two best are within rounding."""
    requests = [request(seed, max_tokens=12 + 3 * seed) for seed in range(7)]
    gaps = []
    for asked, tokens in zip(requests, run(together(engine, requests)), strict=True):
        ending = [STOP] if len(tokens) < asked.sampling.max_tokens else []
        for at, token in enumerate(tokens + ending):
            logits = slow_logits(reference, asked, tokens[:at])
            gaps.append(float(logits.max() - logits[token]))
    precision = 1e-4 if name == "vllm" and not torch.cuda.is_available() else 0.08
    assert len(gaps) > 100
    assert max(gaps) <= precision
    assert np.mean(np.array(gaps) == 0) > 0.85


def test_each_request_of_a_mixed_batch_keeps_its_own_rules(engine, run):
    free = run(reply(engine, request(1)))
    assert len(set(free)) < len(free), "the model has to be repetitive, or blocking is not being tested"
    # Its favourite first token becomes the stop token, so it would end at once if it could.
    short, long = request(1, stop=free[0]), request(1, stop=free[0], min_tokens=15)
    echo = request(1).prompt + free + request(1).prompt
    may_copy, may_not = request(0, prompt=echo, block_prompt=False), request(0, prompt=echo)
    sampled = request(2, temperature=1.0, seed=1, max_tokens=40, min_tokens=40)
    replies = run(together(engine, [sampled, short, may_copy, long, may_not, request(1, max_tokens=5)]))
    assert [len(replies[0]), replies[1], replies[5]] == [40, [], free[:5]]
    assert len(replies[3]) >= 15
    assert set(trigrams(replies[2])) & set(trigrams(echo))
    assert not set(trigrams(replies[4])) & set(trigrams(echo))
    for tokens in replies:
        assert len(set(trigrams(tokens))) == len(trigrams(tokens))
        assert not set(tokens) & set(CONTROLS)


def test_batch_mates_do_not_change_a_reply(engine, run):
    requests = [request(seed, max_tokens=5 + 7 * (seed % 4)) for seed in range(10)]
    assert run(together(engine, requests)) == [run(reply(engine, each)) for each in requests]


@pytest.mark.parametrize("name", ["cpu"], scope="module")
@pytest.mark.parametrize("sampling", [{}, {"temperature": 1.0, "seed": 4}])
def test_drafts_save_steps_and_change_no_token(engine, run, monkeypatch, sampling):
    asked, steps, step = request(5, min_tokens=24, **sampling), [], Int8Model._run
    monkeypatch.setattr(Int8Model, "_run", lambda *given: steps.append(1) or step(*given))
    monkeypatch.setattr(Drafter, "draft", lambda *_: [])
    plain = run(reply(engine, asked))
    # Each draft has one right token and then wrong ones.
    monkeypatch.setattr(Drafter, "draft", lambda _, __, said, most: [*plain[len(said) :][:1], 0, 0][:most])
    assert run(reply(engine, asked)) == plain
    assert len(steps) == 24 + 13


def test_a_draft_goes_by_common_phrases_and_by_the_prompt(tmp_path):
    write_phrases([[1, 2, 3, 4]] * 3 + [[8, 9]], tmp_path)
    assert Drafter(tmp_path).draft([7, 4, 5, 6], [1, 2], 9) == [3, 4, 5, 6]
    assert Drafter(tmp_path).draft([7], [8], 9) == []


def test_a_seed_repeats_and_top_p_narrows(engine, run):
    settings = [{"seed": 1}, {"seed": 1}, {"seed": 2}, {"seed": 3, "top_p": 1e-6}]
    one, same, other, narrow = run(together(engine, [request(0, temperature=1.0, **each) for each in settings]))
    assert one == same != other
    assert narrow == run(reply(engine, request(0)))


def test_a_sample_that_is_to_be_ranked_has_its_log_probability(engine, run, reference):
    async def scored(asked):
        return Piece.joined([piece async for piece in engine.generate(asked)])

    stop = run(reply(engine, request(1)))[2]
    for asked in (
        request(0, temperature=1.0, seed=1, best_of=2, top_k=3, max_tokens=6),
        request(1, stop=stop, best_of=2),
    ):
        ids, score = run(scored(asked))
        ended = [*ids, asked.rules.stop_id][: asked.sampling.max_tokens]
        assert score == pytest.approx(reply_log_probabilities(reference, [(asked.prompt, ended)]).sum().item(), abs=0.2)


def test_a_kept_history_gives_the_same_reply_and_is_not_read_again(engine, name, run, monkeypatch):
    first = request(3)
    following = [request(0, prompt=first.prompt + request(seed).prompt) for seed in range(5)]
    expected, starts, read = run(together(engine, following)), [], Int8Model.read_prompt
    monkeypatch.setattr(
        Int8Model, "read_prompt", lambda *given, start: starts.append(start) or read(*given, start=start)
    )
    monkeypatch.setattr(Drafter, "draft", lambda *_: [])
    for asked, tokens in zip(following, expected, strict=True):
        run(reply(engine, replace(first, history=len(first.prompt))))
        assert run(reply(engine, asked)) == tokens
    assert name == "vllm" or starts == [0, len(first.prompt)] * 5


def test_cancelling_frees_the_slot(engine, run):
    """Every slot has a long reply. A new request can finish before they do only in a freed slot."""

    async def scenario():
        streams = [engine.generate(request(seed, min_tokens=700, max_tokens=700)) for seed in range(SLOTS)]
        firsts = await asyncio.gather(*map(anext, streams))
        witnessed = [*firsts[0].ids]

        async def witness():
            async for tokens, _ in streams[0]:
                witnessed.extend(tokens)

        watching = asyncio.create_task(witness())
        await streams[1].aclose()
        assert len(await reply(engine, request(9, min_tokens=3, max_tokens=3))) == 3
        assert len(witnessed) < 690
        watching.cancel()
        for stream in streams[2:]:
            await stream.aclose()

    run(scenario())


def test_a_bad_request_fails_alone(engine, run):
    async def scenario():
        bad = request(0, prompt=[10**6] * 3)
        return await asyncio.gather(reply(engine, request(1)), reply(engine, bad), return_exceptions=True)

    good, error = run(scenario())
    assert good == run(reply(engine, request(1)))
    assert isinstance(error, Exception)
    assert "vllm" not in type(error).__module__
    run(engine.check_health())


@pytest.mark.parametrize("changes", [{"head_dim": 24}, {"hidden_act": "gelu"}, {"sliding_window": 16}], ids=str)
def test_a_model_that_the_graph_would_get_wrong_is_refused(tmp_path, changes):
    with pytest.raises(ConfideError, match="the CPU engine needs"):
        as_int8(tiny.write_language_model(tmp_path / "base", "mistral", **changes), tmp_path / "int8")


@pytest.mark.parametrize(
    ("family", "changes"),
    [("qwen2", {}), ("mistral", {"head_dim": 128, "num_attention_heads": 4, "num_key_value_heads": 2})],
)
def test_int8_follows_other_families_and_shapes(tmp_path, family, changes):
    base = tiny.write_language_model(tmp_path / "base", family, **changes)
    ids = request(0).prompt
    logits = Int8Model(as_int8(base, tmp_path / "int8"), 1, 1).read_prompt(0, ids, len(ids))
    expected = load_base(base)(torch.tensor([ids])).logits[0].detach().log_softmax(1)
    assert (torch.from_numpy(logits).log_softmax(1) - expected).abs().max() < 0.15


def test_neighbouring_weights_cannot_saturate_16_bits():
    weights, _ = quantise(np.random.default_rng(0).uniform(-1, 1, (200, 64)))
    assert 255 * np.abs(weights[:, 0::2].astype(int) + weights[:, 1::2]).max() <= 32767
