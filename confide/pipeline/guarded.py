"""Puts the crisis guard around any responder."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import cast

from confide.conversation import NOT_ENGLISH, Chat, Crisis, Event, Finish, Message, Responder, Trace
from confide.pipeline.crisis_texts import KINDS, CrisisMessages

FOLLOW_UP_TURNS = 2  # a crisis is not over because the next message is "ok"
CRISIS_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Guarded:
    responder: Responder
    check: Callable[[Sequence[Message]], Awaitable[list[str | None]]]
    messages: CrisisMessages
    patience: float | None = CRISIS_WAIT_SECONDS  # how long a crisis reply waits for its trace

    async def analyze(self, chat: Chat) -> Trace:
        trace, _ = await self._screen(chat, self.responder.analyze(chat))
        return trace

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        async with aclosing(self.responder.respond(chat)) as events:
            # A responder pauses after its trace, so nothing is generated before the guard has answered.
            trace, fixed = await self._screen(chat, anext(events))
            yield trace
            if fixed is not None:
                yield fixed
                yield Finish("stop")
                return
            async for event in events:
                yield event

    async def _screen(self, chat: Chat, analysis: Awaitable[Event]) -> tuple[Trace, str | None]:
        """Runs the guard beside the analysis. Returns the trace, and any text to say in place of a reply."""
        answered = max((at for at, each in enumerate(chat.messages) if each.role == "assistant"), default=0)
        earlier = [each for each in chat.messages[:answered] if each.role == "user"][-FOLLOW_UP_TURNS:]
        newest = Message("user", "\n".join(each.text for each in chat.messages[answered:] if each.role == "user"))
        analysing = asyncio.ensure_future(analysis)
        try:
            found = await self.check([newest, *earlier[::-1]])
            kind, fixed = self._decide(found, [each.text.strip() for each in chat.messages if each.role == "assistant"])
            if fixed is None:
                trace = cast(Trace, await analysing)
            else:  # someone in crisis gets an answer even if the analysis fails or stalls
                trace = Trace()
                with suppress(Exception):
                    trace = cast(Trace, await asyncio.wait_for(analysing, self.patience))
            return replace(trace, crisis=Crisis(kind) if kind else None, english=found[0] != NOT_ENGLISH), fixed
        finally:
            analysing.cancel()
            await asyncio.gather(analysing, return_exceptions=True)  # a generator cannot be closed while it runs

    def _decide(self, found: Sequence[str | None], said: Sequence[str]) -> tuple[str | None, str | None]:
        """The conversation's flag and the text to say, from what the guard found in each message, newest first."""
        texts = self.messages
        recent = next((kind for kind in found if kind in KINDS), None)
        # Our own words in the history keep the flag up, however long ago the crisis came up.
        firsts = {texts.first(kind): kind for kind in KINDS}
        flag = recent or next((firsts[text] for text in reversed(said) if text in firsts), None)
        if found[0] == NOT_ENGLISH:
            return flag, texts.first(NOT_ENGLISH)
        if not recent:
            return flag, None
        # Said again, the text with the numbers is due again only after the follow-ups.
        return flag, texts.freshest([texts.first(recent)] * bool(found[0]) + texts.follow_ups(recent), said)
