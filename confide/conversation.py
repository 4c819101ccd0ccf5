"""The values that everything shares: conversations, requests, traces and replies."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Protocol

Role = Literal["user", "assistant"]
Split = Literal["train", "valid", "test"]
FinishReason = Literal["stop", "length"]
NOT_ENGLISH = "not_english"  # what the guard finds in place of a kind of crisis


class ConfideError(Exception):
    """A problem that the user can fix. Its message names the cause and quotes no conversation."""


class StageDown(ConfideError):
    """A stage that runs elsewhere failed, or did not answer in time."""


@dataclass(frozen=True, slots=True)
class Alternative:
    """Another true reply to the same context."""

    text: str
    act: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str
    # Corpora only: the sentence behind a reply, or "" where one was wanted and none was found.
    knowledge: str | None = None
    act: str | None = None
    alternatives: tuple[Alternative, ...] = ()


@dataclass(frozen=True, slots=True)
class Conversation:
    """A conversation of a corpus. The listener is the assistant, and the persona is the listener's."""

    id: str
    messages: tuple[Message, ...]
    persona: str = ""
    emotion: str | None = None
    topic: str | None = None
    situation: str | None = None
    first_scored: int = 1  # the listener's turns before this position are context only

    def exchanges(self) -> Iterator["Exchange"]:
        for position, message in enumerate(self.messages):
            if position >= max(1, self.first_scored) and message.role == "assistant":
                yield Exchange(self, self.messages[:position], message)


@dataclass(frozen=True, slots=True)
class Exchange:
    """One listener turn and what came before it."""

    conversation: Conversation
    context: tuple[Message, ...]
    reply: Message

    def chat(self) -> "Chat":
        """All that a model may see when it is tested."""
        return Chat(self.context, self.conversation.persona)


@dataclass(frozen=True, slots=True)
class Sampling:
    max_tokens: int = 96
    min_tokens: int | None = None  # None takes the predicted minimum
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    stop: tuple[str, ...] = ()
    choice: int = 0  # which of a request's n replies this is
    top_k: int | None = None
    best_of: int = 1  # samples, of which the likeliest is the reply

    @property
    def greedy(self) -> bool:
        return self.temperature < 1e-5

    def for_choice(self, choice: int) -> "Sampling":
        """The seeds of a request's choices are consecutive."""
        return replace(self, choice=choice, seed=((self.seed or 0) - self.choice + choice) % 2**63)

    def at_most(self, tokens: int) -> "Sampling":
        return replace(self, max_tokens=min(self.max_tokens, tokens))


@dataclass(frozen=True, slots=True)
class Chat:
    """A request for the listener's next turn."""

    messages: tuple[Message, ...]
    persona: str = ""
    sampling: Sampling = Sampling()
    controls: Mapping[str, str] = field(default_factory=dict)  # what the model is to force, such as a listener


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
    details: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)  # a research model's own findings
    english: bool = True
    missing: tuple[str, ...] = ()  # the stages that were down

    def as_json(self) -> dict[str, Any]:
        usual = {"details": {}, "english": True, "missing": ()}
        return {name: value for name, value in asdict(self).items() if name not in usual or value != usual[name]}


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
