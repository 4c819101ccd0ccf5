"""Precision and recall of several samples against several references (Zhao et al., 2017), and dialog acts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from confide.conversation import Message
from confide.evaluation.config import Scoring
from confide.evaluation.metrics.base import Metric, per_turn
from confide.evaluation.metrics.overlap import ORDERS, bleu_counts, cumulative_bleu
from confide.word_vectors import WordVectors


def _both(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{side}" for name in names for side in ("precision", "recall"))


def precision_and_recall(similarities: np.ndarray) -> np.ndarray:
    """From (samples, references, measures): each sample's best match, and each reference's."""
    return np.stack([similarities.max(1).mean(0), similarities.max(0).mean(0)], 1).flatten()


class SampleBleu(Metric):
    """Sentence BLEU-1 to 4 as the similarity. Above unigrams, 1 is added to matches and totals (Lin and Och)."""

    scores = _both(*(f"bleu{order}" for order in range(1, ORDERS + 1)))
    inputs = ("samples", "references")

    def count(self, *columns: Any) -> Any:
        smoothing = [0, 1, 1, 1] * 2 + [0, 0]
        tables = (
            np.array([[bleu_counts(self.words(one), self.words(other)) for other in references] for one in samples])
            for samples, references in zip(*columns, strict=True)
        )
        return per_turn([precision_and_recall(cumulative_bleu(table + smoothing) / 100) for table in tables])


class BagOfVectors(Metric):
    """The cosine between two texts' mean word vectors (A-bow), and between their extrema (E-bow)."""

    scores = _both("abow", "ebow")
    inputs = ("samples", "references")
    sharded = True

    def load(self) -> None:
        self._source = WordVectors(self.scoring.vectors)

    def count(self, *columns: Any) -> Any:
        words = list({word: None for column in columns for texts in column for t in texts for word in self.words(t)})
        vectors = dict(zip(words, self._source.lookup(words), strict=True))

        blank = np.zeros_like(vectors[words[0]])

        def summaries(texts: Iterable[str]) -> np.ndarray:
            tables = (np.stack([vectors[word] for word in self.words(text)] or [blank]) for text in texts)
            pairs = np.array([[t.mean(0), np.where(t.max(0) >= -t.min(0), t.max(0), t.min(0))] for t in tables])
            return np.asarray(pairs / np.maximum(np.linalg.norm(pairs, axis=2, keepdims=True), 1e-12))

        cosines = (np.einsum("smd,rmd->srm", *map(summaries, pair)) for pair in zip(*columns, strict=True))
        return per_turn(list(map(precision_and_recall, cosines)))

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return f"abow_* and ebow_* use the word vectors of {scoring.vectors}."


class _Tagged(Metric):
    sharded = True

    def load(self) -> None:
        from confide.understanding.act_tagger import ActTagger

        self._tagger = ActTagger(self.scoring.tagger)

    def acts(self, messages: Sequence[dict[str, Any]], replies: Sequence[str]) -> list[str]:
        context = [Message(each["role"], each["content"]) for each in messages if each["role"] != "system"]
        return self._tagger.tag([(context, Message("assistant", reply)) for reply in replies])

    @classmethod
    def note(cls, scoring: Scoring) -> str:
        return f"The replies' acts are model-labelled, by a tagger trained on {scoring.tagger}."


class ActMatch(_Tagged):
    """Having the same dialog act as the similarity. A reference without an act is tagged too."""

    scores = _both("act")
    inputs = ("samples", "references", "reference_acts", "messages")

    def count(self, *columns: Any) -> Any:
        rows = []
        for samples, references, known, messages in zip(*columns, strict=True):
            true = [*known, *self.acts(messages, references[len(known) :])]
            rows.append(precision_and_recall(np.equal.outer(self.acts(messages, samples), true)[..., None]))
        return per_turn(rows)


class ActAgreement(_Tagged):
    """Replies whose tagged act is the one that the model reported, or was forced to."""

    scores = ("act_agreement",)
    inputs = ("reply", "act", "messages")

    def count(self, *columns: Any) -> Any:
        return per_turn([self.acts(messages, [reply]) == [act] for reply, act, messages in zip(*columns, strict=True)])
