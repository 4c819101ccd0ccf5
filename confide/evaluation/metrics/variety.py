"""How varied, how repetitive and how long the replies are."""

from collections import Counter
from typing import Any

import numpy as np

from confide.evaluation.metrics.base import Metric, per_turn, ratios
from confide.generation.rules import ngrams

BIN_EDGES = (0.4, 0.7, 0.9)  # of the references' words, from the commonest down


class Distinct(Metric):
    """Distinct n-grams as a share of all n-grams. It falls as the test set grows."""

    scores = ("dist1", "dist2")
    inputs = ("reply",)
    pooled = True

    def count(self, *columns: Any) -> Any:
        """A resample repeats turns, so counting its n-grams afresh would give an interval far below the score.

        Instead a turn is credited with the n-grams that only it has, and with an equal share of the rest.
        """
        counts = []
        for size in (1, 2):
            turns = [list(ngrams(self.words(reply), size)) for reply in columns[0]]
            holders = Counter(ngram for turn in turns for ngram in set(turn))
            own = np.array([sum(holders[ngram] == 1 for ngram in set(turn)) for turn in turns])
            counts += [own + (len(holders) - own.sum()) / len(turns), np.array(list(map(len, turns)))]
        return np.stack(counts, 1)


class Length(Metric):
    """Words and punctuation marks in a reply."""

    scores = ("reply_length",)
    inputs = ("reply",)

    def count(self, *columns: Any) -> Any:
        return per_turn([len(self.words(reply)) for reply in columns[0]])

    def finish(self, sums: np.ndarray) -> np.ndarray:
        return ratios(sums)


class SelfRepetition(Metric):
    """The share of 3-grams that came earlier in the same reply."""

    scores = ("self_repetition",)
    inputs = ("reply",)

    def count(self, *columns: Any) -> Any:
        turns = (list(ngrams(self.words(reply))) for reply in columns[0])
        return [[len(turn) - len(set(turn)), len(turn)] for turn in turns]


class ContextRepetition(Metric):
    """The share of 3-grams that are in the context."""

    scores = ("context_repetition",)
    inputs = ("reply", "messages")

    def count(self, *columns: Any) -> Any:
        counts = []
        for reply, messages in zip(*columns, strict=True):
            said = {ngram for message in messages for ngram in ngrams(self.words(message["content"]))}
            turn = list(ngrams(self.words(reply)))
            counts.append([sum(ngram in said for ngram in turn), len(turn)])
        return counts


class VocabularyUse(Metric):
    """The replies' words in the bins that hold 40, 30, 20 and 10% of the references'. Others count as rarest."""

    scores = ("vocabulary_frequent", "vocabulary_medium", "vocabulary_rare", "vocabulary_rarest")
    inputs = ("reply", "reference")

    def count(self, *columns: Any) -> Any:
        replies, references = columns
        frequencies = dict(Counter(word for text in references for word in self.words(text)).most_common())
        mass = np.cumsum([0, *frequencies.values()])
        bins = dict(zip(frequencies, np.digitize(mass[:-1] / max(1, mass[-1]), BIN_EDGES).tolist(), strict=True))
        used = (Counter(bins.get(word, len(BIN_EDGES)) for word in self.words(reply)) for reply in replies)
        return [[number for at in range(len(self.scores)) for number in (each[at], each.total())] for each in used]
