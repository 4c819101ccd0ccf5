"""Finds the passage that answers a question: BM25 proposes, and the poly-encoder ranks."""

import json

import bm25s
import numpy as np
import Stemmer

from confide.bundle import Bundle
from confide.conversation import Passage
from confide.corpora.files import read_json_lines
from confide.retrieval.vectors import candidate_vectors
from confide.understanding.poly import poly_scores

SHORTLIST = 20


class KnowledgeSearch:
    def __init__(self, bundle: Bundle) -> None:
        records = read_json_lines(bundle.file("knowledge", "passages.jsonl"))
        self._passages = [Passage(record["text"], record["title"]) for record in records]
        self._vectors = candidate_vectors(bundle, "knowledge", [passage.text for passage in self._passages])
        self._threshold = json.loads(bundle.file("heads", "ranker.json").read_bytes())["knowledge_threshold"]
        self._stemmer = Stemmer.Stemmer("english")
        self._index = bm25s.BM25()
        self._index.index(self._terms([f"{each.source} {each.text}" for each in self._passages]), show_progress=False)

    async def search(self, question: str, codes: np.ndarray) -> Passage | None:
        (terms,) = self._terms([question])
        matches = self._index.get_scores_from_ids(self._index.get_tokens_ids(terms))
        matching = np.flatnonzero(matches)
        if not len(matching):
            return None
        shortlist = matching[np.argsort(-matches[matching])[:SHORTLIST]]
        scores = poly_scores(codes, self._vectors[shortlist])
        return self._passages[int(shortlist[scores.argmax()])] if scores.max() >= self._threshold else None

    def _terms(self, texts: list[str]) -> list[list[str]]:
        terms: list[list[str]] = bm25s.tokenize(
            texts, stopwords="en_plus", stemmer=self._stemmer, return_ids=False, show_progress=False
        )
        return terms
