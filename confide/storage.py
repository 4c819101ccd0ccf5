"""Where Confide keeps its files, and how it writes a folder all at once or not at all."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from confide.conversation import ConfideError
from confide.scratch import PREFIX, scratch_folder

NO_SPACE = os.strerror(errno.ENOSPC)


class DiskFull(ConfideError):
    """Unlike other errors, it says nothing of the work, which can go on once there is room."""


def home() -> Path:
    return Path(os.environ.get("CONFIDE_HOME") or "~/.cache/confide").expanduser().absolute()


def data_home() -> Path:
    return Path(os.environ.get("CONFIDE_DATA") or home() / "data").expanduser().absolute()


def code_home() -> Path:
    """Where a user's own model is imported from. Ray's workers run elsewhere, and are told by the variable."""
    return Path(os.environ.get("CONFIDE_CODE") or Path.cwd())


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def unused_name(path: Path) -> Path:
    """The path with the lowest number after it that nothing has yet."""
    return next(each for number in count(1) if not (each := path.with_name(f"{path.name}-{number}")).exists())


@contextmanager
def naming_full_disk(destination: Path | str) -> Iterator[None]:
    """torch, safetensors, numpy and shutil each report a full disk in their own way, and some do not say so at all."""
    try:
        yield
    except ConfideError:
        raise
    except Exception as error:
        reasons = [each for each in (NO_SPACE, os.strerror(errno.EDQUOT)) if each in str(error)]
        if not (reasons or _has_no_room(Path(destination))):
            raise
        shown = str(destination).partition(f"/{PREFIX}")[0]  # a scratch folder will be gone when this is read
        reason = reasons[0] if reasons else NO_SPACE
        raise DiskFull(f"cannot write to {shown}: {reason}; make room, and run the command again") from None


def _has_no_room(path: Path) -> bool:
    return path.parent.is_dir() and not shutil.disk_usage(path.parent).free


@contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """Yields an empty folder that becomes `destination` if the block succeeds."""
    with new_file(destination) as folder:
        folder.mkdir()
        yield folder


@contextmanager
def new_file(destination: Path) -> Iterator[Path]:
    """Yields a path whose file becomes `destination` if the block succeeds."""
    with naming_full_disk(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        # Named inside as well, since the disk is no longer full once the scratch folder has gone.
        with scratch_folder(destination.parent) as scratch, naming_full_disk(destination):
            yield scratch / "new"
            _flush(scratch / "new")
            (scratch / "new").rename(destination)


def _flush(path: Path) -> None:
    """A network filesystem reports a full disk only now."""
    for each in (path, *path.rglob("*")):
        if each.is_file() and not each.is_symlink():
            with each.open("rb") as file:
                os.fsync(file.fileno())


@contextmanager
def only_one(name: str, refusal: str) -> Iterator[None]:
    """Refuses to enter while another process of this machine is inside under the same name."""
    (folder := home() / "locks").mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / name).acquire(blocking=False)
    except Timeout:
        raise ConfideError(refusal) from None
    with held:
        yield


def is_held(name: str) -> bool:
    try:
        with only_one(name, "held"):
            return False
    except ConfideError:
        return True


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache folder `name`, built by whichever process first asks for it."""
    folder = home() / "cache" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.exists():
                with new_folder(folder) as staging:
                    build(staging)
    return folder
