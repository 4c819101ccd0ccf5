"""The record of what a bundle holds and where each part came from."""

from typing import Any

from pydantic import Field

from confide.config import Config
from confide.hub import PretrainedModel

FORMAT_VERSION = 1


class Part(Config):
    fingerprint: str = ""  # of the part's files; filled in when the bundle is written
    base: PretrainedModel | None = None  # the pretrained model whose weights this part changes
    encoder: str | None = None  # the fingerprint of the encoder that this part only works with
    prompt_version: int | None = None
    data: dict[str, str] = Field(default_factory=dict)  # each corpus, and the licence inherited from it
    seed: int | None = None
    steps: int | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    metrics: dict[str, float] = Field(default_factory=dict)  # on held-out data


class Manifest(Config):
    format_version: int = FORMAT_VERSION
    parts: dict[str, Part] = Field(default_factory=dict)
