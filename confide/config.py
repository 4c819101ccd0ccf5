"""Typed settings, read from a YAML file and `key=value` overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from confide.conversation import ConfideError


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


C = TypeVar("C", bound=Config)


def load_config(kind: type[C], file: Path | None = None, overrides: Sequence[str] = ()) -> C:
    """Later sources win: the defaults, the file, then each override. Dots in a key reach into sections."""
    values = kind().model_dump()
    if file:
        try:
            _merge(values, yaml.safe_load(file.read_bytes()) or {})
        except (yaml.YAMLError, AttributeError) as error:
            raise ConfideError(f"{file} is not a YAML mapping of settings: {error}") from None
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise ConfideError(f"--set takes key=value, not {override!r}")
        # The text stays text: pydantic turns it into the field's type.
        value: Any = text
        for name in reversed(key.split(".")):
            value = {name: value}
        _merge(values, value)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise ConfideError(f"bad setting: {'; '.join(problems)}") from None


def _merge(values: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _merge(values[key], value)
        else:
            values[key] = value
