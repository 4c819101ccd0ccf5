"""Finds the passage that answers a question: BM25 proposes, and the poly-encoder and the shared words rank."""

import numpy as np

from confide.bundle import Bundle
from confide.conversation import Passage
from confide.corpora.files import read_json, read_json_lines
from confide.retrieval.vectors import candidate_vectors
from confide.retrieval.word_index import WordIndex
from confide.understanding.poly import poly_scores


class KnowledgeSearch:
    def __init__(self, bundle: Bundle) -> None:
        records = list(read_json_lines(bundle.file("knowledge", "passages.jsonl")))
        self._passages = [Passage(each["text"], _source(each)) for each in records]
        titled = [f"{each['title']}. {each['text']}" for each in records]
        self._vectors, self._words = candidate_vectors(bundle, "knowledge", titled), WordIndex(titled)
        ranker = read_json(bundle.file("heads", "ranker.json"))
        self._threshold, self._coverage_weight = ranker["knowledge_threshold"], ranker.get("coverage_weight", 0.0)

    async def search(self, question: str, codes: np.ndarray) -> Passage | None:
        shortlist, coverage = self._words.shortlist(question)
        if not len(shortlist):
            return None
        scores = poly_scores(codes, self._vectors[shortlist]) + self._coverage_weight * coverage
        return self._passages[int(shortlist[scores.argmax()])] if scores.max() >= self._threshold else None


def _source(record: dict[str, str]) -> str:
    return f"{record['title']} ({record['url']})" if record.get("url") else record["title"]
