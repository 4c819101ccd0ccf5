"""How often a ranker picks the true candidate."""

import numpy as np

from confide.understanding.poly import poly_scores


def ranked_first(scores: np.ndarray) -> bool:
    """Whether the first candidate, the true one, beats every other. A tie is a miss."""
    return bool((scores[0] > scores[1:] + 1e-6).all())


def precision_at_1_of_100(codes: np.ndarray, candidates: np.ndarray) -> float:
    """Each context's own candidate against 99 of the others, in a fixed draw."""
    rng = np.random.default_rng(0)
    count, hits = len(candidates), 0
    for position in range(count):
        others = (position + 1 + rng.choice(count - 1, min(99, count - 1), replace=False)) % count
        hits += ranked_first(poly_scores(codes[position], candidates[[position, *others]]))
    return hits / count
