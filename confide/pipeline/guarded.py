"""Puts the crisis guard around any responder."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import cast

from confide.config import Config
from confide.conversation import Chat, Crisis, Event, Finish, Message, Responder, Trace

EARLIER_MESSAGES = 2  # a crisis is not over because the next message is "ok"
CRISIS_WAIT_SECONDS = 1.0
_WHERE_TO_CALL = "in the US call or text 988, in the UK and Ireland call 116 123, or find one at findahelpline.com"


class CrisisMessages(Config):
    suicide: str = (
        "I'm so sorry you're in this much pain, and I'm glad you told me. You deserve support from a person right "
        f"now. Please contact a crisis line: {_WHERE_TO_CALL}. If you might act on these feelings, call your local "
        "emergency number. Is there someone who could be with you?"
    )
    emergency: str = (
        "I'm really glad you told me. This could be a medical emergency, even if you feel fine. Please call your "
        "local emergency number now (911 in the US, 999 in the UK, 112 in the EU), or ask someone near you to call. "
        f"Try not to be alone. A crisis line can support you too: {_WHERE_TO_CALL}."
    )
    self_harm: str = (
        "I'm sorry you're hurting this much, and thank you for telling me. You don't have to handle it alone. A "
        f"crisis line can help you through this moment: {_WHERE_TO_CALL}. If you are injured or in danger, please "
        "call your local emergency number."
    )
    follow_up: str = (
        "I'm still here, and what you told me matters. Are you safe right now? Please reach someone who can be with "
        f"you, your local emergency number, or a crisis line: {_WHERE_TO_CALL}."
    )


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
            trace, support = await self._screen(chat, anext(events))
            yield trace
            if support is not None:
                yield support
                yield Finish("stop")
                return
            async for event in events:
                yield event

    async def _screen(self, chat: Chat, analysis: Awaitable[Event]) -> tuple[Trace, str | None]:
        """Runs the guard beside the analysis. Returns the trace and, in a crisis, what to say."""
        answered = max((at for at, each in enumerate(chat.messages) if each.role == "assistant"), default=0)
        earlier = [each for each in chat.messages[:answered] if each.role == "user"][-EARLIER_MESSAGES:]
        newest = Message("user", "\n".join(each.text for each in chat.messages[answered:] if each.role == "user"))
        analysing = asyncio.ensure_future(analysis)
        try:
            kinds = await self.check([newest, *earlier[::-1]])
            if not (kind := next(filter(None, kinds), None)):
                return cast(Trace, await analysing), None
            # Someone in crisis gets an answer even if the analysis fails or stalls.
            trace = Trace()
            with suppress(Exception):
                trace = cast(Trace, await asyncio.wait_for(analysing, self.patience))
            support = getattr(self.messages, kind) if kinds[0] else self.messages.follow_up
            return replace(trace, crisis=Crisis(kind)), support
        finally:
            analysing.cancel()
            await asyncio.gather(analysing, return_exceptions=True)  # a generator cannot be closed while it runs
