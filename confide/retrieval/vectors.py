"""The candidate vectors of a bundle's texts, computed once for each encoder and cached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from confide.bundle import Bundle
from confide.bundle.prepared import encoded_key
from confide.storage import cached, digest
from confide.understanding.encoder import Encoder

EXAMPLE_WEIGHT = 2.0  # a message is more like another message than like its answer


def candidate_vectors(
    bundle: Bundle, part: str, texts: Sequence[str], examples: Sequence[str | None] = ()
) -> np.ndarray:
    """`examples` has, for each text, a message that it answers, or None."""

    def build(folder: Path) -> None:
        from confide.runtime import default_threads

        encoder = Encoder(bundle, threads=default_threads())
        given = {at: example for at, example in enumerate(examples) if example}
        everything = [*texts, *given.values()]
        starts = tqdm(range(0, len(everything), 256), desc=f"Indexing the {part}", unit="batch")
        encoded = np.concatenate([encoder.candidates(everything[at : at + 256]) for at in starts])
        blended = encoded[list(given)] + EXAMPLE_WEIGHT * encoded[len(texts) :]
        encoded[list(given)] = blended / np.linalg.norm(blended, axis=1, keepdims=True)
        np.save(folder / "vectors.npy", encoded[: len(texts)])

    folder = cached(f"{part}-vectors-{digest(encoded_key(bundle, part), texts[0])}", build)
    return np.asarray(np.load(folder / "vectors.npy", mmap_mode="r"))  # a search reads only its shortlist's
