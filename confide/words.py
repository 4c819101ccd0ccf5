"""The one word tokeniser, for word-level models and for overlap scores.

It brings raw text and the tokenised text that papers publish ("i am", "ca n't") to the same form.
"""

import re
import unicodedata
from collections.abc import Iterable

_APOSTROPHES = str.maketrans("’‘`“”", "'''\"\"")  # noqa: RUF001
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"''", '"'),
        (r"\bca ?n't\b|\bcannot\b", "can not"),
        (r"\bwo ?n't\b", "will not"),
        (r"\bai ?n't\b", "aint"),
        (r"n't\b", " not"),
        (r"\b(it|that|what|there|here|he|she|who|how|where) ?'s\b", r"\1 is"),
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"'ll\b", " will"),
        (r"'d\b", " would"),
        (r"\b(gon|wan) na\b", r"\1na"),
        (r"\bgot ta\b", "gotta"),
    ]
]
_WORD = re.compile(r"'s\b|\w+(?:-\w+)*|\.{2,}|\S")


def split_words(text: str) -> list[str]:
    """Lower-cased words and punctuation marks, with contractions written out."""
    text = unicodedata.normalize("NFC", text).lower().translate(_APOSTROPHES)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _WORD.findall(text)


def join_words(words: Iterable[str]) -> str:
    """Text for people to read. Splitting it gives the same words."""
    text = re.sub(r"(?<![.]) (\.+)| ([,!?;:%)]|'s\b)", r"\1\2", " ".join(words))
    return re.sub(r"^[a-z]|(?<=[.!?] )[a-z]|\bi\b", lambda start: start.group().upper(), text)
