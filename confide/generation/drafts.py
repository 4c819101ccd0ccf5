"""Guesses a reply's next tokens, which the model then checks in one step (Leviathan et al., 2023).

A listener restates the user's words and the passage's, between phrases that are much the same each time.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from confide.generation.rules import ngrams

PHRASES = "phrases.json"
SIZES = (3, 2, 1)  # of the ending that a guess goes by, most telling first
LEAST_USES = 3
LEAST_SHARE = 0.3


def write_phrases(replies: Iterable[Sequence[int]], folder: Path) -> None:
    following: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for reply in replies:
        for size in SIZES:
            for *ending, token in ngrams(reply, size + 1):
                following[tuple(ending)][token] += 1
    phrases = [
        [*ending, token]
        for ending, counts in following.items()
        for token, uses in counts.most_common(1)
        if uses >= max(LEAST_USES, LEAST_SHARE * counts.total())
    ]
    (folder / PHRASES).write_text(json.dumps(phrases))


class Drafter:
    def __init__(self, folder: Path) -> None:
        phrases: list[list[int]] = json.loads((folder / PHRASES).read_bytes())
        self._phrases = {tuple(ending): token for *ending, token in phrases}

    def draft(self, prompt: Sequence[int], reply: Sequence[int], most: int) -> list[int]:
        said = list(reply)
        while len(said) < len(reply) + most and (token := self._guess(prompt, said)) is not None:
            said.append(token)
        return said[len(reply) :]

    def _guess(self, prompt: Sequence[int], said: Sequence[int]) -> int | None:
        for size in SIZES:
            if (ending := tuple(said[-size:])) in self._phrases:
                return self._phrases[ending]
            for at in reversed(range(size, len(prompt))):
                if prompt[at - 1] == ending[-1] and tuple(prompt[at - size : at]) == ending:
                    return prompt[at]
        return None
