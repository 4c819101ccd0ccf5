"""Runs the shards of an evaluation or a labelling: in this process while they are few, and otherwise on Ray."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from shutil import which
from typing import Any

import psutil

from cluster.local_ray import joined_ray, local_ray, output_to_stderr
from cluster.shipping import ship
from confide.conversation import ConfideError
from confide.evaluation.shards import Shard, run_here, run_shard

WORTH_RAY = 12  # shards; starting Ray and loading each worker's models takes about half a minute
WORKER_BYTES = 2 << 30
RETRIES = 3


class Workers(contextlib.ExitStack):
    """An executor that starts or joins Ray when it first needs it, and leaves it on exit."""

    def __init__(
        self, count: int | None, address: str | None, storage: str | None = None, files: Sequence[Path] = ()
    ) -> None:
        """`files` are what the shards read, which reach a joined cluster's nodes through `storage`."""
        super().__init__()
        self._storage, self._files = storage, files
        self._count, self._address, self._on_ray = count, address, False

    def __call__(self, shards: Sequence[Shard]) -> Iterator[tuple[int, list[Any]]]:
        if not self._on_ray:
            if self._address:
                cluster = joined_ray(self._address, ship(self._storage, self._files))
            elif (count := self._count or _local_workers(shards)) > 1:
                print(f"Starting Ray with {count} workers...", file=sys.stderr)
                cluster, self._count = local_ray(count), count
            else:
                return run_here(shards)
            self.enter_context(output_to_stderr())
            self.enter_context(cluster)
            self._on_ray = True
        return self._run_on_ray(shards)

    def _run_on_ray(self, shards: Sequence[Shard]) -> Iterator[tuple[int, list[Any]]]:
        """Ray runs a shard again if its worker or its node is lost."""
        import ray

        from deployments.capacity import has_gpus, room_for

        needs = {"CPU": 1.0, "GPU": float(has_gpus())}
        at_once = min(room_for(needs, "a worker"), self._count or len(shards))
        # Ray would end a GPU worker after each task, and its models with it.
        task = ray.remote(num_cpus=1, num_gpus=needs["GPU"], max_retries=RETRIES, max_calls=0)(run_shard)
        waiting, running = enumerate(shards), dict[Any, int]()
        while running := running | {task.remote(each): at for at, each in islice(waiting, at_once - len(running))}:
            (done,), _ = ray.wait(list(running))
            try:
                yield running.pop(done), ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, ConfideError | OSError) else error from None
            except ray.exceptions.RayError as error:
                raise ConfideError(
                    f"workers were lost {RETRIES + 1} times on one piece ({type(error).__name__}); "
                    "fewer --workers need less memory, and an evaluation resumes"
                ) from None


def _local_workers(shards: Sequence[Shard]) -> int:
    """One process keeps a GPU busy. Otherwise there is one for each core that has the memory."""
    if sum(shard.job.computes for shard in shards) < WORTH_RAY or which("nvidia-smi"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, len(shards) // 4, psutil.virtual_memory().available // WORKER_BYTES))
