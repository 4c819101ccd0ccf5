"""The words of an utterance that can be keywords, and the subword pieces that they cover."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

_TELLING = {"alone", "bill", "cry", "fire", "interest", "move", "serious", "sincere"}
_CHATTY = "did does doing dont didnt cant im ive just really oh yeah yes like thats got going lot"
STOP_WORDS = (ENGLISH_STOP_WORDS - _TELLING) | set(_CHATTY.split())
_WORD = re.compile(r"\b([^\W\d_]{2,})\b(?!['’]t\b)")
_APOSTROPHES = ("'", "’")


class Word(NamedTuple):
    text: str  # in lower case
    start: int
    end: int
    score: float = 0.0


def content_words(text: str) -> list[Word]:
    """Each once, where it first occurs."""
    words: dict[str, Word] = {}
    for match in _WORD.finditer(text):
        word, start = match.group().lower(), match.start()
        ends_contraction = word in ("ll", "ve", "re") and text.endswith(_APOSTROPHES, 0, start)
        if word not in STOP_WORDS and not ends_contraction:
            words.setdefault(word, Word(word, start, match.end()))
    return list(words.values())


def covered_pieces(words: Sequence[Word], offsets: Sequence[tuple[int, int]]) -> np.ndarray:
    """(words, pieces): 1 where the piece is part of the word."""
    spans, pieces = np.array([each[1:3] for each in words]).reshape(-1, 2), np.array(offsets).reshape(-1, 2)
    return ((pieces[:, 0] < spans[:, 1:]) & (pieces[:, 1] > spans[:, :1])).astype(np.float32)
