"""Reads the JSON record that gives a stored folder's format."""

from pathlib import Path
from typing import Any

from confide.conversation import ConfideError
from confide.corpora.files import read_json


def read_record(path: Path, kind: str, version: int) -> dict[str, Any]:
    record = read_json(path)
    if not (isinstance(record, dict) and "format_version" in record):
        raise ConfideError(f"{path} is damaged: it has no format_version")
    if (found := record["format_version"]) != version:
        raise ConfideError(f"{path.parent} has {kind} format {found}; this release reads format {version}")
    return record
