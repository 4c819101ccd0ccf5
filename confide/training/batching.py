"""Ways to draw examples."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from confide.conversation import ConfideError, Exchange

T = TypeVar("T")
CONTEXT_BUCKETS, REPLY_BUCKETS = 5, 10


def shuffled_batches(examples: Sequence[T], size: int, rng: random.Random) -> Iterator[list[T]]:
    """Epoch after epoch, each in a new order."""
    if not examples:
        raise ConfideError("one of the training sets is empty; check the corpora under CONFIDE_DATA")
    while True:
        order = rng.sample(examples, len(examples))
        yield from (order[start : start + size] for start in range(0, max(1, len(order) - size + 1), size))


def batches_by_length(exchanges: Sequence[Exchange], size: int, rng: random.Random) -> Iterator[list[Exchange]]:
    """Batches whose contexts and replies are each of similar length, which waste little on padding."""
    for pool in shuffled_batches(exchanges, size * CONTEXT_BUCKETS * REPLY_BUCKETS, rng):
        pool.sort(key=lambda each: sum(len(message.text) for message in each.context))
        batches = [
            batch
            for bucket in chunked(pool, size * REPLY_BUCKETS)
            for batch in chunked(sorted(bucket, key=lambda each: len(each.reply.text)), size)
        ]
        yield from rng.sample(batches, len(batches))


def sample(examples: Sequence[T], count: int, seed: int = 0) -> list[T]:
    return random.Random(seed).sample(examples, min(count, len(examples)))


def chunked(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
