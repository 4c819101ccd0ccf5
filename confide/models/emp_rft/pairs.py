"""Keyword pairs: a speaker's word (the head) and a word that listeners answer it with (the tail)."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from pydantic import Field

from confide.config import Config
from confide.models.emp_rft.annotation import Annotation
from confide.models.emp_rft.content_words import Word

# For each head and tail, the share of the head's turns that were answered with the tail.
Pairs = dict[str, dict[str, float]]


class PairSettings(Config):
    min_pmi: float = 1.0
    min_count: int = Field(5, ge=1)  # PMI favours pairs that occur once
    tails: int = Field(10, ge=1)  # for each head; the commonest are kept


def count_pairs(turns: Iterable[tuple[Annotation, Annotation]], settings: PairSettings) -> Pairs:
    pairs: Counter[tuple[str, str]] = Counter()
    said: Counter[str] = Counter()
    for speaker, listener in turns:
        if not speaker.listener:
            said.update(word.text for word in speaker.words)
            pairs.update((head.text, tail.text) for head, tail in product(speaker.words, listener.words))
    as_head: Counter[str] = Counter()
    as_tail: Counter[str] = Counter()
    for (head, tail), count in pairs.items():
        as_head[head] += count
        as_tail[tail] += count
    kept: Pairs = {}
    total = pairs.total()
    for (head, tail), count in pairs.most_common():
        if count < settings.min_count:
            break
        related = math.log(count * total / (as_head[head] * as_tail[tail])) >= settings.min_pmi
        if related and len(tails := kept.setdefault(head, {})) < settings.tails:
            tails[tail] = round(count / (said[head] + 1), 5)
    return kept


def tails_of(pairs: Pairs, utterance: Annotation) -> dict[str, float]:
    """What a listener might answer with, each by its highest share under any head."""
    tails: dict[str, float] = {}
    for head in () if utterance.listener else utterance.words:
        for tail, share in pairs.get(head.text, {}).items():
            tails[tail] = max(share, tails.get(tail, 0.0))
    return dict(sorted(tails.items()))


def keywords(pairs: Pairs, turns: Sequence[Annotation]) -> list[list[Word]]:
    """A speaker's keywords are the cause words; a listener's are the candidates that pair with the turn before."""
    allowed = [{}, *(tails_of(pairs, each) for each in turns[:-1])]
    return [
        [word for word in turn.words if not turn.listener or word.text in tails]
        for turn, tails in zip(turns, allowed, strict=True)
    ]
