"""The SQLite file of ratings: its format, and the refusal of any other."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confide.conversation import ConfideError
from confide.storage import NO_SPACE, DiskFull

VERSION = 1
APPLICATION_ID = int.from_bytes(b"Cnfd")
SCHEMA = (
    "CREATE TABLE contexts (name TEXT PRIMARY KEY, messages TEXT NOT NULL)",
    "CREATE TABLE items (id TEXT PRIMARY KEY, task TEXT NOT NULL, context TEXT, trainable INTEGER NOT NULL)",
    """CREATE TABLE candidates (item TEXT NOT NULL REFERENCES items ON DELETE CASCADE, position INTEGER NOT NULL,
        model TEXT NOT NULL, messages TEXT NOT NULL, PRIMARY KEY (item, position))""",
    """CREATE TABLE ratings (item TEXT NOT NULL REFERENCES items, rater TEXT NOT NULL, question TEXT NOT NULL,
        answer INTEGER, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (item, rater, question))""",
    """CREATE TABLE writings (id TEXT PRIMARY KEY, rater TEXT NOT NULL, persona TEXT NOT NULL, messages TEXT NOT NULL,
        sources TEXT NOT NULL, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


@contextmanager
def transaction(path: Path, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """What the block wrote is on the disk when it ends. A connection each, so any thread or process may call."""
    try:
        uri = f"{path.absolute().as_uri()}?mode=rw"  # a file that was moved away is not made anew
        with closing(sqlite3.connect(uri, uri=True, timeout=10, isolation_level=None)) as database:
            for setting in ("synchronous = EXTRA", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON"):
                database.execute(f"PRAGMA {setting}")
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield database
            database.execute("COMMIT")
    except UnicodeEncodeError:
        raise ConfideError("a name or a persona has half of a character, which cannot be stored") from None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise DiskFull(f"cannot write to {path}: {NO_SPACE}; make room, and save it again") from None
        raise ConfideError(f"{path} cannot be used as a ratings file: {error}") from None


def create_if_missing(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # it will hold conversations
    except OSError as error:
        raise ConfideError(f"the ratings file {path} cannot be made: {error.strerror}") from None
    with transaction(path, writes=True) as database:
        if not path.stat().st_size:
            for statement in SCHEMA:
                database.execute(statement)


def check(path: Path) -> None:
    if not path.is_file():
        raise ConfideError(f"there is no ratings file {path}")
    with transaction(path) as database:
        application, version, health = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "quick_check")
        )
    if application != APPLICATION_ID:
        raise ConfideError(f"{path} is not a ratings file of Confide")
    if version != VERSION:
        raise ConfideError(f"{path} has ratings of format {version}, and this release reads {VERSION}; upgrade Confide")
    if health != "ok":
        raise ConfideError(f"{path} is corrupt; restore it from a copy")
