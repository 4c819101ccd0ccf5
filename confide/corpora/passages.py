"""Cuts the text under one heading into passages of whole sentences."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil

MAX_WORDS = 70  # about the 100 tokens that the generator reads of a passage
Block = list[str]  # sentences that belong together: a paragraph, a list or a table

_END = re.compile(r"""[.!?]["'”’)\]]*$""")
_ABBREVIATION = re.compile(r"\(?(([a-z]\.){2,}|(mr|mrs|ms|dr|st|no|vs|approx|incl|\d{1,2}|(?-i:[A-Z]))\.)", re.I)


def sentences(text: str) -> Block:
    found: list[list[str]] = []
    for before, word in pairwise(["", *text.split()]):
        if not before or (_END.search(before) and not _ABBREVIATION.fullmatch(before) and not word[0].islower()):
            found.append([])
        found[-1].append(word)
    return [" ".join(words) for words in found]


def pack(blocks: Sequence[Block]) -> list[str]:
    """A block stays in one passage if it fits in one, and if possible with the sentence that introduces it."""
    passages: list[list[str]] = []
    for piece in _pieces(blocks):
        if passages and len(passages[-1]) + len(piece) <= MAX_WORDS:
            passages[-1] += piece
        else:
            passages.append(piece)
    return [" ".join(words) for words in passages]


def _pieces(blocks: Sequence[Block]) -> Iterator[list[str]]:
    """The runs of words that are not to be parted."""
    joined: list[Block] = []
    for block in filter(None, blocks):
        lead = joined[-1][-1] if joined else ""
        if lead.endswith(":") and (_fits([lead, *block]) or not _fits(block)):
            block = [f"{joined[-1].pop()} {block[0]}", *block[1:]]
        joined.append(block)
    for block in filter(None, joined):
        for words in map(str.split, [" ".join(block)] if _fits(block) else block):
            # The generator would never see the end of an overlong sentence, so it is cut into equal parts.
            size = ceil(len(words) / ceil(len(words) / MAX_WORDS))
            yield from (words[start : start + size] for start in range(0, len(words), size))


def _fits(block: Block) -> bool:
    return len(" ".join(block).split()) <= MAX_WORDS
