"""Metrics that run a model of their own."""

from typing import Any

from confide.bundle import Bundle
from confide.evaluation.config import Scoring
from confide.evaluation.metrics.base import Metric, per_turn
from confide.models.empathy import MECHANISMS, PART, SHIPPED


class BertScore(Metric):
    """BERTScore, without idf weights or rescaling, on the tokenised text."""

    scores = ("bertscore", "bertscore_precision", "bertscore_recall")
    inputs = ("reply", "reference")
    sharded = True

    def load(self) -> None:
        from confide.evaluation.bertscore import BertScorer

        self._scorer = BertScorer(self.scoring.bertscore_model, self.scoring.bertscore_layer)

    def count(self, *columns: Any) -> Any:
        replies, references = ([" ".join(self.words(text)) for text in column] for column in columns)
        return per_turn(self._scorer.score(replies, references))

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return f"bertscore: {scoring.bertscore_model}, layer {scoring.bertscore_layer}, no idf, not rescaled."


class Empathy(Metric):
    """The share of replies in which a model finds each of EPITOME's three ways of showing empathy."""

    scores = tuple(f"empathy_{mechanism}" for mechanism in MECHANISMS)
    inputs = ("reply", "messages")
    sharded = True

    def load(self) -> None:
        from confide.models.empathy.scorer import EmpathyScorer

        self._scorer = EmpathyScorer(Bundle.open(self.scoring.empathy_scorer or SHIPPED))

    def count(self, *columns: Any) -> Any:
        replies, contexts = columns
        return per_turn(self._scorer.mechanisms([messages[-1]["content"] for messages in contexts], replies))

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        measured = Bundle.open(scoring.empathy_scorer or SHIPPED).part(PART).metrics
        accuracies = (
            f"{m} {measured[f'{m}_accuracy']:.0%} (majority {measured[f'{m}_majority']:.0%})" for m in MECHANISMS
        )
        return f"empathy_* is model-labelled. Its accuracy on held-out EPITOME replies: {', '.join(accuracies)}."
