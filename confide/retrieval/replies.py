"""Finds replies for a context: FAISS shortlists, and the poly-encoder rescores."""

import numpy as np

from confide.bundle import Bundle
from confide.bundle.prepared import encoded_key
from confide.conversation import Retrieved
from confide.corpora.files import read_json_lines
from confide.retrieval.nearest import NearestVectors
from confide.retrieval.vectors import candidate_vectors
from confide.understanding.poly import poly_scores

RETURNED = 3


def read_bank(bundle: Bundle) -> tuple[list[dict[str, str]], np.ndarray]:
    replies = list(read_json_lines(bundle.file("replies", "replies.jsonl")))
    examples = [reply.get("example_message") for reply in replies]
    return replies, candidate_vectors(bundle, "replies", [reply["text"] for reply in replies], examples)


class ReplyIndex:
    def __init__(self, bundle: Bundle, *, on_gpu: bool = False) -> None:
        self._replies, self._vectors = read_bank(bundle)
        self._nearest = NearestVectors(self._vectors, f"replies-{encoded_key(bundle, 'replies')}", on_gpu=on_gpu)

    async def retrieve(self, codes: np.ndarray) -> tuple[Retrieved, ...]:
        shortlist = self._nearest.shortlist(codes.mean(0))
        scores = poly_scores(codes, self._vectors[shortlist])
        best = ((self._replies[shortlist[at]], float(scores[at])) for at in np.argsort(-scores)[:RETURNED])
        return tuple(Retrieved(reply["id"], reply["text"], round(score, 4)) for reply, score in best)
