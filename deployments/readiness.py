"""One probe at a time for all who ask: `/readyz` needs no key, and must not be a way to load the generator."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from confide.conversation import Chat, Message, Sampling, Trace

PROBE = Chat((Message("user", "What is the capital of France?"),), sampling=Sampling(max_tokens=1))  # uses every stage
READY_SECONDS = 10
KEPT_SECONDS = 1


class Readiness:
    def __init__(self, probes: Sequence[Callable[[bool], Awaitable[Trace]]]) -> None:
        self._probes, self._started = probes, 0.0
        self._probing: asyncio.Task[list[Trace]] | None = None

    async def traces(self, *, busy: bool) -> list[Trace]:
        if not self._probing or (self._probing.done() and time.monotonic() - self._started > KEPT_SECONDS):
            self._probing, self._started = asyncio.create_task(self._probe(busy)), time.monotonic()
        return await asyncio.shield(self._probing)

    async def _probe(self, busy: bool) -> list[Trace]:
        async with asyncio.timeout(READY_SECONDS):
            return await asyncio.gather(*(probe(busy) for probe in self._probes))
