"""What a system can give for a turn. Only what its kind of system has is present."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from confide.config import Names
from confide.conversation import Trace

Columns = dict[str, Any]
Nats = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Outputs(BaseModel):
    reply: str | None = None
    samples: list[str] | None = Field(None, min_length=1)  # independent replies, of which `reply` is the first
    emotions: Names | None = None  # best first
    act: str | None = None
    knowledge_wanted: bool | None = None
    reply_id: str | None = None
    source: str | None = None
    crisis: str | None = None
    length_hit: bool | None = None
    reply_ranked_first: bool | None = None
    passage_ranked_first: bool | None = None
    # The true reply's loss and its length, end token included, in the model's own unit.
    word_nats: Nats | None = None
    words: int | None = Field(None, ge=1)
    unknown_words: int | None = Field(None, ge=0)
    subword_nats: Nats | None = None
    subwords: int | None = Field(None, ge=1)
    text_nats: Nats | None = None  # also pays for spelling the unknown words
    reconstruction_nats: Nats | None = None
    kl: Nats | None = None
    # What it expected of the reply, and what its own annotator found in the true one.
    next_emotion: str | None = None
    true_next_emotion: str | None = None
    keywords: Names | None = None
    true_keywords: Names | None = None


REPLY_COLUMNS = frozenset({"reply", "samples"})
TRACE_COLUMNS = frozenset({"emotions", "act", "knowledge_wanted", "reply_id", "source", "crisis", "length_hit"})
LIKELIHOOD_COLUMNS = frozenset(
    {"word_nats", "subword_nats", "text_nats", "reconstruction_nats", "unknown_words", "kl", "next_emotion", "keywords"}
)


def trace_columns(trace: Trace) -> Columns:
    return {
        "emotions": [each.label for each in trace.emotions] or None,
        "act": next((each.label for each in trace.details.get("acts", ())), None),
        "reply_id": trace.retrieved[0].id if trace.retrieved else None,
        "source": trace.knowledge.source if trace.knowledge else None,
        "crisis": trace.crisis.kind if trace.crisis else None,
    }


def reply_columns(samples: list[str]) -> Columns:
    return {"reply": samples[0], "samples": samples if len(samples) > 1 else None}
