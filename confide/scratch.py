"""Temporary folders that do not pile up when their processes are killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".confide-scratch-"
_LOCK = ".held"  # the kernel releases it however its process ends


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default among the system's temporary files. Abandoned ones beside it are deleted first."""
    parent = parent or Path(tempfile.gettempdir())
    for each in parent.glob(f"{PREFIX}*"):
        _remove_if_abandoned(each)
    lock = None
    while lock is None:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        lock = _hold(folder)
    try:
        yield folder
    finally:
        os.close(lock)
        shutil.rmtree(folder, ignore_errors=True)


def _hold(folder: Path) -> int | None:
    """None if another process took the folder for abandoned before it was locked."""
    try:
        lock = _open_lock(folder)
    except FileNotFoundError:
        return None
    with suppress(OSError):  # on a filesystem without locks, nothing is ever taken for abandoned
        fcntl.flock(lock, fcntl.LOCK_EX)
    if (folder / _LOCK).exists():
        return lock
    os.close(lock)
    return None


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError):
        if folder.lstat().st_uid == os.getuid() and not folder.is_symlink():
            with os.fdopen(_open_lock(folder)) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


def _open_lock(folder: Path) -> int:
    return os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
