"""Where Confide keeps its files, and how it writes a folder all at once or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from confide.conversation import ConfideError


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
def new_folder(destination: Path) -> Iterator[Path]:
    """Yields an empty folder that becomes `destination` if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=f".{destination.name}-") as staging:
        folder = Path(staging, "new")
        folder.mkdir()
        yield folder
        folder.rename(destination)


@contextmanager
def new_file(destination: Path) -> Iterator[Path]:
    """Yields a path whose file becomes `destination` if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=f".{destination.name}-") as staging:
        yield Path(staging, "new")
        Path(staging, "new").rename(destination)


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
                for abandoned in folder.parent.glob(f".{name}-*"):
                    shutil.rmtree(abandoned)
                with new_folder(folder) as staging:
                    build(staging)
    return folder
