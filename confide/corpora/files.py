"""What the corpus readers share: finding and opening files, and splitting by hash."""

import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from confide.conversation import ConfideError, Conversation, Message, Role, Split
from confide.storage import digest

_OPENERS: dict[str, Any] = {"": open, ".gz": gzip.open, ".xz": lzma.open}


def find(folder: Path, *names: str) -> Path | None:
    """The first of `names` in the folder, or in the one subfolder that an archive unpacks to."""
    for name in names:
        for pattern in (name, f"*/{name}"):
            for suffix in _OPENERS:
                if found := sorted(folder.glob(pattern + suffix)):
                    return found[0]
    return None


def require(folder: Path, *names: str) -> Path:
    if path := find(folder, *names):
        return path
    raise ConfideError(f"{folder} has no {' or '.join(names)}; set CONFIDE_DATA to the folder of corpora")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with _OPENERS.get(path.suffix, open)(path, "rt", encoding="utf-8-sig") as text:
            yield text
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ConfideError(f"{path} is damaged and cannot be unpacked: {error}") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    with open_text(path) as file:
        try:
            yield from ((number, line.rstrip("\n")) for number, line in enumerate(file, 1) if line.strip())
        except UnicodeDecodeError:
            raise ConfideError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path) -> Any:
    with open_text(path) as file:
        try:
            return json.load(file)
        except (ValueError, RecursionError) as error:
            raise ConfideError(f"{path} is not UTF-8 JSON: {error}") from None


def read_json_lines(path: Path) -> Iterator[Any]:
    for number, line in read_lines(path):
        try:
            yield json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ConfideError(f"{path}, line {number}, is not JSON: {error}") from None


def alternate(texts: Iterable[str], knowledge: Sequence[str | None] = ()) -> tuple[Message, ...]:
    """Turns that take turns, the user first. `knowledge` has one entry for each of the listener's."""
    messages, facts = [], iter(knowledge)
    for position, text in enumerate(texts):
        role: Role = "assistant" if position % 2 else "user"
        messages.append(Message(role, text.strip(), next(facts, None) if position % 2 else None))
    return tuple(messages)


def close_up(text: str) -> str:
    """Undoes the spaces that some corpora put around punctuation, which a generator would learn."""
    return re.sub(r" ?’ | ' (?=(?:s|t|m|d|ll|re|ve)\b)", "'", re.sub(r" +([.,!?;:])", r"\1", text))


def hash_split(key: str, *, with_test: bool = True) -> Split:
    """A split that depends on the key alone: a tenth is held out."""
    bucket = int(digest(key), 16) % 20
    return "train" if bucket >= 2 else "test" if bucket == 0 and with_test else "valid"


def read_split(
    folder: Path, split: Split, names: dict[Split, tuple[str, ...]], parse: Callable[[Path], Iterable[Conversation]]
) -> list[Conversation]:
    """Where the training file is missing, the validation file is split in two. Test data is never part of that."""
    if split == "test" or find(folder, *names["train"]):
        return list(parse(require(folder, *names[split])))
    shared = parse(require(folder, *names["valid"]))
    return [each for each in shared if hash_split(each.id, with_test=False) == split]


def numbered(path: Path, records: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Gives ids to the records of a corpus that has none."""
    return ((f"{path.name.partition('.')[0]}:{number}", record) for number, record in enumerate(records))
