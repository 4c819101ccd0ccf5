"""Turns contexts and candidates into the encoder's input arrays, for training and serving alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from confide.conversation import Message
from confide.hub import load_tokenizer

MAX_TURNS = 4
MAX_CONTEXT_TOKENS = 112
MAX_CANDIDATE_TOKENS = 64
MAX_CHARACTERS = 2000  # more than fits; spares tokenising all of a huge message
SIZE_FEATURES = 3


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: list[int]
    newest: int  # how many of the first ids belong to the newest message
    sizes: tuple[float, float, float] = (0.0, 0.0, 0.0)


class InputBuilder:
    def __init__(self, model_folder: Path) -> None:
        self._tokenizer = load_tokenizer(model_folder)
        self._start, self._separator = self._tokenizer.encode("").ids

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def context(self, messages: Sequence[Message]) -> Tokens:
        """The newest message comes first, so that a position tells how recent a word is."""
        turns = [self.ids(message.text[-MAX_CHARACTERS:]) for message in reversed(messages[-MAX_TURNS:])]
        ids = [self._start]
        for turn in turns:
            if (room := MAX_CONTEXT_TOKENS - len(ids) - 1) > 0:
                ids += [*turn[-room:], self._separator]
        # A mean over tokens forgets how many there were, and that is what predicts a reply's length.
        newest, previous = len(turns[0]), len(turns[1]) if len(turns) > 1 else None
        sizes = (_size(newest), 0.0 if previous is None else _size(previous), float(previous is None))
        return Tokens(ids, min(newest + 2, len(ids)), sizes)

    def candidate(self, text: str) -> Tokens:
        ids = [self._start, *self.ids(text[:MAX_CHARACTERS])[: MAX_CANDIDATE_TOKENS - 2], self._separator]
        return Tokens(ids, len(ids))


def _size(token_count: int) -> float:
    return float(np.log((min(token_count, 60) + 1) / 16))


def padded_chunks(inputs: Sequence[Tokens], size: int) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
    """Chunks of similar length, which waste little on padding, each with its positions in `inputs`."""
    order = sorted(range(len(inputs)), key=lambda position: len(inputs[position].ids))
    for start in range(0, len(order), size):
        positions = order[start : start + size]
        chunk = [inputs[position] for position in positions]
        columns = np.arange(len(chunk[-1].ids))
        present = columns < np.array([[len(tokens.ids)] for tokens in chunk])
        ids = np.zeros(present.shape, np.int64)
        ids[present] = np.concatenate([tokens.ids for tokens in chunk])
        yield (
            positions,
            {
                "ids": ids,
                "present": present.astype(np.float32),
                "newest": (columns < np.array([[tokens.newest] for tokens in chunk])).astype(np.float32),
                "sizes": np.array([tokens.sizes for tokens in chunk], np.float32),
            },
        )
