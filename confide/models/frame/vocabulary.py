"""A word vocabulary, counted in training data and ordered by frequency."""

from collections import Counter
from collections.abc import Iterable, Sequence

from confide.words import join_words, split_words

# The tokeniser splits angle brackets off, so no one can type these.
MARKERS = ["<pad>", "<unknown>", "<start>", "<end>"]
PAD, UNKNOWN, START, END = range(len(MARKERS))


def count_words(texts: Iterable[str], size: int) -> dict[str, int]:
    """Each word with its count. Unknown words are about as common in new text as words seen once are here."""
    texts = list(texts)
    counts = Counter(word for text in texts for word in split_words(text))
    kept = dict(counts.most_common(size))
    unknown = sum(count for word, count in counts.items() if count == 1 or word not in kept)
    return dict(zip(MARKERS, [0, unknown, 0, len(texts)], strict=True)) | kept


class Vocabulary:
    def __init__(self, counts: dict[str, int]) -> None:
        self.words, self.counts = list(counts), list(counts.values())
        self._ids = {word: position for position, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def ids(self, text: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in split_words(text)]

    def text(self, ids: Sequence[int]) -> str:
        return join_words(self.words[each] for each in ids)
