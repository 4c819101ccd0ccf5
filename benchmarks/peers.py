"""Confide beside bare model servers: each in turn has the machine to itself, and gets the same conversations."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from benchmarks.running_service import START_SECONDS, free_port, running_service
from benchmarks.speed import USERS, replayed
from confide.load.replay import Script, read_scripts
from confide.load.summary import memory_gb

OURS = "confide"
WARM_UP, ALONE, TOGETHER = 4, 10, 48  # conversations in a round


@contextlib.contextmanager
def running(command: str | None, arguments: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yields the address and the process of a peer, or with no command, of Confide."""
    if command is None:
        with running_service(*arguments) as service:
            yield service.url, service.process.pid
        return
    url = f"http://127.0.0.1:{(port := free_port())}"
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(shlex.split(command.replace("{port}", str(port))), start_new_session=True, **quiet) as peer:
        try:
            started = time.monotonic()
            while not _answers(url):
                if peer.poll() is not None or time.monotonic() - started > START_SECONDS:
                    raise RuntimeError(f"this did not start: {command}")
                time.sleep(0.5)
            yield url, peer.pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(peer.pid, signal.SIGKILL)


def _answers(url: str) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


def measured(url: str, pid: int, scripts: Sequence[Script]) -> dict[str, float]:
    replayed(url, scripts[:WARM_UP], WARM_UP)
    alone, together = replayed(url, scripts[WARM_UP:-TOGETHER], 1), replayed(url, scripts[-TOGETHER:], USERS)
    return {
        "first_token_ms": alone["first_token_ms"]["p50"],
        "reply_ms": alone["reply_ms"]["p50"],
        "replies_per_second": together["replies_per_second"],
        "errors": sum(sum(each["errors"].values()) for each in (alone, together)),
        "other_length": alone["other_length"] + together["other_length"],
        "memory_gb": memory_gb(pid),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to confide serve.")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND", help="with {port} in it")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="another one gives other conversations")
    options, arguments = parser.parse_known_args()
    commands = {OURS: None} | dict(each.split("=", 1) for each in options.peer)
    size, rounds = WARM_UP + ALONE + TOGETHER, {name: list[dict[str, float]]() for name in commands}
    scripts = read_scripts("empathetic-dialogues", size * options.rounds, options.seed)
    for start in range(0, len(scripts), size):
        for name, command in commands.items():
            with running(command, arguments) as (url, pid):
                rounds[name].append(measured(url, pid, scripts[start : start + size]))
            print(json.dumps({name: rounds[name][-1]}), flush=True)
    medians = {
        name: {key: statistics.median(each[key] for each in results) for key in results[0]}
        for name, results in rounds.items()
    }
    ratios = {
        key: round(medians[OURS][key] / best(each[key] for name, each in medians.items() if name != OURS), 2)
        for key, best in {"first_token_ms": min, "reply_ms": min, "replies_per_second": max}.items()
        if options.peer
    }
    print(json.dumps({"medians": medians, "against_the_fastest_peer": ratios}, indent=2))


if __name__ == "__main__":
    main()
