"""Checks a request in OpenAI's form and turns it into a `Chat`, for the API and for `Listener`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator

from confide.conversation import Chat, ConfideError, Message, Sampling
from confide.generation.prompt import MAX_REPLY_TOKENS

MAX_MESSAGES = 10_000
MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_STOP_CHARACTERS = 1000
MAX_BEST_OF = 20
RANKED_TEMPERATURE = 0.7  # where a request asks for the best of several and gives none


class BadRequest(ConfideError):
    def __init__(self, field: str | None, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field, self.problem = field, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.field, self.problem)


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, and no tokenizer takes one."""
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise ValueError(f"a message may have {MAX_MESSAGE_CHARACTERS:,} characters")
    return text.encode(errors="replace").decode()


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, AfterValidator(_encodable)]

    @field_validator("content", mode="before", json_schema_input_type=str | list[dict[str, Any]])
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return content
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("only text parts are supported")
        return "\n".join(part["text"] for part in content)


class ChatRequest(BaseModel):
    """Unknown fields are ignored. A feature whose absence would change the answer is refused."""

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    min_tokens: int | None = Field(None, ge=0, le=MAX_REPLY_TOKENS)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1)  # 0 and -1 switch it off, as in vLLM
    best_of: int | None = Field(None, ge=1, le=MAX_BEST_OF)
    seed: int | None = None
    stop: list[Annotated[str, Field(min_length=1, max_length=MAX_STOP_CHARACTERS)]] | None = Field(None, max_length=4)
    controls: dict[str, str] | None = None
    tools: Any = None
    functions: Any = None
    logprobs: Any = None
    audio: Any = None
    response_format: dict[str, Any] | None = None

    @field_validator("stop", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _one_or_many(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    def chat(self) -> Chat:
        for name in ("tools", "functions", "logprobs", "audio"):
            if getattr(self, name):
                raise BadRequest(name, "this feature is not supported")
        if (self.response_format or {}).get("type", "text") != "text":
            raise BadRequest("response_format", "only text is supported")
        persona = "\n".join(each.content for each in self.messages if each.role in ("system", "developer"))
        turns = [Message(each.role, each.content) for each in self.messages if each.role in ("user", "assistant")]
        if not turns or turns[-1].role != "user":
            raise BadRequest("messages", "the conversation must end with a message from the user")
        if not turns[-1].text.strip():
            raise BadRequest("messages", "the content of the last message is empty")
        max_tokens = self.max_completion_tokens or self.max_tokens
        if max_tokens and self.min_tokens and self.min_tokens > max_tokens:
            raise BadRequest("min_tokens", f"must not exceed max_tokens, which is {max_tokens}")
        default, best_of = Sampling(), self.best_of or 1
        temperature = RANKED_TEMPERATURE * (best_of > 1) if self.temperature is None else self.temperature
        sampling = Sampling(
            max_tokens or max(default.max_tokens, self.min_tokens or 0),
            self.min_tokens,
            temperature,
            self.top_p or default.top_p,
            None if self.seed is None else self.seed % 2**63,
            tuple(self.stop or ()),
            top_k=max(0, self.top_k or 0) or None,
            best_of=best_of if temperature else 1,
        )
        return Chat(tuple(turns), persona.strip(), sampling, self.controls or {})


def check_controls(controls: Mapping[str, str], allowed: Mapping[str, Sequence[str]]) -> None:
    for name, value in controls.items():
        if name not in allowed:
            raise BadRequest("controls", f"this model takes {', '.join(allowed) or 'none'}")
        if value not in allowed[name]:
            raise BadRequest(f"controls.{name}", f"choose from {', '.join(allowed[name])}")


def bad_request(error: ValidationError) -> BadRequest:
    """Names the field and leaves out its value, which may be something that the user said."""
    problem = error.errors(include_input=False)[0]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    return BadRequest(field or None, problem["msg"].removeprefix("Value error, "))
