"""Words shared with the reference, or with the passage behind it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import LCSseq
from sacrebleu.metrics.bleu import BLEU

from confide.evaluation.metrics.base import Metric, per_turn

ORDERS = 4
# The text is already tokenised. The other settings only spare a warning: just the counts are used.
_COUNTER = BLEU(tokenize="none", force=True, effective_order=True)


def bleu_counts(reply: Sequence[str], reference: Sequence[str]) -> list[int]:
    """Matches and totals of each order, then the two lengths."""
    score = _COUNTER.sentence_score(" ".join(reply), [" ".join(reference)])
    return [*score.counts, *score.totals, score.sys_len, score.ref_len]


def cumulative_bleu(counts: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4 in percent, from summed counts. sacrebleu's own formula takes one set of sums at a time."""
    matches, totals, length, reference_length = np.split(counts, [ORDERS, 2 * ORDERS, 2 * ORDERS + 1], -1)
    precisions = (matches / np.maximum(totals, 1)).cumprod(-1) ** (1 / np.arange(1, ORDERS + 1))
    return np.asarray(100 * precisions * np.exp(np.minimum(0, 1 - reference_length / np.maximum(length, 1e-9))))


class Bleu(Metric):
    """Corpus BLEU-1 to 4 without smoothing, and their mean, the AVG BLEU of EmpatheticDialogues."""

    scores = ("bleu1", "bleu2", "bleu3", "bleu4", "avg_bleu")
    inputs = ("reply", "reference")

    def count(self, *columns: Any) -> Any:
        return [bleu_counts(*map(self.words, pair)) for pair in zip(*columns, strict=True)]

    def finish(self, sums: np.ndarray) -> np.ndarray:
        bleu = cumulative_bleu(sums)
        return np.concatenate([bleu, bleu.mean(-1, keepdims=True)], -1)


class RougeL(Metric):
    """The mean F1 of the longest common subsequence."""

    scores = ("rouge_l",)
    inputs = ("reply", "reference")

    def count(self, *columns: Any) -> Any:
        pairs = (map(self.words, pair) for pair in zip(*columns, strict=True))
        return per_turn([_f1(LCSseq.similarity(one, other), one, other) for one, other in pairs])


class KnowledgeF1(Metric):
    """The mean F1 between a reply's words and the true passage's, without articles or punctuation."""

    scores = ("knowledge_f1",)
    inputs = ("reply", "knowledge")

    def count(self, *columns: Any) -> Any:
        pairs = (map(self._content, pair) for pair in zip(*columns, strict=True))
        return per_turn([_f1((Counter(one) & Counter(other)).total(), one, other) for one, other in pairs])

    def _content(self, text: str) -> list[str]:
        return [word for word in self.words(text) if word[:1].isalnum() and word not in ("a", "an", "the")]


def _f1(shared: int, one: Sequence[str], other: Sequence[str]) -> float:
    return 2 * shared / max(1, len(one) + len(other))
