"""Krippendorff's alpha, which allows any number of raters and items that some of them missed."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from confide.ratings.records import Answer

Distance = Callable[[Answer, Answer], float]


def nominal(first: Answer, second: Answer) -> float:
    return float(first != second)


def interval(first: Answer, second: Answer) -> float:
    return ((first or 0) - (second or 0)) ** 2


def alpha(items: Iterable[Sequence[Answer]], distance: Distance) -> float | None:
    """1 is full agreement and 0 is chance. None if no item has two raters, or if every answer is the same."""
    shared = [answers for answers in items if len(answers) > 1]

    def disagreement(answers: Sequence[Answer]) -> float:
        counts = Counter(answers)
        return sum(counts[a] * counts[b] * distance(a, b) for a in counts for b in counts) / (len(answers) - 1)

    expected = disagreement([answer for answers in shared for answer in answers])
    return 1 - sum(map(disagreement, shared)) / expected if expected else None
