"""Unlikelihood training (Welleck et al., 2020; Li et al., 2020): what to penalise in the model's own replies."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from confide.generation.rules import NGRAM, ngrams

COPY_NGRAM = 4
MIN_SIGHTINGS = 3  # one or two uses of a phrase are no habit


def mark(reply: Sequence[int], size: int, is_negative: Callable[[tuple[int, ...]], bool]) -> list[bool]:
    """Marks every token of every n-gram that `is_negative`."""
    marks = [False] * len(reply)
    for start, ngram in enumerate(ngrams(reply, size)):
        if is_negative(ngram):
            marks[start : start + size] = [True] * size
    return marks


def repeated(reply: Sequence[int]) -> list[bool]:
    seen: Counter[tuple[int, ...]] = Counter()

    def seen_before(ngram: tuple[int, ...]) -> bool:
        seen[ngram] += 1
        return seen[ngram] > 1

    return mark(reply, NGRAM, seen_before)


def copied(reply: Sequence[int], turns: Iterable[Sequence[int]], quotable: Sequence[int]) -> list[bool]:
    context = {ngram for turn in turns for ngram in ngrams(turn, COPY_NGRAM)} - set(ngrams(quotable, COPY_NGRAM))
    return mark(reply, COPY_NGRAM, context.__contains__)


class NgramWindow:
    """Counts of the n-grams in the latest replies."""

    def __init__(self, replies: int) -> None:
        self._replies: deque[Sequence[int]] = deque()
        self._capacity = replies
        self.counts: Counter[tuple[int, ...]] = Counter()

    def add(self, reply: Sequence[int]) -> None:
        self._replies.append(reply)
        self.counts.update(ngrams(reply))
        if len(self._replies) > self._capacity:
            self.counts -= Counter(ngrams(self._replies.popleft()))


def overused(reply: Sequence[int], model: NgramWindow, gold: NgramWindow) -> list[bool]:
    """The n-grams that make up a larger share of the model's replies than of the true ones."""
    model_total, gold_total = model.counts.total(), gold.counts.total()

    def is_habit(ngram: tuple[int, ...]) -> bool:
        count = model.counts[ngram]
        return count >= MIN_SIGHTINGS and count * gold_total > gold.counts[ngram] * model_total

    return mark(reply, NGRAM, is_habit)


def unlikelihood_loss(log_probabilities: Tensor, marks: Sequence[bool]) -> Tensor:
    """The mean over all tokens, so that a single marked one cannot swamp a step."""
    penalties = -(1 - log_probabilities.exp()).clamp_min(1e-6).log()
    return (penalties * torch.tensor(marks, device=penalties.device)).mean()
