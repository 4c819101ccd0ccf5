"""How likely a model finds the true replies."""

import math
from typing import Any

import numpy as np

from confide.evaluation.config import Scoring
from confide.evaluation.metrics.base import Metric, per_turn, ratios


class _Perplexity(Metric):
    def count(self, *columns: Any) -> Any:
        return np.transpose(columns)

    def finish(self, sums: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(ratios(sums[..., :2])))

    def comparable(self, counts: np.ndarray, others: np.ndarray) -> bool:
        """Only if the two models cut the text into the same tokens, and know the same of them."""
        return np.array_equal(counts[:, 1:], others[:, 1:])

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return "Perplexities rank only models with the same vocabulary; bits_per_byte compares any two."


class WordPerplexity(_Perplexity):
    """exp(nats / words) over all true replies, end token included. For a latent-variable model, an upper bound."""

    scores = ("word_perplexity",)
    inputs = ("word_nats", "words", "unknown_words")


class SubwordPerplexity(_Perplexity):
    """exp(nats / subwords) over all true replies, end token included."""

    scores = ("subword_perplexity",)
    inputs = ("subword_nats", "subwords")


class ReconstructionPerplexity(_Perplexity):
    """Word perplexity given a z and an act that were read off the true reply."""

    scores = ("reconstruction_perplexity",)
    inputs = ("reconstruction_nats", "words", "unknown_words")

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return "reconstruction_perplexity has seen the answer; word_perplexity is the true upper bound."


class Divergence(Metric):
    """The nats by which the recognition network departs from the prior, for each reply."""

    scores = ("kl",)
    inputs = ("kl",)

    def count(self, *columns: Any) -> Any:
        return per_turn(columns[0])

    def finish(self, sums: np.ndarray) -> np.ndarray:
        return ratios(sums)


class UnknownWords(Metric):
    """The share of true words that a word model lacks. Each is one easy token to its perplexity."""

    scores = ("unknown_words",)
    inputs = ("unknown_words", "words")

    def count(self, *columns: Any) -> Any:
        return np.transpose(columns)


class BitsPerByte(Metric):
    """The true replies' loss over their UTF-8 length. A word model pays to spell unknown words, but not for case."""

    scores = ("bits_per_byte",)
    inputs = ("text_nats", "reference")

    def count(self, *columns: Any) -> Any:
        return [[nats / math.log(2), len(text.encode())] for nats, text in zip(*columns, strict=True)]

    def finish(self, sums: np.ndarray) -> np.ndarray:
        return ratios(sums)
