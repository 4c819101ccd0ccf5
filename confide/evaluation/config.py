"""The evaluator's settings."""

from typing import Literal

from pydantic import Field

from confide.config import Config
from confide.generation.engine import EngineConfig
from confide.word_vectors import DEFAULT_VECTORS


class Decoding(Config):
    max_tokens: int = Field(96, ge=1)
    min_tokens: int | None = Field(None, ge=1)  # by default each system's own
    temperature: float = Field(0.0, ge=0, le=2)
    top_p: float = Field(1.0, gt=0, le=1)
    samples: int = Field(1, ge=1, le=100)  # independent replies to each turn
    system_prompt: str = ""  # for servers only; it goes before the turn's persona
    search: dict[str, str | int | float | bool] = {}  # changes to a research model's own search settings
    controls: dict[str, str] = {}  # what the systems are to force


class Scoring(Config):
    tokenizer: Literal["words", "whitespace"] = "words"
    bertscore_model: str = "FacebookAI/roberta-large"
    bertscore_layer: int = Field(17, ge=1)
    vectors: str = DEFAULT_VECTORS  # for A-bow and E-bow
    empathy_scorer: str | None = None  # a bundle; by default the one that ships
    tagger_corpus: str | None = None  # by default the test corpus if it has acts, or else SwDA
    judge: str | None = None  # a server's address

    @property
    def tagger(self) -> str:
        """The corpus that teaches the act tagger."""
        return self.tagger_corpus or "swda"


class EvalConfig(Config):
    seed: int = Field(0, ge=0)
    resamples: int = Field(1000, ge=100, le=100_000)
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    engine: EngineConfig = EngineConfig()
