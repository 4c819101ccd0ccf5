"""Finds replies for a context: FAISS shortlists, and the poly-encoder rescores."""

import numpy as np

from confide.bundle import Bundle
from confide.conversation import ConfideError, Retrieved
from confide.corpora.files import read_json_lines
from confide.retrieval.vectors import candidate_vectors
from confide.understanding.poly import poly_scores

try:
    import faiss
except ModuleNotFoundError:
    raise ConfideError('FAISS is missing: install Confide with the "cpu" extra, or with "gpu"') from None

SHORTLIST = 100
RETURNED = 3


class ReplyIndex:
    def __init__(self, bundle: Bundle, *, on_gpu: bool = False) -> None:
        self._replies = list(read_json_lines(bundle.file("replies", "replies.jsonl")))
        examples = [reply.get("example_message") for reply in self._replies]
        self._vectors = candidate_vectors(bundle, "replies", [reply["text"] for reply in self._replies], examples)
        self._index: faiss.Index = faiss.IndexFlatIP(self._vectors.shape[1])
        self._index.add(self._vectors)
        if on_gpu:
            if not faiss.get_num_gpus():
                raise ConfideError("the retriever was given a GPU, but FAISS sees none; install the gpu extra")
            self._gpu = faiss.StandardGpuResources()
            self._gpu.setTempMemory(64 << 20)  # the default takes more than a gigabyte of a shared card
            self._index = faiss.index_cpu_to_gpu(self._gpu, 0, self._index)

    async def retrieve(self, codes: np.ndarray) -> tuple[Retrieved, ...]:
        _, (shortlist,) = self._index.search(codes.mean(0, keepdims=True), min(SHORTLIST, len(self._replies)))
        scores = poly_scores(codes, self._vectors[shortlist])
        best = ((self._replies[shortlist[at]], float(scores[at])) for at in np.argsort(-scores)[:RETURNED])
        return tuple(Retrieved(reply["id"], reply["text"], round(score, 4)) for reply, score in best)
