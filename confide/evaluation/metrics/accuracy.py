"""How often a system's findings are right."""

from typing import Any

from confide.evaluation.metrics.base import Metric, per_turn


class EmotionAccuracy(Metric):
    """Turns whose conversation's emotion is among the best 1, 3 or 5 that were predicted from the context."""

    scores = ("emotion_top1", "emotion_top3", "emotion_top5")
    inputs = ("emotions", "emotion")

    def count(self, *columns: Any) -> Any:
        return [
            [number for k in (1, 3, 5) for number in (len(best) >= k and true in best[:k], len(best) >= k)]
            for best, true in zip(*columns, strict=True)
        ]


class GateAccuracy(Metric):
    """Turns where knowledge was wanted if, and only if, the true reply used a passage."""

    scores = ("gate_accuracy",)
    inputs = ("knowledge_wanted", "wants_knowledge")

    def count(self, *columns: Any) -> Any:
        return per_turn([found == true for found, true in zip(*columns, strict=True)])


class _Hits(Metric):
    def count(self, *columns: Any) -> Any:
        return per_turn(columns[0])


class LengthAccuracy(_Hits):
    """Turns whose predicted length bucket is the true reply's."""

    scores = ("length_accuracy",)
    inputs = ("length_hit",)


class PrecisionAt1(_Hits):
    """Turns whose true reply outranks 99 other test replies."""

    scores = ("p_at_1_of_100",)
    inputs = ("reply_ranked_first",)


class KnowledgeRecall(_Hits):
    """Turns whose true passage outranks 99 others, those of its own conversation among them."""

    scores = ("knowledge_r1",)
    inputs = ("passage_ranked_first",)
