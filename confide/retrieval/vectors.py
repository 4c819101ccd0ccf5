"""The candidate vectors of a bundle's texts, computed once for each encoder and cached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from confide.bundle import Bundle
from confide.storage import cached
from confide.understanding.encoder import Encoder


def candidate_vectors(bundle: Bundle, part: str, texts: Sequence[str]) -> np.ndarray:
    def build(folder: Path) -> None:
        from confide.runtime import default_threads

        encoder = Encoder(bundle, threads=default_threads())
        starts = tqdm(range(0, len(texts), 256), desc=f"Indexing the {part}", unit="batch")
        np.save(folder / "vectors.npy", np.concatenate([encoder.candidates(texts[at : at + 256]) for at in starts]))

    vectors: np.ndarray = np.load(cached(f"{part}-vectors-{bundle.key('encoder', part)}", build) / "vectors.npy")
    return vectors
