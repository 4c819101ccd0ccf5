"""The keys and values of recent conversations, so that a next turn reads only what is new. Memory only."""

import hashlib
import time
from array import array
from collections.abc import Sequence

import numpy as np

KEPT_SECONDS = 600


class HistoryCache:
    def __init__(self, capacity_bytes: int) -> None:
        self._capacity = capacity_bytes
        self._entries: dict[tuple[int, bytes], tuple[float, np.ndarray]] = {}  # oldest first

    def put(self, history: Sequence[int], states: np.ndarray) -> None:
        self._entries.pop(key := _key(history), None)
        self._entries[key] = time.monotonic(), states
        self.forget_old()

    def take(self, prompt: Sequence[int]) -> np.ndarray | None:
        """The states of the longest history that the prompt starts with. The new turn's will replace them."""
        for length in sorted({length for length, _ in self._entries if length < len(prompt)}, reverse=True):
            if entry := self._entries.pop(_key(prompt[:length]), None):
                return entry[1]
        return None

    def forget_old(self) -> None:
        size = sum(states.nbytes for _, states in self._entries.values())
        for key, (saved, states) in list(self._entries.items()):
            if size > self._capacity or time.monotonic() - saved > KEPT_SECONDS:
                size -= states.nbytes
                del self._entries[key]


def _key(ids: Sequence[int]) -> tuple[int, bytes]:
    return len(ids), hashlib.sha256(array("q", ids)).digest()
