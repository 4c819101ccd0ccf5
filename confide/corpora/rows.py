"""A user's file of rows, as JSON Lines or CSV. Every error names the file and the line."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from confide.conversation import ConfideError
from confide.corpora.files import open_text, read_lines

DELIMITERS = ",;\t"  # spreadsheets in much of Europe save "CSV" with semicolons
csv.field_size_limit(1 << 24)


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    fields: dict[str, Any]

    def refuse(self, problem: str) -> NoReturn:
        raise ConfideError(f"{self.path}, line {self.line}: {problem}")

    def optional(self, *names: str) -> str | None:
        """The text of the first of these fields that is not blank. A whole number counts as text."""
        for name in names:
            value = self.fields.get(name)
            if value is not None and type(value) not in (str, int):
                self.refuse(f"{name} must be text")
            if value is not None and (text := str(value).strip()):
                return text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair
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


def read_rows(path: Path) -> list[Row]:
    if not path.is_file():
        raise ConfideError(f"there is no file {path}")
    lines = list(read_lines(path))
    first = lines[0][1] if lines else ""
    rows = list(_json_rows(path, lines) if first.lstrip().startswith(("{", "[")) else _csv_rows(path, first))
    if not rows:
        raise ConfideError(f"{path} is empty: it has no rows")
    return rows


def _json_rows(path: Path, lines: list[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise ConfideError(f"{path}, line {number}: expected one JSON object on each line")
        yield Row(path, number, fields)


def _csv_rows(path: Path, header: str) -> Iterator[Row]:
    with open_text(path) as file:
        reader = csv.reader(file, delimiter=max(DELIMITERS, key=header.count), strict=True)
        names: list[str] = []
        line = 1
        try:
            for cells in reader:
                row, line = Row(path, line, {}), reader.line_num + 1
                if not any(cell.strip() for cell in cells):
                    continue
                if not names:
                    names = ["_".join(cell.lower().split()) for cell in cells]
                    if repeated := next((name for name in names if name and names.count(name) > 1), None):
                        row.refuse(f"two columns are named {repeated}")
                elif any(cells[len(names) :]):
                    row.refuse(f"it has {len(cells)} cells and the header has {len(names)}; is a comma not in quotes?")
                else:
                    row.fields.update(dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)))
                    yield row
        except csv.Error as error:
            raise ConfideError(f"{path}, line {line}: this is not CSV ({error})") from None
