"""Picks one token, greedily or by top-k or nucleus sampling."""

import numpy as np

from confide.conversation import Sampling


def choose(logits: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> int:
    if sampling.greedy:
        return int(logits.argmax())
    odds = np.exp((logits - logits.max()) / sampling.temperature)
    if sampling.top_k and sampling.top_k < len(odds):
        odds[logits < np.partition(logits, -sampling.top_k)[-sampling.top_k]] = 0
    if sampling.top_p < 1:
        descending = np.sort(odds)[::-1]
        mass = descending.cumsum(dtype=np.float64)
        odds[odds < descending[np.searchsorted(mass, sampling.top_p * mass[-1])]] = 0
    mass = odds.cumsum(dtype=np.float64)
    return int(np.searchsorted(mass, rng.random() * mass[-1], side="right"))
