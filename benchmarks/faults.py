"""Kills each kind of replica in turn under load, and reports how the requests ended and when the service was whole."""

import argparse
import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import httpx

from benchmarks.running_service import Service, running_service
from deployments.config import STAGES

USERS = 3
HEALING_SECONDS = 180
CLEAN = {"whole", "whole, with a stage missing", "503", "broken, and says so"}


def outcome(url: str, text: str, tokens: int = 24) -> str:
    body = {"messages": [{"role": "user", "content": text}], "min_tokens": tokens, "max_tokens": tokens, "stream": True}
    try:
        response = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=120, trust_env=False)
    except httpx.TransportError as error:
        return type(error).__name__
    if response.is_error:
        return str(response.status_code)
    events = response.text.strip().split("\n\n")
    first, last = events[0], events[-1]
    if last == "data: [DONE]":
        return "whole, with a stage missing" if '"missing"' in first else "whole"
    return "broken, and says so" if '"error"' in last else "broken in silence"


@contextmanager
def under_load(url: str, text: str = "What is grief?", pause: float = 0.2) -> Iterator[Counter[str]]:
    """Counts how each request ends."""
    outcomes, stop = Counter[str](), threading.Event()

    def user() -> None:
        while not stop.wait(pause):
            ended = outcome(url, text)
            outcomes[ended] += 1

    users = [threading.Thread(target=user) for _ in range(USERS)]
    for each in users:
        each.start()
    try:
        yield outcomes
    finally:
        stop.set()
        for each in users:
            each.join()


def kill_and_heal(service: Service, name: str, text: str = "What is grief?") -> tuple[float, Counter[str]]:
    with under_load(service.url, text) as outcomes:
        time.sleep(0.5)
        (replica,) = service.replicas(name)
        replica.kill()
        killed = time.monotonic()
        while not _whole(service, name, replica.pid):
            if time.monotonic() - killed > HEALING_SECONDS:
                raise TimeoutError(f"the service did not heal after its {name} was killed")
            time.sleep(0.3)
        seconds = time.monotonic() - killed
    return seconds, outcomes


def _whole(service: Service, name: str, killed: int) -> bool:
    if not [each for each in service.replicas(name) if each.pid != killed]:
        return False
    response = httpx.get(f"{service.url}/{'ui/' if name == 'ui' else 'readyz'}", timeout=120, trust_env=False)
    return response.is_success and (name == "ui" or response.json() == {"status": "ready"})


def seconds_to_stop_generating(service: Service) -> float:
    """From a client's leaving in mid-reply until the generator is idle."""
    body = {"messages": [{"role": "user", "content": "Hello"}], "min_tokens": 256, "stream": True}
    (generator,) = service.replicas("generator")
    with httpx.stream("POST", f"{service.url}/v1/chat/completions", json=body, trust_env=False) as response:
        list(islice(response.iter_lines(), 4))
    left = time.monotonic()
    while generator.cpu_percent(0.1) > 30:
        pass
    return time.monotonic() - left


def main() -> None:
    _, arguments = argparse.ArgumentParser(
        description=__doc__, epilog="Options go to confide serve."
    ).parse_known_args()
    with running_service(*arguments) as service:
        print(json.dumps({"a client leaves": round(seconds_to_stop_generating(service), 2)}), flush=True)
        for name in (*STAGES, "api", "ui"):
            seconds, outcomes = kill_and_heal(service, name)
            print(json.dumps({"killed": name, "seconds": round(seconds, 1), "requests": outcomes}), flush=True)


if __name__ == "__main__":
    main()
