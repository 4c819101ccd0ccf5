"""Runs commands in processes that are killed at a chosen moment, and makes disks that fill up."""

import errno
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import pytest
import torch

from cluster.main import main

# Each process is a fork of one that has made the slow imports.
_PROCESSES = multiprocessing.get_context("forkserver")
_PRELOADED = ["tests.mishaps", "tests.stored", "confide.models.baselines.transformer", "confide.models.frame.train"]
_PRELOADED += ["cluster.eval_plan", "confide.retrieval.knowledge", "matplotlib.figure", "torch._dynamo"]
_CHANGES = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
PAGE = resource.getpagesize()


@dataclass(frozen=True)
class Ended:
    status: int
    errors: str

    @property
    def killed(self):
        return self.status in (-signal.SIGKILL, -signal.SIGXFSZ)

    @property
    def complaints(self):
        """What it said on stderr, without progress."""
        progress = ("Training", "step ", "Indexing", "Replying", "Scoring", "Resuming", "Preparing")
        return [line for line in self.errors.splitlines() if line.strip() and not line.startswith(progress)]


def command(*arguments):
    return partial(main, list(map(str, arguments)))


def run(work, *preparations):
    """Calls each preparation and then `work`, all in a new process."""
    _PROCESSES.set_forkserver_preload(_PRELOADED)
    with tempfile.NamedTemporaryFile("r") as errors:
        process = _PROCESSES.Process(target=_child, args=(work, preparations, dict(os.environ), errors.name))
        process.start()
        process.join(300)
        process.kill()
        return Ended(process.exitcode, errors.read())


def _child(work, preparations, environment, errors):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.dont_write_bytecode = True
    torch.set_num_threads(1)
    for prepare in preparations:
        prepare()
    sys.exit(work())


def killed_before(count, event="", name=""):
    """SIGKILL just before the `count`th change to the files, of those with this audit event and path ending."""
    return partial(_at_change, count, event, name, partial(signal.raise_signal, signal.SIGKILL))


def killed_within(size, count=0, event="", name=""):
    """Death in the middle of the write that takes a file past `size` bytes, once that change has been reached."""
    return (
        partial(_at_change, count, event, name, partial(_limit_files, size)) if count else partial(_limit_files, size)
    )


def _limit_files(size):
    """The kernel writes up to the limit, and its signal then runs no handler and no clean-up, as with SIGKILL."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _at_change(count, wanted, name, act):
    def hook(event, arguments):
        nonlocal count
        if event not in _CHANGES or wanted not in ("", event):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if str(arguments[event == "os.rename"]).endswith(name) and not (count := count - 1):
            act()

    sys.addaudithook(hook)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leftovers(folder):
    return list(folder.rglob(".confide-scratch-*"))


class Disk:
    def __init__(self, folder):
        self.folder, self._filler = folder, folder / "filler"

    def fill(self, but=0):
        """Leaves so many pages free."""
        with self._filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            file.truncate(self._filler.stat().st_size - but * PAGE)

    def make_room(self):
        with suppress(FileNotFoundError):
            self._filler.unlink()


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True, text=True)
    if mount.returncode:
        pytest.skip(f"cannot mount a tmpfs to fill: {mount.stderr.strip()}")
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
