"""Times the running service, and plain `transformers.generate` on the same base model."""

import argparse
import asyncio
import json
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from benchmarks.running_service import running_service
from cluster.preparation import prepare
from confide.bundle import Bundle
from confide.chat_server import ChatServer
from confide.generation.engine import EngineConfig
from confide.load.replay import Replay, Script, read_scripts
from confide.load.summary import memory_gb, summarise

REPLY_TOKENS = 24
USERS = 16


def transformers_ms(bundle: Bundle, scripts: Sequence[Script]) -> float:
    """For first turns only, which are the shortest."""
    from transformers import AutoTokenizer

    from confide.models.retnref.adapter import load_base

    folder, seconds = bundle.base("generator").folder(), []
    model, tokenizer = load_base(folder), AutoTokenizer.from_pretrained(folder)
    for script in scripts:
        started, messages = time.perf_counter(), [{"role": "user", "content": script[0]}]
        inputs: Any = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        model.generate(**inputs, min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS, do_sample=False)
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds))


def replayed(url: str, scripts: Sequence[Script], users: int) -> dict[str, Any]:
    replay = Replay(ChatServer.at(url), REPLY_TOKENS)
    asyncio.run(replay.closed_loop(scripts, users))
    return summarise(replay.timings, REPLY_TOKENS)


def analysed(url: str, texts: Sequence[str]) -> dict[str, float]:
    """A fifth of the texts one at a time, and the rest from many users."""
    with httpx.Client(base_url=url, timeout=60) as http, ThreadPoolExecutor(USERS) as users:

        def seconds(text: str) -> float:
            response = http.post("/v1/analyze", json={"messages": [{"role": "user", "content": text}]})
            return response.raise_for_status().elapsed.total_seconds()

        alone, started = statistics.median(map(seconds, texts[: len(texts) // 5])), time.perf_counter()
        count = len(list(users.map(seconds, texts[len(texts) // 5 :])))
    return {"p50_ms": round(1000 * alone, 1), "per_second": round(count / (time.perf_counter() - started), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle")
    bundle, scripts = Bundle.open(parser.parse_args().bundle), read_scripts("empathetic-dialogues", 360)
    prepare(bundle, EngineConfig())  # so that the start below is a warm one
    with running_service("--bundle", str(bundle.folder)) as service:
        results = {
            "warm_start_s": round(service.start_seconds, 1),
            "one_user": replayed(service.url, scripts[:12], 1),
            f"{USERS}_users": replayed(service.url, scripts[12:60], USERS),
            "memory_gb": memory_gb(service.process.pid),
            "analyze": analysed(service.url, [script[0] for script in scripts[60:]]),
            "memory_gb_by_replica": {
                name: memory_gb(service.replicas(name)[0].pid)
                for name in ("generator", "encoder", "guard", "gate", "api", "ui")
            },
        }
    print(json.dumps(results | {"transformers_ms": transformers_ms(bundle, scripts[:5])}, indent=2))


if __name__ == "__main__":
    main()
