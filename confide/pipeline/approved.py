"""A `Responder` that says nothing but the reply bank's own texts, or the operator's fallback."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, replace

from pydantic import Field

from confide.config import Config
from confide.conversation import Chat, Event, Finish, Trace
from confide.generation.prompt import FITTING_SCORE


class ApprovedSettings(Config):
    fallback: str = Field("I'm sorry, I don't have a good answer to that. Could you put it another way?", pattern=r"\S")
    threshold: float = Field(FITTING_SCORE, ge=-1, le=1)  # the least score that fits


@dataclass(frozen=True)
class ApprovedReplies:
    graph_analysis: Callable[[Chat], Awaitable[Trace]]
    settings: ApprovedSettings

    async def analyze(self, chat: Chat) -> Trace:
        # With the earlier turns, a message that nothing fits would get the answer to the one before it.
        # The reply draws on no passage, so none is looked for.
        trace = await self.graph_analysis(replace(chat, messages=chat.messages[-1:], controls={"knowledge": "never"}))
        return replace(trace, min_tokens=0)

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        """An approved text is never cut short, so `max_tokens` and `stop` do not apply."""
        yield (trace := await self.analyze(chat))
        fitting = (reply.text for reply in trace.retrieved if reply.score >= self.settings.threshold)
        yield next(fitting, self.settings.fallback)
        yield Finish("stop")
