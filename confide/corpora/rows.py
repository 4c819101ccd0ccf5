"""A user's file of rows, as JSON Lines or CSV. Every error names the file and the line."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from confide.conversation import ConfideError
from confide.corpora.files import open_text

DELIMITERS = ",;\t|"  # spreadsheets in much of Europe save "CSV" with semicolons
TABLE_SUFFIXES, JSON_SUFFIXES = (".csv", ".tsv"), (".jsonl", ".ndjson")
KEY_COLUMNS = ("reply", "reference", "role", "message")  # a table of replies, turns or cases has one of these
MAX_TITLE_LINES = 10
_NO_DELIMITER = "\x1f"
_SEPARATOR_LINE = re.compile(r'"?sep=.', re.IGNORECASE)  # Excel's hint, which the header repeats
_SAVE_AS = 'save it as UTF-8, which a spreadsheet calls "CSV UTF-8"'
csv.field_size_limit(1 << 24)


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    fields: dict[str, Any]  # by `field_name`
    written: tuple[tuple[str, Any], ...] = ()  # every cell, under its name as the file spells it

    def refuse(self, problem: str) -> NoReturn:
        raise ConfideError(f"{self.path}, line {self.line}: {problem}")

    def optional(self, *names: str) -> str | None:
        """The text of the first of these fields that is not blank. A whole number counts as text."""
        for name in names:
            value = self.fields.get(name)
            if value is not None and type(value) not in (str, int):
                self.refuse(f"{name} must be text")
            if value is not None and (text := str(value).strip()):
                return text.encode(errors="replace").decode()  # YAML can carry half of a surrogate pair
        return None

    def texts(self, name: str) -> list[str]:
        values = self.fields.get(name) or []
        if not (isinstance(values, list) and all(isinstance(value, str) and value.strip() for value in values)):
            self.refuse(f"{name} must be a list of texts")
        return values

    def text(self, *names: str) -> str:
        if not any(name in self.fields for name in names):
            self.refuse(f"there is no {' or '.join(names)}; the row has {', '.join(self.fields) or 'no field'}")
        return self.optional(*names) or self.refuse(f"the {names[0]} is missing")


def read_text(path: Path) -> str:
    if not path.is_file():
        raise ConfideError(f"there is no file {path}")
    with open_text(path) as file:
        try:
            text = file.read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfideError(f"{path} is not UTF-8 text, at line {line}; {_SAVE_AS}") from None
    if "\0" in text:
        line = text.partition("\0")[0].count("\n") + 1
        raise ConfideError(f"{path} is not UTF-8 text: line {line} has a zero byte; {_SAVE_AS}")
    return text


def read_rows(path: Path, columns: Sequence[str] = KEY_COLUMNS) -> list[Row]:
    """A table's header is the first line that names one of `columns`, so a title may stand above it."""
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix in JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and text.lstrip().startswith(("{", "[")))
    lines = text.split("\n")
    rows = list(_json_rows(path, lines) if is_json else _csv_rows(path, lines, columns))
    if not rows:
        raise ConfideError(f"{path} is empty: it has no rows")
    return rows


def field_name(written: str) -> str:
    return "_".join(written.lower().replace("-", " ").split())


def _json_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            # JSON can carry half of a surrogate pair, and no tokenizer takes one.
            clean = json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ConfideError(f"{path}, line {number}: expected one JSON object on each line")
        fields = {field_name(key): clean.get(field_name(key), value) for key, value in clean.items()}
        yield Row(path, number, fields, tuple(record.items()))


def _csv_rows(path: Path, lines: list[str], columns: Sequence[str]) -> Iterator[Row]:
    start, delimiter = _find_header(lines, columns)
    if any(map(_says_something, lines[:start])):
        print(f"{path}: the header is line {start + 1}; what is above it is left out.", file=sys.stderr)
    reader = csv.reader(
        (f"{line}\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    names: list[str] = []
    line = start + 1
    try:
        for cells in reader:
            row, line = Row(path, line, {}), start + reader.line_num + 1
            if not any(cell.strip() for cell in cells):
                continue
            if not header:
                header, names = cells, [field_name(cell) for cell in cells]
                if repeated := next((name for name in names if name and names.count(name) > 1), None):
                    row.refuse(f"two columns are named {repeated}")
            elif any(cells[len(names) :]):
                row.refuse(f"it has {len(cells)} cells and the header has {len(names)}; is a comma not in quotes?")
            elif cells == header and len(header) > 1:
                row.refuse("the header is here a second time; delete this line")
            else:
                cells += [""] * (len(header) - len(cells))
                fields, written = dict(zip(names, cells, strict=False)), tuple(zip(header, cells, strict=False))
                yield replace(row, fields=fields, written=written)
    except csv.Error as error:
        raise ConfideError(f"{path}, line {line}: this is not CSV ({error}); is a quotation mark astray?") from None


def _find_header(lines: list[str], columns: Sequence[str]) -> tuple[int, str]:
    """Its position and its delimiter. If no line names a column, it is the first, which the errors then show."""
    filled = (at for at, line in enumerate(lines) if _says_something(line))
    candidates = [(at, _delimiter(lines[at])) for at in islice(filled, MAX_TITLE_LINES + 1)]
    for at, delimiter in candidates:
        if any(field_name(cell.replace('"', "")) in columns for cell in lines[at].split(delimiter)):
            return at, delimiter
    return candidates[0] if candidates else (len(lines), ",")


def _says_something(line: str) -> bool:
    return bool(line.strip(f'{DELIMITERS}" ')) and not _SEPARATOR_LINE.match(line)


def _delimiter(header: str) -> str:
    """Under a header of one column, a comma is part of the text."""
    return max(_NO_DELIMITER + DELIMITERS, key=re.sub(r'"[^"]*"', "", header).count)
