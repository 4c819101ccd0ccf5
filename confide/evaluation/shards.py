"""Work in pieces of a fixed size, each saved as it ends. The pieces do not depend on who runs them."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tqdm import tqdm

from confide.corpora.files import read_json
from confide.storage import digest, home, new_file
from confide.training.batching import chunked

SHARD_SIZE = 64


class Worker(Protocol):
    def run(self, items: Sequence[Any]) -> list[Any]:
        """One result for each item, of types that JSON holds."""

    def close(self) -> None: ...


class Job(Protocol):
    """A small value that can be sent to another machine. Its repr names its results."""

    @property
    def computes(self) -> bool:
        """False if it only waits for a server, which more processes would not speed up."""

    def open(self) -> Worker: ...


@dataclass(frozen=True)
class Shard:
    job: Job
    items: Sequence[Any]


# Yields each shard's position and results, in any order.
Executor = Callable[[Sequence[Shard]], Iterator[tuple[int, list[Any]]]]
_open_workers: dict[str, Worker] = {}


def run_shard(shard: Shard) -> list[Any]:
    """Keeps the last job's models loaded, since the next shard is likely to want them too."""
    if (key := repr(shard.job)) not in _open_workers:
        close_workers()
        _open_workers[key] = shard.job.open()
    with _one_thread():
        return _open_workers[key].run(shard.items)


def close_workers() -> None:
    while _open_workers:
        _open_workers.popitem()[1].close()


def run_here(shards: Sequence[Shard]) -> Iterator[tuple[int, list[Any]]]:
    try:
        yield from enumerate(map(run_shard, shards))
    finally:
        close_workers()


class SavedShards:
    """Runs jobs. What it saves serves only to resume the same evaluation, and goes when that is complete."""

    def __init__(self, evaluation: str, execute: Executor) -> None:
        self._folder, self._execute = home() / "evaluations" / evaluation, execute

    def run(self, work: Sequence[tuple[Job, Sequence[Any]]], description: str) -> list[list[Any]]:
        """For each job, the results of its items in order."""
        pieces = [[Shard(job, chunk) for chunk in chunked(items, SHARD_SIZE)] for job, items in work]
        shards = [shard for each in pieces for shard in each]
        files = [self._folder / f"{_key(shard)}.json" for shard in shards]
        results = {at: read_json(file) for at, file in enumerate(files) if file.exists()}
        pending = [at for at in range(len(shards)) if at not in results]
        if results:
            print(f"Resuming: {len(results)} of {len(shards)} pieces were already done.", file=sys.stderr)
        total, done = sum(len(each.items) for each in shards), sum(map(len, results.values()))
        with tqdm(desc=description, total=total, initial=done, unit="turn", disable=not pending) as bar:
            for position, result in self._execute([shards[at] for at in pending]) if pending else ():
                results[pending[position]] = result
                self._save(files[pending[position]], result)
                bar.update(len(result))
        in_order = (results[at] for at in range(len(shards)))
        return [[result for _ in each for result in next(in_order)] for each in pieces]

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _save(self, file: Path, result: list[Any]) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # replies to private conversations
        with new_file(file) as path:
            path.write_text(json.dumps(result))


def _key(shard: Shard) -> str:
    """A turn is named by its id, since the evaluation's own key covers the test set."""
    return digest(shard.job, *(getattr(item, "id", item) for item in shard.items))


@contextmanager
def _one_thread() -> Iterator[None]:
    """A sum's rounding depends on how many threads share it, and a result must not depend on the machine's cores."""
    if not (torch := sys.modules.get("torch")):
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)
