"""Typed settings, read from a YAML file and `key=value` overrides."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from confide.conversation import ConfideError


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


C = TypeVar("C", bound=Config)
# A list in YAML, or names with commas between them after --set.
Names = Annotated[
    list[str],
    BeforeValidator(lambda value: re.findall(r"[^,\s](?:[^,]*[^,\s])?", value) if isinstance(value, str) else value),
]


def load_config(
    kind: type[C], file: Path | None = None, overrides: Sequence[str] = (), preset: Mapping[str, Any] | None = None
) -> C:
    """Later sources win: the defaults, the preset, the file, then each override. Dots in a key reach into sections."""
    values: dict[str, Any] = {}
    if file:
        _merge(values, read_yaml(file))
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise ConfideError(f"--set takes key=value, not {override!r}")
        # The text stays text: pydantic turns it into the field's type.
        _merge(values, nested(key, None if text == "null" else text))
    return merged_config(kind, preset or {}, values)


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        return dict((yaml.safe_load(file.read_bytes()) or {}).items())
    except (yaml.YAMLError, AttributeError, ValueError, RecursionError) as error:
        raise ConfideError(f"{file} is not a YAML mapping of settings: {error}") from None


def nested(key: str, value: Any) -> dict[str, Any]:
    """{"a": {"b": value}} for the key "a.b"."""
    name, dot, rest = key.partition(".")
    return {name: nested(rest, value) if dot else value}


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value by its dotted key."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def merged_config(kind: type[C], *changes: Mapping[str, Any]) -> C:
    values = kind().model_dump()
    for each in changes:
        _merge(values, each)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise ConfideError(f"bad setting: {'; '.join(problems)}") from None


def _merge(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _merge(values[key], value)
        else:
            values[key] = value
