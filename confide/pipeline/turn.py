"""One turn of the graph. Serve hands it deployment handles, and `Listener` hands it the stages themselves."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

import numpy as np

from confide.conversation import Chat, Event, Finish, Label, Message, Passage, Retrieved, Trace
from confide.generation.prompt import MAX_CHARACTERS, MAX_HISTORY_TOKENS
from confide.understanding.encoder import Encoding
from confide.understanding.inputs import MAX_TURNS

_REFERS_BACK = re.compile(r"\b(it|its|they|them|their|that|those|he|she|his|her)\b[^.!?]*\W{0,3}$", re.IGNORECASE)


@dataclass(frozen=True)
class Analyzer:
    """Everything before the generator."""

    encode: Callable[[Sequence[Message]], Awaitable[Encoding]]
    classify: Callable[[np.ndarray], Awaitable[tuple[tuple[Label, ...], tuple[Label, ...]]]]
    min_tokens: Callable[[np.ndarray], Awaitable[int]]
    retrieve: Callable[[np.ndarray], Awaitable[tuple[Retrieved, ...]]]
    wants_knowledge: Callable[[np.ndarray], Awaitable[bool]]
    search: Callable[[str, np.ndarray], Awaitable[Passage | None]]

    async def analyze(self, chat: Chat) -> Trace:
        context = newest_messages(chat.messages, MAX_TURNS)
        encoding = await self.encode(context)
        (emotions, topics), min_tokens, retrieved, (wanted, passage) = await asyncio.gather(
            self.classify(encoding.pooled),
            self.min_tokens(encoding.pooled),
            self.retrieve(encoding.codes),
            self._knowledge(context, encoding),
        )
        if chat.sampling.min_tokens is not None:
            min_tokens = chat.sampling.min_tokens
        return Trace(emotions, topics, min(min_tokens, chat.sampling.max_tokens), retrieved, wanted, passage)

    async def _knowledge(self, context: Sequence[Message], encoding: Encoding) -> tuple[bool, Passage | None]:
        if not await self.wants_knowledge(encoding.pooled):
            return False, None
        if len(context) > 1 and not _REFERS_BACK.search(context[-1].text):
            # The story so far would drown out a question that stands by itself.
            context = context[-1:]
            encoding = await self.encode(context)
        question = " ".join(message.text for message in context if message.role == "user")
        return True, await self.search(question, encoding.codes)


@dataclass(frozen=True)
class Graph:
    analyzer: Analyzer
    generate: Callable[[Chat, Trace], AsyncGenerator[str | Finish, None]]

    async def analyze(self, chat: Chat) -> Trace:
        return await self.analyzer.analyze(chat)

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        trace = await self.analyze(chat)
        yield trace
        # A turn takes at least four tokens, so older ones could not fit in the prompt.
        recent = replace(chat, messages=newest_messages(chat.messages, MAX_HISTORY_TOKENS // 4))
        async with aclosing(self.generate(recent, trace)) as events:
            async for event in events:
                yield event


def newest_messages(messages: Sequence[Message], count: int) -> tuple[Message, ...]:
    """Only what a stage can read is sent to it."""
    return tuple(replace(message, text=message.text.strip()[-MAX_CHARACTERS:]) for message in messages[-count:])
