"""A metric is a row of counts for each turn, and a function of their sums. That is what makes intervals cheap."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from confide.evaluation.config import Scoring
from confide.words import split_words


@lru_cache(1 << 18)
def _cached_words(text: str) -> tuple[str, ...]:
    return tuple(split_words(text))


TOKENIZERS: dict[str, Callable[[str], Sequence[str]]] = {"words": _cached_words, "whitespace": str.split}


class Metric(ABC):
    scores: ClassVar[tuple[str, ...]]
    inputs: ClassVar[tuple[str, ...]]  # the columns that `count` takes; a turn that lacks one is left out
    pooled: ClassVar[bool] = False  # a turn's counts depend on the other turns, so each slice is counted anew
    sharded: ClassVar[bool] = False  # it runs a model, so it is spread over the workers, and runs only on request

    def __init__(self, scoring: Scoring) -> None:
        self.scoring, self.words = scoring, TOKENIZERS[scoring.tokenizer]

    def load(self) -> None:  # noqa: B027
        """Opens its model, in the process that will count."""

    @abstractmethod
    def count(self, *columns: Any) -> Any:
        """One row for each turn: by default a numerator and a denominator for each score."""

    def finish(self, sums: np.ndarray) -> np.ndarray:
        """From (..., counts) to (..., scores). NaN where a score is undefined."""
        return np.asarray(100 * ratios(sums))

    def comparable(self, counts: np.ndarray, others: np.ndarray) -> bool:
        return True

    @classmethod
    def note(cls, scoring: Scoring) -> str | None:
        """What a reader of the scores has to know."""
        return None


def ratios(sums: np.ndarray) -> np.ndarray:
    numerators, denominators = sums[..., 0::2], sums[..., 1::2]
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))


def per_turn(values: Any) -> np.ndarray:
    """The counts of scores that are plain means, from one value or one row of values for each turn."""
    table = np.array(values, float).reshape(len(values), -1)
    return np.stack([table, np.ones_like(table)], 2).reshape(len(table), -1)
