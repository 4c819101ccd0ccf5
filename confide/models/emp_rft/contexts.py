"""An annotated context as the model reads it: its turns' tokens and keywords, and the keywords that might come next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from confide.models.emp_rft.annotation import Annotation
from confide.models.emp_rft.content_words import Word, covered_pieces
from confide.models.emp_rft.pairs import Pairs, keywords, tails_of

MAX_TOKENS = 96  # of a turn; the newest are kept


@dataclass(frozen=True)
class Utterance:
    annotation: Annotation
    ids: list[int]  # between BART's start token, which stands for [SEN], and its end token
    keywords: list[Word]
    pieces: np.ndarray  # (keywords, ids): each row averages a keyword's pieces


@dataclass(frozen=True)
class Context:
    turns: list[Utterance]  # the newest first
    tails: dict[str, float]  # the appended nodes
    links: np.ndarray  # (tails, the newest turn's keywords)


def read_context(turns: Sequence[Annotation], pairs: Pairs, tokenizer: Tokenizer, ends: tuple[int, int]) -> Context:
    utterances = []
    for turn, words in zip(turns, keywords(pairs, turns), strict=True):
        encoding = tokenizer.encode(turn.text, add_special_tokens=False)
        covered = covered_pieces(words, [(0, 0), *encoding.offsets[-MAX_TOKENS:], (0, 0)])
        ids = [ends[0], *encoding.ids[-MAX_TOKENS:], ends[1]]
        utterances.append(Utterance(turn, ids, words, covered / covered.sum(1, keepdims=True).clip(1)))
    tails, heads = tails_of(pairs, turns[-1]), utterances[-1].keywords
    links = np.array([[tail in pairs.get(head.text, ()) for head in heads] for tail in tails], bool)
    return Context(utterances[::-1], tails, links.reshape(len(tails), len(heads)))
