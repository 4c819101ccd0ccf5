"""One turn of the graph. Serve hands it deployment handles, and `Listener` hands it the stages themselves."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from confide.conversation import Chat, Event, Finish, Label, Message, Passage, Retrieved, StageDown, Trace
from confide.generation.prompt import MAX_CHARACTERS, MAX_HISTORY_TOKENS
from confide.understanding.encoder import Encoding
from confide.understanding.inputs import MAX_TURNS

T = TypeVar("T")
CONTROLS = {"knowledge": ["always", "never"]}  # a request may overrule the gate
_REFERS_BACK = re.compile(r"\b(it|its|they|them|their|that|those|he|she|his|her)\b[^.!?]*\W{0,3}$", re.IGNORECASE)


@dataclass(frozen=True)
class Analyzer:
    """Everything before the generator."""

    encode: Callable[[Sequence[Message]], Awaitable[Encoding]]
    classify: Callable[[np.ndarray, str], Awaitable[tuple[tuple[Label, ...], tuple[Label, ...]]]]
    min_tokens: Callable[[np.ndarray], Awaitable[int]]
    retrieve: Callable[[np.ndarray], Awaitable[tuple[Retrieved, ...]]]
    wants_knowledge: Callable[[np.ndarray], Awaitable[bool]]
    search: Callable[[str, np.ndarray], Awaitable[Passage | None]]

    async def analyze(self, chat: Chat) -> Trace:
        context = newest_messages(chat.messages, MAX_TURNS)
        encoding = await self.encode(context)
        missing: list[str] = []
        (emotions, topics), min_tokens, retrieved, (wanted, passage) = await asyncio.gather(
            _unless_down(self.classify(encoding.pooled, users_words(context)), ((), ()), "classifier", missing),
            _unless_down(self.min_tokens(encoding.pooled), 1, "length", missing),
            _unless_down(self.retrieve(encoding.codes), (), "retriever", missing),
            self._knowledge(chat, context, encoding, missing),
        )
        if chat.sampling.min_tokens is not None:
            min_tokens = chat.sampling.min_tokens
        min_tokens = min(min_tokens, chat.sampling.max_tokens)
        return Trace(emotions, topics, min_tokens, retrieved, wanted, passage, missing=tuple(sorted(missing)))

    async def _knowledge(
        self, chat: Chat, context: Sequence[Message], encoding: Encoding, missing: list[str]
    ) -> tuple[bool, Passage | None]:
        if forced := chat.controls.get("knowledge"):
            wanted = forced == "always"
        else:
            wanted = await _unless_down(self.wants_knowledge(encoding.pooled), False, "gate", missing)
        if not wanted:
            return False, None
        if len(question := question_context(context)) < len(context):
            encoding = await self.encode(question)
        return True, await _unless_down(self.search(users_words(question), encoding.codes), None, "knowledge", missing)


async def _unless_down(finding: Awaitable[T], otherwise: T, stage: str, missing: list[str]) -> T:
    """A reply can do without this stage."""
    try:
        return await finding
    except StageDown:
        missing.append(stage)
        return otherwise


def question_context(context: Sequence[Message]) -> Sequence[Message]:
    """The story so far would drown out a question that stands by itself."""
    return context if _REFERS_BACK.search(context[-1].text) else context[-1:]


def users_words(messages: Sequence[Message]) -> str:
    """A line for each of the user's messages."""
    return "\n".join(" ".join(message.text.split()) for message in messages if message.role == "user")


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
