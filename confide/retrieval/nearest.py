"""Shortlists the vectors with the largest inner product: exactly among few, and by FAISS's fast scan among many."""

import math
from pathlib import Path

import numpy as np

from confide.conversation import ConfideError
from confide.storage import cached

try:
    import faiss
except ModuleNotFoundError:
    raise ConfideError('FAISS is missing: install Confide with the "cpu" extra, or with "gpu"') from None

SHORTLIST = 100
MOST_SCANNED_WHOLE = 20_000
PROBED_SHARE = 0.2  # of the clusters; a context lies between many clusters of replies
TRAINING_VECTORS = 40  # for each cluster


class NearestVectors:
    def __init__(self, vectors: np.ndarray, name: str, *, on_gpu: bool = False) -> None:
        """`name` stands for exactly these vectors in the cache."""
        if len(vectors) > MOST_SCANNED_WHOLE and not on_gpu:
            folder = cached(f"{name}-clustered-1", lambda folder: _write_clustered(vectors, folder))
            self._index = faiss.read_index(str(folder / "index.faiss"))
            return
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(vectors)
        if on_gpu:
            if not faiss.get_num_gpus():
                raise ConfideError("the retriever was given a GPU, but FAISS sees none; install the gpu extra")
            self._gpu = faiss.StandardGpuResources()
            self._gpu.setTempMemory(64 << 20)  # the default takes more than a gigabyte of a shared card
            self._index = faiss.index_cpu_to_gpu(self._gpu, 0, self._index)

    def shortlist(self, query: np.ndarray) -> np.ndarray:
        found: np.ndarray = self._index.search(query[None], SHORTLIST)[1]
        return found[found >= 0]


def _write_clustered(vectors: np.ndarray, folder: Path) -> None:
    """Each vector is kept in a sixteenth of its size."""
    clusters, width = math.isqrt(len(vectors)), vectors.shape[1]
    index = faiss.index_factory(width, f"IVF{clusters},PQ{width // 2}x4fs", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[np.random.default_rng(0).choice(len(vectors), TRAINING_VECTORS * clusters, replace=False)])
    index.add(vectors)
    faiss.extract_index_ivf(index).nprobe = math.ceil(PROBED_SHARE * clusters)
    faiss.write_index(index, str(folder / "index.faiss"))
