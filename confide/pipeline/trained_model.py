"""A research model as a `Responder`. The model itself runs elsewhere, so this needs no torch."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, replace

from confide.conversation import Chat, Event, Reply, Trace
from confide.generation.generator import split_at_stop
from confide.pipeline.turn import newest_messages

MAX_TURNS = 32


@dataclass(frozen=True)
class TrainedModel:
    reply: Callable[[Chat], Awaitable[Reply]]

    async def analyze(self, chat: Chat) -> Trace:
        return (await self._answer(chat)).trace

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        """A search settles on its reply only at the end, so it comes in one piece."""
        reply = await self._answer(chat)
        yield reply.trace
        text, held, stopped = split_at_stop(reply.text, chat.sampling.stop)
        yield text + held
        yield replace(reply.finish, reason="stop") if stopped else reply.finish

    def _answer(self, chat: Chat) -> Awaitable[Reply]:
        return self.reply(replace(chat, messages=newest_messages(chat.messages, MAX_TURNS)))
