"""A tenfold step in traffic, up and down, on a cluster of three Ray nodes on this machine. Plots the replicas."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.gpu_nodes import gpu_nodes
from benchmarks.running_service import free_port
from benchmarks.speed import REPLY_TOKENS
from cluster.local_ray import joined_ray
from confide.chat_server import ChatServer
from confide.load.replay import Replay, read_scripts
from confide.scratch import scratch_folder

PHASES = ((1, 15), (10, 50), (1, 50))  # users, and seconds
# A generator takes a node's logical GPU, so that each new one is on another node.
GENERATOR = {"gpus": 1, "max_replicas": 2, "target_requests": 4, "downscale_seconds": 15}
Sample = tuple[float, int, int]  # the time, the users and the running generators


async def stepped(replay: Replay) -> list[Sample]:
    from ray import serve

    scripts, samples, started = iter(read_scripts("empathetic-dialogues", 2000)), [], time.perf_counter()
    users = 0

    async def user(number: int) -> None:
        while users:
            await (replay.closed_loop([next(scripts)], 1) if number < users else asyncio.sleep(0.1))

    async with asyncio.TaskGroup() as group:
        users = PHASES[0][0]
        for number in range(max(PHASES)[0]):
            group.create_task(user(number))
        for users, seconds in PHASES:
            for _ in range(seconds):
                status, _ = await asyncio.gather(asyncio.to_thread(serve.status), asyncio.sleep(1))
                states: Any = status.applications["graph"].deployments["generator"].replica_states
                samples.append((time.perf_counter() - started, users, states.get("RUNNING", 0)))
        users = 0
    return samples


def seconds_to_follow(samples: Sequence[Sample]) -> list[float | None]:
    """From each step in the users to the next change in the replicas."""
    steps = [at - 1 for at in range(1, len(samples)) if samples[at][1] != samples[at - 1][1]]
    return [
        next((round(now - samples[at][0], 1) for now, _, replicas in samples[at:] if replicas != samples[at][2]), None)
        for at in steps
    ]


def plot(samples: Sequence[Sample], path: Path) -> None:
    seconds, *series = zip(*samples, strict=True)
    figure = Figure(figsize=(6, 3), layout="constrained")
    for axes, values, name in zip(figure.subplots(2, sharex=True), series, ("Users", "Generators"), strict=True):
        axes.step(seconds, values)
        axes.set(ylabel=name, ylim=(0, 1.2 * max(values)), yticks=sorted({0, *values}))
    figure.supxlabel("Seconds", fontsize="medium")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to confide serve.")
    parser.add_argument("plot", type=Path)
    options, arguments = parser.parse_known_args()
    settings = [f"--set=deployments.generator.{name}={value}" for name, value in GENERATOR.items()]
    command = [str(Path(sys.executable).with_name("confide")), "serve", f"--port={(port := free_port())}"]
    with scratch_folder() as folder, gpu_nodes(folder, head_cpus=2, count=2, apart=False) as nodes:
        os.environ.update(nodes.env)
        subprocess.run([*command, *nodes.joining, *settings, *arguments], check=True)
        replay = Replay(ChatServer.at(f"http://127.0.0.1:{port}"), REPLY_TOKENS)
        with joined_ray(nodes.env["RAY_ADDRESS"], {}):
            samples = asyncio.run(stepped(replay))
    plot(samples, options.plot)
    added, removed = seconds_to_follow(samples)
    errors = Counter(each.error for each in replay.timings if each.error)
    print(
        json.dumps({"added_after_s": added, "removed_after_s": removed, "turns": len(replay.timings), "errors": errors})
    )


if __name__ == "__main__":
    main()
