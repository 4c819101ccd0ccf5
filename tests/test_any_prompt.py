"""Seeded properties of prompts and of the decoding rules."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from tokenizers import AddedToken, Tokenizer

from confide.conversation import Sampling
from confide.generation.decoder import decode
from confide.generation.engine import Request
from confide.generation.generator import split_at_stop
from confide.generation.instructions import TEMPLATE, InstructionFormat
from confide.generation.prompt import MAX_REPLY_TOKENS, MAX_TOTAL_TOKENS, Findings, PromptFormat
from confide.generation.rules import Rules, ngrams
from confide.generation.sampling import choose
from confide.generation.search import Search
from confide.models.frame.vocabulary import END, PAD, START, Vocabulary, count_words
from confide.pipeline.request import BadRequest, ChatRequest
from confide.understanding.inputs import MAX_CANDIDATE_TOKENS, MAX_CONTEXT_TOKENS, InputBuilder
from tests.odd_text import odd_text


def chats(count=200):
    """Those of the drawn requests that the API accepts."""
    draw, accepted = random.Random(0), []
    for _ in range(count):
        roles = [*draw.choices(["system", "user", "assistant"], k=draw.choice([0, 2, 5, 40])), "user"]
        body = {"messages": [{"role": role, "content": odd_text(draw)} for role in roles]}
        try:
            accepted.append(ChatRequest.model_validate(body).chat())
        except (BadRequest, ValidationError):
            assert not body["messages"][-1]["content"].strip()
    assert count / 2 < len(accepted) < count
    return accepted


@pytest.fixture(scope="module")
def model(tiny_llama, tmp_path_factory):
    """Like Qwen, it has a marker that its tokenizer does not call special."""
    folder = shutil.copytree(tiny_llama, tmp_path_factory.mktemp("marked") / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken("<think>", special=False, normalized=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    joints = {
        f"{before} {role}": f"<|im_end|>\n<|im_start|>{role}\n"
        for before, role in (("system", "user"), ("user", "assistant"), ("assistant", "user"))
    }
    joints |= {"start": "<|im_start|>system\n", "reply": joints["user assistant"]}
    (folder / TEMPLATE).write_text(json.dumps({name: tokenizer.encode(text).ids for name, text in joints.items()}))
    return folder


@pytest.mark.parametrize("kind", [PromptFormat, InstructionFormat])
def test_whatever_is_typed_a_prompt_fits_and_has_only_its_own_markers(model, kind):
    prompts = kind(model)
    markers = set(Tokenizer.from_file(str(model / "tokenizer.json")).get_added_tokens_decoder())
    for chat in chats():
        first, newest = chat.messages[0].text, chat.messages[-1].text
        prompt = prompts.build(chat.persona, chat.messages, Findings("sad", "work", first, newest[1:] or None))
        assert len(prompt.ids) + MAX_REPLY_TOKENS <= MAX_TOTAL_TOKENS
        found = [token for token in prompt.ids if token in markers]
        assert found == [prompts.open_id, prompts.close_id] * (len(found) // 2) + [prompts.open_id]
        assert len(found) // 2 <= len(chat.messages) + 1 + bool(chat.persona)
        assert not any(markers.intersection(prompt.ids[at : at + 3]) for at in prompt.blocked_starts)
        assert f"{newest.strip()[-8:]}<|im_end|>" in prompts.tokenizer.decode(prompt.ids, skip_special_tokens=False)


def test_whatever_is_typed_the_encoders_input_fits_and_has_only_its_own_markers(tiny_encoder):
    inputs = InputBuilder(tiny_encoder)
    start, separator = inputs.candidate("").ids
    for chat in chats():
        context, candidate = inputs.context(chat.messages), inputs.candidate(chat.messages[-1].text)
        assert len(context.ids) <= MAX_CONTEXT_TOKENS and len(candidate.ids) <= MAX_CANDIDATE_TOKENS
        assert context.ids.count(start) == 1 and context.ids.index(separator) == context.newest - 1
        assert not {start, separator}.intersection(candidate.ids[1:-1]) and np.isfinite(context.sizes).all()


def test_no_typed_word_is_a_marker_of_a_research_models_vocabulary():
    texts = [message.text for chat in chats(50) for message in chat.messages]
    vocabulary = Vocabulary(count_words(texts, 1000))
    assert not {PAD, START, END}.intersection(token for text in texts for token in vocabulary.ids(text))


@pytest.mark.parametrize("search", [Search(), Search(beams=3), Search(beams=4, groups=2)], ids=str)
def test_a_model_that_loves_to_repeat_still_keeps_every_rule(search):
    stop, control, words = 0, 1, 24
    draw, requests = random.Random(0), []
    for seed in range(60):
        prompt, longest = draw.choices(range(2, 6), k=20), draw.randint(1, 24)
        rules = Rules(stop, draw.randint(0, longest), draw.sample(range(18), 9), [control])
        sampling = Sampling(longest, temperature=draw.choice([0, 0.5, 2]), top_p=draw.choice([0.5, 1]), seed=seed)
        requests.append(Request(prompt, rules, sampling))
    tables = torch.randn(len(requests), words, words, generator=torch.Generator().manual_seed(0))
    tables[..., :6] += 5

    def step(state, newest, greedy):
        return state["tables"][range(len(newest)), newest].log_softmax(1)

    replies = decode(step, {"tables": tables}, torch.full([len(requests)], 2), requests, search)
    for request, reply in zip(requests, replies, strict=True):
        said = list(ngrams(reply))
        assert request.rules.min_tokens <= len(reply) <= request.sampling.max_tokens and control not in reply
        assert len(set(said)) == len(said)
        assert not any(tuple(request.prompt[at : at + 3]) in said for at in request.rules.blocked_starts)


def test_sampling_never_picks_a_forbidden_token_or_one_outside_its_top():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        logits = (rng.normal(size=12) * rng.choice([0.01, 1, 1000])).astype(np.float32)
        logits[rng.choice(12, rng.integers(12), replace=False)] = -np.inf
        temperature, top_p = float(rng.choice([0, 1e-5, 1, 2])), float(rng.choice([1e-300, 0.5, 1 - 1e-16, 1]))
        top_k = int(rng.choice([0, 1, 3, 10**9])) or None
        token = choose(logits, Sampling(temperature=temperature, top_p=top_p, top_k=top_k), rng)
        better = (logits > logits[token]).sum()
        assert np.isfinite(logits[token]) and better < (1 if top_p < 0.01 or not temperature else top_k or 12)


def test_a_stop_string_never_shows_however_the_text_arrives():
    draw = random.Random(0)
    for _ in range(1000):
        pieces = ["".join(draw.choices("ab😀\0", k=draw.randint(0, 3))) for _ in range(6)]
        stops = ["".join(draw.choices("ab😀\0", k=draw.randint(1, 4))) for _ in range(draw.randint(1, 3))]
        shown = held = arrived = ""
        for piece in pieces:
            arrived += piece
            ready, held, stopped = split_at_stop(held + piece, stops)
            shown += ready
            assert stopped == any(stop in arrived for stop in stops)
            if stopped:
                break
        assert shown + held == arrived[: min((arrived.find(stop) for stop in stops if stop in arrived), default=None)]
