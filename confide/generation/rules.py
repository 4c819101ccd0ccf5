"""The decoding rules of every engine: a minimum length, and no repeated or copied 3-gram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
NGRAM = 3


def ngrams(ids: Sequence[T], size: int = NGRAM) -> Iterator[tuple[T, ...]]:
    return zip(*(ids[offset:] for offset in range(size)), strict=False)


@dataclass(frozen=True, slots=True)
class Rules:
    """Holds positions in the prompt and none of its tokens, since vLLM logs these fields when it crashes."""

    stop_id: int
    min_tokens: int = 0
    blocked_starts: Sequence[int] = ()
    control_ids: Sequence[int] = ()
    block_ngrams: bool = True

    def forbidden(self, prompt: Sequence[int], reply: Sequence[int]) -> list[int]:
        """The tokens that may not come next. They are far fewer than any vocabulary, so one is always left."""
        forbidden = [*self.control_ids]
        if len(reply) < self.min_tokens:
            forbidden.append(self.stop_id)
        if self.block_ngrams and len(reply) >= NGRAM - 1:
            first, second = reply[-2:]
            forbidden += [last for one, two, last in ngrams(reply) if one == first and two == second]
            forbidden += [
                prompt[at + 2] for at in self.blocked_starts if prompt[at] == first and prompt[at + 1] == second
            ]
        return forbidden
