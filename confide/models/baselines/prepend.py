"""EmoPrepend-k and TopicPrepend-k: the graph's classifier labels a text, and its best labels go in front."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from confide.bundle import Bundle
from confide.config import Config
from confide.conversation import Label, Message, Trace
from confide.understanding.encoder import Encoder
from confide.understanding.heads import LABELS_SHOWN, Head

CLASSIFIER_PARTS = ["encoder", "heads"]


class Prepend(Config):
    label: Literal["emotion", "topic"] | None = None
    k: int = Field(1, ge=1, le=LABELS_SHOWN)


class Labeller:
    """Its labels are always predicted, in training too."""

    def __init__(self, bundle: Bundle, prepend: Prepend) -> None:
        self._prepend = prepend
        self._encoder, self._head = Encoder(bundle), Head.load(bundle, str(prepend.label))

    def labels(self, contexts: Sequence[Sequence[Message]]) -> list[tuple[Label, ...]]:
        (pooled,) = self._encoder.run([self._encoder.inputs.context(each) for each in contexts], "pooled")
        return [self._head.ranked(row) for row in pooled]

    def prefix(self, labels: Sequence[Label]) -> str:
        return " ".join(each.label for each in labels[: self._prepend.k])

    def trace(self, labels: tuple[Label, ...]) -> Trace:
        return Trace(emotions=labels) if self._prepend.label == "emotion" else Trace(topics=labels)
