"""Times the running service beside plain `transformers.generate` on the same base model, turn by turn."""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from benchmarks.running_service import running_service
from confide import Listener
from confide.bundle import Bundle
from confide.corpora import read_exchanges
from confide.training.batching import sample

REPLY_TOKENS = 24
WARM_UP = 2
USERS = 16
Messages = list[dict[str, str]]


class Baseline:
    def __init__(self, bundle: Bundle) -> None:
        from transformers import AutoTokenizer

        from confide.models.retnref.adapter import load_base

        folder = bundle.base("generator").folder()
        self._model, self._tokenizer = load_base(folder), AutoTokenizer.from_pretrained(folder)

    def seconds(self, messages: Messages) -> float:
        started = time.perf_counter()
        inputs: Any = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        self._model.generate(**inputs, min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS, do_sample=False)
        return time.perf_counter() - started


def served_seconds(client: httpx.Client, messages: Messages) -> tuple[float, float] | None:
    """The time to the first text and to the end of a streamed reply. None if the guard answered instead."""
    body = {"messages": messages, "min_tokens": REPLY_TOKENS, "max_tokens": REPLY_TOKENS, "stream": True}
    started = time.perf_counter()
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        chunks = [(time.perf_counter(), line) for line in response.raise_for_status().iter_lines() if line]
    generated = json.loads(chunks[-2][1].removeprefix("data: "))["choices"][0]["finish_reason"] == "length"
    return (chunks[1][0] - started, chunks[-1][0] - started) if generated else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", default=str(Bundle.open().folder))
    parser.add_argument("--turns", type=int, default=30)
    options = parser.parse_args()
    exchanges = sample(read_exchanges("empathetic-dialogues", "test"), WARM_UP + options.turns + 4 * USERS)
    chats = [[{"role": turn.role, "content": turn.text} for turn in each.context] for each in exchanges]
    alone, together = chats[: -4 * USERS], chats[-4 * USERS :]
    Listener.load(options.bundle).close()  # fills the cache, so that the start below is a warm one

    with (
        running_service("--bundle", options.bundle) as service,
        httpx.Client(base_url=service.url, timeout=60) as client,
    ):
        baseline = Baseline(Bundle.open(options.bundle))
        timings = [(served_seconds(client, chat), baseline.seconds(chat)) for chat in alone][WARM_UP:]
        rows = [(*served, plain) for served, plain in timings if served]
        first, whole, plain = (statistics.median(column) for column in zip(*rows, strict=True))
        started = time.perf_counter()
        with ThreadPoolExecutor(USERS) as users:
            replies = sum(map(bool, users.map(lambda chat: served_seconds(client, chat), together)))
        replies_per_second = replies / (time.perf_counter() - started)
        memory = [process.memory_full_info() for process in service.processes()]

    results = {
        "turns": len(rows),
        "first_token_ms": 1000 * first,
        "reply_ms": 1000 * whole,
        "transformers_reply_ms": 1000 * plain,
        "ratio": whole / plain,
        f"replies_per_second_{USERS}_users": replies_per_second,
        "warm_start_s": service.start_seconds,
        "memory_pss_gb": sum(each.pss for each in memory) / 1e9,
        "memory_rss_gb": sum(each.rss for each in memory) / 1e9,
    }
    print(json.dumps({name: round(value, 3) for name, value in results.items()}, indent=2))


if __name__ == "__main__":
    main()
