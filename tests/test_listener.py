"""The starter bundle, in process."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from confide import ConfideError
from confide.bundle import Bundle
from confide.conversation import Message
from confide.corpora.files import read_json_lines
from confide.models.encoder.network import EncoderNetwork
from confide.retrieval.nearest import MOST_SCANNED_WHOLE, NearestVectors
from confide.retrieval.replies import ReplyIndex
from confide.understanding.encoder import Encoder
from confide.understanding.poly import poly_scores


def test_sad_and_happy_news_are_told_apart(listener):
    sad, happy = listener.reply("My dog died this morning."), listener.reply("I got the promotion I wanted!")
    assert sad.trace.emotions[0].label in ("sad", "devastated")
    assert happy.trace.emotions[0].label in ("proud", "excited", "joyful", "grateful", "surprised")
    assert "sorry" in sad.text.lower()
    assert "sorry" not in happy.text.lower()
    assert sad.finish.reason == "stop"
    assert sad.finish.completion_tokens >= sad.trace.min_tokens > 0


def test_a_question_is_answered_from_its_passage(listener):
    reply = listener.reply("What is the capital of France?")
    assert reply.trace.knowledge.source == "Capital of France"
    assert "Paris" in reply.text


@pytest.mark.parametrize(
    ("earlier", "question", "source"),
    [
        ("My dog died and I can't stop crying.", "What is grief?", "Grief"),
        ("What is the Eiffel Tower?", "How tall is it?", "Eiffel Tower"),
    ],
)
def test_a_question_in_mid_conversation_finds_its_passage(listener, earlier, question, source):
    turns = zip(["user", "assistant", "user"], [earlier, listener.reply(earlier).text, question], strict=True)
    assert listener.analyze([{"role": role, "content": text} for role, text in turns]).knowledge.source == source


@pytest.mark.parametrize("question", ["Who won the 1954 chess olympiad?", "What is the capital of Burkina Faso?"])
def test_no_passage_is_offered_for_what_the_bundle_does_not_know(listener, question):
    trace = listener.analyze(question)
    assert (trace.knowledge_wanted, trace.knowledge) == (True, None)
    assert listener.reply(question, temperature=2, seed=1, max_tokens=9).text.startswith("I don't know")


@pytest.mark.parametrize("news", ["I just got back from France!", "My sister had a baby.", "How are you?"])
def test_the_gate_stays_shut_for_personal_news(listener, news):
    assert not listener.analyze(news).knowledge_wanted


def test_the_shortlist_finds_the_best_reply_of_the_whole_bank():
    bundle = Bundle.open()
    encoder, bank = Encoder(bundle), list(read_json_lines(bundle.file("replies", "replies.jsonl")))
    codes = asyncio.run(encoder.encode([Message("user", "I failed my driving test.")])).codes
    exact = np.argsort(-poly_scores(codes, encoder.candidates([reply["text"] for reply in bank])))[:3]
    assert [each.id for each in asyncio.run(ReplyIndex(bundle).retrieve(codes))] == [bank[at]["id"] for at in exact]


def test_among_many_vectors_the_shortlist_still_has_the_nearest():
    rng, count = np.random.default_rng(0), MOST_SCANNED_WHOLE + 1
    vectors = (rng.normal(size=(50, 64))[rng.integers(50, size=count)] + rng.normal(size=(count, 64))).astype("f")
    for _ in ("built", "from the cache"):
        nearest = NearestVectors(vectors, "many")
        found = [np.isin(np.argsort(vectors @ query)[-10:], nearest.shortlist(query)) for query in vectors[:30]]
        assert np.mean(found) >= 0.95


def test_the_int8_encoder_follows_float32_whatever_its_batch_mates():
    bundle, texts = Bundle.open(), ["Hi", "I failed my driving test for the third time, and my brother laughed."]
    served = Encoder(bundle)
    expected = EncoderNetwork.of(bundle).encode([served.inputs.candidate(text) for text in texts]).vector.detach()
    assert 0.99 < (served.candidates(texts) * expected.numpy()).sum(1).min() < 0.999999
    assert served.candidates(texts[:1])[0] @ served.candidates(texts)[0] > 0.9995


def test_a_stop_string_ends_the_reply(listener):
    words = listener.reply("I feel lonely.", min_tokens=12).text.split(" ")
    reply = listener.reply("I feel lonely.", min_tokens=12, stop=" " + " ".join(words[3:5]))
    assert (reply.text, reply.finish.reason) == (" ".join(words[:3]), "stop")


def test_it_works_from_threads_and_inside_a_running_loop(listener):
    async def in_a_notebook():
        return listener.reply("Hello").text

    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(lambda _: listener.reply("Hello").text, range(3))) == {asyncio.run(in_a_notebook())}


def test_a_mistake_is_named(listener):
    with pytest.raises(ConfideError, match=r"messages\[0\]\.role"):
        listener.reply([{"role": "robot", "content": "Hello"}])
    with pytest.raises(ConfideError, match="max_token: no such option"):
        listener.reply("Hello", max_token=3)


def test_replying_imports_no_heavy_library(listener):
    script = "import confide, sys; confide.Listener.load(engine=E(name='cpu')).reply('Hi'); print(*sys.modules)"
    script = "from confide.generation.engine import EngineConfig as E; " + script
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onnxruntime" in modules
    assert not {"ray", "gradio", "vllm", "torch"} & set(modules)


def test_the_terminal_chat_keeps_the_conversation(listener):
    command = [Path(sys.executable).with_name("confide"), "chat", "--json"]
    output = subprocess.check_output(command, input="I had a hard day.\n\nMy boss shouted at me.\n", text=True)
    first, second = (json.loads(line)["reply"] for line in output.splitlines()[-2:])
    history = zip(["user", "assistant", "user"], ["I had a hard day.", first, "My boss shouted at me."], strict=True)
    assert second == listener.reply([{"role": role, "content": text} for role, text in history]).text
