"""The poly-encoder's score (Humeau et al., 2020), written once for NumPy arrays and torch tensors."""

import math
from typing import Any

SHARPNESS = 10.0  # codes and candidates have length 1, so unscaled attention would be nearly uniform


def poly_scores(codes: Any, candidates: Any) -> Any:
    """Each candidate (n, d) attends over each context's codes (..., m, d). Gives (..., n) scores in [-1, 1]."""
    similarities = codes @ candidates.T
    attention = math.e ** (SHARPNESS * similarities)
    return (attention * similarities).sum(-2) / attention.sum(-2)
