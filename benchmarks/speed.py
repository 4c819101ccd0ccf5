"""Times the running service, and says which of its processes the time and the memory go to."""

import argparse
import asyncio
import json
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import psutil

from benchmarks.running_service import Service, running_service
from confide.chat_server import ChatServer
from confide.load.replay import Replay, Script, read_scripts
from confide.load.summary import memory_gb, summarise

REPLY_TOKENS = 24
USERS = 16
IDLE_SECONDS = 5


def replayed(url: str, scripts: Sequence[Script], users: int) -> dict[str, Any]:
    replay = Replay(ChatServer.at(url), REPLY_TOKENS)
    asyncio.run(replay.closed_loop(scripts, users))
    return summarise(replay.timings, REPLY_TOKENS)


def analysed(url: str, texts: Sequence[str]) -> dict[str, float]:
    """A fifth of the texts one at a time, and the rest from many users."""
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http, ThreadPoolExecutor(USERS) as users:

        def seconds(text: str) -> float:
            response = http.post("/v1/analyze", json={"messages": [{"role": "user", "content": text}]})
            return response.raise_for_status().elapsed.total_seconds()

        alone, started = statistics.median(map(seconds, texts[: len(texts) // 5])), time.perf_counter()
        count = len(list(users.map(seconds, texts[len(texts) // 5 :])))
    return {"p50_ms": round(1000 * alone, 1), "per_second": round(count / (time.perf_counter() - started), 1)}


def by_process(service: Service, amount: Callable[[psutil.Process], float]) -> dict[str, float]:
    amounts = {"load tester": amount(psutil.Process())}
    for process in service.processes():
        replica = re.search(r"ray::(?:ServeReplica:[\w-]+:)?([\w-]+)", " ".join(process.cmdline()))
        name = replica[1] if replica else "the rest of Ray"
        amounts[name] = amounts.get(name, 0) + amount(process)
    return amounts


def core_ms(service: Service) -> Counter[str]:
    return Counter(by_process(service, lambda process: round(1000 * sum(process.cpu_times()[:2]))))


def megabytes(service: Service) -> dict[str, float]:
    return by_process(service, lambda process: process.memory_full_info().pss // 10**6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to confide serve.")
    parser.add_argument("--seed", type=int, default=0, help="another one gives other conversations")
    options, arguments = parser.parse_known_args()
    scripts = read_scripts("empathetic-dialogues", 380, options.seed)
    with running_service(*arguments) as service:
        alone, before = replayed(service.url, scripts[:10], 1), core_ms(service)
        together, after = replayed(service.url, scripts[10:74], USERS), core_ms(service)
        time.sleep(IDLE_SECONDS)
        results = {
            "start_s": round(service.start_seconds, 1),
            "idle_cores": (core_ms(service) - after).total() / 1000 / IDLE_SECONDS,
            "one_user": alone,
            f"{USERS}_users": together,
            "core_ms_a_reply": {
                name: round(ms / together["replies"], 1) for name, ms in (after - before).most_common()
            },
            "analyze": analysed(service.url, [script[0] for script in scripts[74:]]),
            "memory_gb": memory_gb(service.process.pid),
            "megabytes": megabytes(service),
        }
    for name, result in results.items():
        print(json.dumps({name: result}))


if __name__ == "__main__":
    main()
