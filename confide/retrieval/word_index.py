"""BM25 over passages, and how much of a question each passage's words cover."""

import re
from collections.abc import Sequence

import bm25s
import numpy as np
import Stemmer

SHORTLIST = 20
# Ways of asking, which no passage needs to have.
_ASKING = (
    "actually also anyway ask btw call called could curious define definition difference exactly explain get hey "
    "know long many mean meaning much often please quick question random really remind roughly say sorry tell term "
    "thing things usually way whats wondering would wait ok okay hi lol u"
)
_STOPWORDS = [*bm25s.stopwords.STOPWORDS_EN_PLUS, *_ASKING.split()]


class WordIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        self._stemmer, self._size = Stemmer.Stemmer("english"), len(texts)
        self._index = bm25s.BM25()
        self._index.index(self._terms(texts), show_progress=False)

    def shortlist(self, said: str) -> tuple[np.ndarray, np.ndarray]:
        """The best matches of all that was said, and the share of its question's terms in each, by rarity."""
        everything, asked = self._terms([said, _question_in(said)])
        matches = self._index.get_scores_from_ids(self._index.get_tokens_ids(everything))
        matching = np.flatnonzero(matches)
        if len(matching) > SHORTLIST:
            matching = matching[np.argpartition(-matches[matching], SHORTLIST)[:SHORTLIST]]
        covered, total = np.zeros(len(matching)), 1e-9
        for term in set(asked or everything):
            holders = self._holders(term)
            rarity = np.log((self._size + 1) / (len(holders) + 0.5))
            covered, total = covered + rarity * np.isin(matching, holders), total + rarity
        return matching, covered / total

    def _holders(self, term: str) -> np.ndarray:
        if (number := self._index.vocab_dict.get(term)) is None:
            return np.zeros(0, int)
        start, end = self._index.scores["indptr"][number : number + 2]
        holders: np.ndarray = self._index.scores["indices"][start:end]
        return holders

    def _terms(self, texts: Sequence[str]) -> list[list[str]]:
        terms: list[list[str]] = bm25s.tokenize(
            list(texts), stopwords=_STOPWORDS, stemmer=self._stemmer, return_ids=False, show_progress=False
        )
        return terms


def _question_in(said: str) -> str:
    """The last sentence with a question mark, or else the last one, of the newest message."""
    sentences = re.split(r"(?<=[.!?])\s+", said.strip().rpartition("\n")[2])
    return next((each for each in reversed(sentences) if each.endswith("?")), sentences[-1])
