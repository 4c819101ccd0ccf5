"""Holds the service at 80% of the rate that it can bear, and watches its answers and its memory."""

import argparse
import asyncio
import json
import statistics
from collections.abc import Sequence

from benchmarks.running_service import Service, running_service
from benchmarks.speed import REPLY_TOKENS, USERS, megabytes, replayed
from confide.chat_server import ChatServer
from confide.corpora import read_corpus
from confide.load.replay import Replay, Script
from confide.load.summary import memory_gb, summarise

SHARE = 0.8
MEASURED = 96  # conversations that find the capacity, and fill the caches
SAMPLE_SECONDS = 20


async def soaked(service: Service, replay: Replay, scripts: Sequence[Script], rate: float) -> list[float]:
    """Returns the memory, over time."""
    load, memory = asyncio.create_task(replay.open_loop(scripts, rate)), []
    while not (await asyncio.wait([load], timeout=SAMPLE_SECONDS))[0]:
        memory.append(await asyncio.to_thread(memory_gb, service.process.pid))
    await load
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to confide serve.")
    parser.add_argument("--minutes", type=float, default=30)
    options, arguments = parser.parse_known_args()
    conversations = read_corpus("empathetic-dialogues", "train")  # the test split would run out
    scripts = [[turn.text for turn in each.messages if turn.role == "user"] for each in conversations]
    with running_service(*arguments) as service:
        rate = SHARE * replayed(service.url, scripts[-MEASURED:], USERS)["replies_per_second"]
        count = round(60 * options.minutes * rate / statistics.mean(map(len, scripts)))
        replay, before = Replay(ChatServer.at(service.url), REPLY_TOKENS), megabytes(service)
        memory = asyncio.run(soaked(service, replay, scripts[:count], rate))
        grown = {name: size - before.get(name, 0) for name, size in megabytes(service).items()}
    results = {"turns_per_second": round(rate, 2)} | summarise(replay.timings, REPLY_TOKENS)
    spread = round(max(memory) / min(memory) - 1, 3)
    print(json.dumps(results | {"memory_spread": spread, "memory_gb": memory, "megabytes_grown": grown}))


if __name__ == "__main__":
    main()
