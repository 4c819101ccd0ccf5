"""The values that everything shares: conversations, requests, traces and replies."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

Role = Literal["user", "assistant"]
Split = Literal["train", "valid", "test"]
FinishReason = Literal["stop", "length"]


class ConfideError(Exception):
    """A problem that the user can fix. Its message names the cause and quotes no conversation."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str
    # Corpora only: the sentence behind a reply, or "" where one was wanted and none was found.
    knowledge: str | None = None


@dataclass(frozen=True, slots=True)
class Conversation:
    """A conversation of a corpus. The listener is the assistant, and the persona is the listener's."""

    id: str
    messages: tuple[Message, ...]
    persona: str = ""
    emotion: str | None = None
    topic: str | None = None
    situation: str | None = None

    def exchanges(self) -> Iterator["Exchange"]:
        for position, message in enumerate(self.messages):
            if position > 0 and message.role == "assistant":
                yield Exchange(self, self.messages[:position], message)


@dataclass(frozen=True, slots=True)
class Exchange:
    """One listener turn and what came before it."""

    conversation: Conversation
    context: tuple[Message, ...]
    reply: Message


@dataclass(frozen=True, slots=True)
class Sampling:
    max_tokens: int = 96
    min_tokens: int | None = None  # None takes the predicted minimum
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    stop: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Chat:
    """A request for the listener's next turn."""

    messages: tuple[Message, ...]
    persona: str = ""
    sampling: Sampling = Sampling()


@dataclass(frozen=True, slots=True)
class Label:
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Retrieved:
    id: str
    text: str
    score: float


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    source: str


@dataclass(frozen=True, slots=True)
class Crisis:
    kind: str


@dataclass(frozen=True, slots=True)
class Trace:
    """Why the reply is what it is. Lists are best first."""

    emotions: tuple[Label, ...] = ()
    topics: tuple[Label, ...] = ()
    min_tokens: int = 0
    retrieved: tuple[Retrieved, ...] = ()
    knowledge_wanted: bool = False
    knowledge: Passage | None = None
    crisis: Crisis | None = None


@dataclass(frozen=True, slots=True)
class Finish:
    reason: FinishReason
    prompt_tokens: int = 0
    completion_tokens: int = 0


# A reply arrives as one Trace, then pieces of text, then one Finish.
Event = Trace | str | Finish


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    trace: Trace
    finish: Finish


class Responder(Protocol):
    """Anything that answers a chat."""

    async def analyze(self, chat: Chat) -> Trace: ...

    def respond(self, chat: Chat) -> AsyncGenerator[Event, None]: ...


async def collect(events: AsyncGenerator[Event, None]) -> Reply:
    trace, *pieces, finish = [event async for event in events]
    assert isinstance(trace, Trace) and isinstance(finish, Finish)
    return Reply("".join(map(str, pieces)), trace, finish)
