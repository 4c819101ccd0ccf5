"""How well a system foresees the emotion and the keywords of the next reply, and whether it uses them."""

import re
from collections import Counter
from typing import Any

import numpy as np

from confide.evaluation.config import Scoring
from confide.evaluation.metrics.base import Metric, per_turn


class _ModelLabelled(Metric):
    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return "The true next emotions and keywords are model-labelled, by each system's own annotator."


class NextEmotion(_ModelLabelled):
    """Turns whose predicted emotion is the true reply's, and turns whose true reply has the commonest emotion."""

    scores = ("next_emotion_accuracy", "next_emotion_majority")
    inputs = ("next_emotion", "true_next_emotion")
    pooled = True

    def count(self, *columns: Any) -> Any:
        ((commonest, _),) = Counter(columns[1]).most_common(1)
        return per_turn([(found == true, true == commonest) for found, true in zip(*columns, strict=True)])


class Keywords(_ModelLabelled):
    """The predicted keywords against the true reply's, pooled over turns."""

    scores = ("keyword_precision", "keyword_recall", "keyword_f1")
    inputs = ("keywords", "true_keywords")

    def count(self, *columns: Any) -> Any:
        sizes = ((len({*found} & {*true}), len({*found}), len({*true})) for found, true in zip(*columns, strict=True))
        return [[shared, found, shared, true, 2 * shared, found + true] for shared, found, true in sizes]

    def comparable(self, counts: np.ndarray, others: np.ndarray) -> bool:
        """Not if the two systems' annotators found different keywords."""
        return np.array_equal(counts[:, 3], others[:, 3])


class KeywordUse(Metric):
    """Replies that use a predicted keyword, of those that had one."""

    scores = ("keyword_use",)
    inputs = ("reply", "keywords")

    def count(self, *columns: Any) -> Any:
        return [[uses_keyword(reply, keywords), bool(keywords)] for reply, keywords in zip(*columns, strict=True)]


def uses_keyword(reply: str, keywords: list[str]) -> bool:
    return any(re.search(rf"\b{re.escape(word)}\b", reply, re.IGNORECASE) for word in keywords)
