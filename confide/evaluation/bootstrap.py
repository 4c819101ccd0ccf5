"""Percentile intervals and paired tests. Whole conversations are resampled, since their turns are not independent."""

import numpy as np

RESAMPLES_AT_ONCE = 50


def resampled_sums(counts: np.ndarray, conversations: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """The sums of `counts` (turns, columns): first as they are, then in each resample.

    The draws depend only on the seed and the conversations, so any two systems get the same ones.
    """
    _, positions = np.unique(conversations, return_inverse=True)
    size = positions.max() + 1
    totals = np.zeros((size, counts.shape[1]))
    np.add.at(totals, positions, counts)
    rng, sums = np.random.default_rng(seed), [totals.sum(0, keepdims=True)]
    for start in range(0, resamples, RESAMPLES_AT_ONCE):
        draws = rng.integers(size, size=(min(RESAMPLES_AT_ONCE, resamples - start), size))
        sums.append(np.array([np.bincount(draw, minlength=size) for draw in draws], float) @ totals)
    return np.concatenate(sums)


def interval(values: np.ndarray) -> dict[str, float]:
    """From a score and then its resamples: the score and its 95% interval."""
    low, high = np.nanpercentile(values, [2.5, 97.5]) if np.isfinite(values[0]) else (np.nan, np.nan)
    return {"value": _rounded(values[0]), "low": _rounded(min(low, values[0])), "high": _rounded(max(high, values[0]))}


def paired_test(values: np.ndarray, baseline: np.ndarray, conversations: int) -> dict[str, float]:
    """The difference, its interval, and the two-sided p-value of its being zero."""
    differences = (values - baseline).round(9)
    resampled = differences[1:][np.isfinite(differences[1:])]
    rarer_side = min((resampled <= 0).sum(), (resampled >= 0).sum())
    # Resampling a handful of conversations cannot show more than a sign test on them could.
    p = max(2 * (rarer_side + 1) / (len(resampled) + 1), 2 * 0.5**conversations)
    return interval(differences) | {"p": _rounded(min(1.0, p))}


def _rounded(number: float) -> float:
    return round(float(number), 6)
