"""Writes rows as CSV or JSON Lines, whole or not at all."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

from confide.conversation import ConfideError
from confide.corpora.rows import JSON_SUFFIXES, TABLE_SUFFIXES
from confide.storage import new_file

Cells = Sequence[tuple[str, Any]]  # each with its column's name; several columns may have none
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*([eE][-+]?\d+)?")


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in (suffixes := TABLE_SUFFIXES + JSON_SUFFIXES):
        raise ConfideError(f"the name {path} must end in one of {', '.join(suffixes)}, which chooses the format")
    if path.exists():
        raise ConfideError(f"{path} already exists; nothing is overwritten, so choose a new name")


def write_rows(path: Path, rows: Sequence[Cells], last: Sequence[str] = ()) -> None:
    """In a table, the columns named in `last` follow all others."""
    require_writable(path)
    # JSON can carry half of a surrogate pair, and gets it back as the same escape.
    with new_file(path) as new, new.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if path.suffix.lower() in TABLE_SUFFIXES:
            _write_table(file, rows, last, "\t" if path.suffix.lower() == ".tsv" else ",")
        else:
            keyed = (_keyed(row, lambda name, nth: f"{name}#{nth}" if nth > 1 else name) for row in rows)
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in keyed)


def inert(value: object) -> str:
    """A cell's text, which a spreadsheet will not run as a formula."""
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_table(file: TextIO, rows: Sequence[Cells], last: Sequence[str], delimiter: str) -> None:
    keyed = [_keyed(row, lambda name, nth: (name, nth)) for row in rows]
    columns = sorted(dict.fromkeys(key for row in keyed for key in row), key=lambda key: key[0] in last)
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(inert(name) for name, _ in columns)
    writer.writerows([inert(row.get(key)) for key in columns] for row in keyed)


def _keyed(row: Cells, key: Callable[[str, int], Any]) -> dict[Any, Any]:
    seen, keyed = Counter[str](), {}
    for name, value in row:
        seen[name] += 1
        keyed[key(name, seen[name])] = value
    return keyed
