"""The contract between a model and the commands that train, score and serve it."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from confide.bundle import Bundle
from confide.config import Config
from confide.conversation import Chat, Conversation, Exchange, Label, Reply
from confide.corpora import read_corpus
from confide.training.batching import shuffled_batches
from confide.training.loop import Schedule
from confide.understanding.heads import LABELS_SHOWN


class ModelSettings(Config):
    corpus: str = "empathetic-dialogues"  # a built-in corpus, or a file of conversations
    conversations: int | None = Field(None, ge=1)  # how many to train on; by default all
    validation_examples: int = Field(2000, ge=1)
    batch_size: int = Field(32, ge=1)
    schedule: Schedule = Schedule(steps=2000, learning_rate=2e-3, clip=100)


class DialogueModel(nn.Module, ABC):
    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # each is a set of changes to the default settings
    selected_by: ClassVar[str] = "loss"  # the validation figure whose lowest point is kept

    def __init__(self, settings: Any, tables: dict[str, Any], bundle: Bundle) -> None:
        super().__init__()
        self.settings, self.tables, self.bundle = settings, tables, bundle

    @classmethod
    def read(cls, settings: Any, split: Any) -> Sequence[Conversation]:
        return read_corpus(settings.corpus, split)

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        """What the model counts in its training data, such as a vocabulary. It is stored as JSON, as `tables`."""
        return {}

    @abstractmethod
    def build(self) -> None:
        """Makes the layers, from `self.settings` and `self.tables`."""

    def before_training(self) -> None:
        """Loads pretrained weights."""

    def after_training(self) -> None:
        """Builds whatever depends on the final weights, such as an index."""

    def chat_for(self, exchange: Exchange) -> Chat:
        """What the model is given of a corpus's exchange."""
        return exchange.chat()

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """The parameters to train, each group with its multiple of the learning rate."""
        return [([each for each in self.parameters() if each.requires_grad], 1.0)]

    def batches(self, exchanges: Sequence[Exchange], rng: random.Random) -> Iterator[list[Exchange]]:
        return shuffled_batches(exchanges, self.settings.batch_size, rng)

    @abstractmethod
    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        """Their sum is minimised. `progress` runs from 0 to 1."""

    @abstractmethod
    def validate(self, exchanges: Sequence[Exchange]) -> dict[str, float]: ...

    @abstractmethod
    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        """A chat holds no label and no true reply, so neither can reach the answer."""

    def likelihood(self, exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
        """For each true reply, such columns of `confide.evaluation.outputs.Outputs` as the model has."""
        return [{} for _ in exchanges]

    def rank(self, chat: Chat, candidates: Sequence[str]) -> Sequence[float] | None:
        """A score for each candidate reply, if the model retrieves."""
        return None

    def controls(self) -> dict[str, list[str]]:
        """What a request may force, and to which values."""
        return {}

    def borrowed_parts(self) -> list[str]:
        """The parts of `self.bundle` that the trained model needs. They are copied into its own bundle."""
        return []

    def corpora(self) -> list[str]:
        """Every corpus whose licence the weights inherit."""
        return [self.settings.corpus]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def ranked(names: Sequence[str], probabilities: Tensor) -> tuple[Label, ...]:
    """The likeliest labels, for a trace."""
    values, positions = probabilities.topk(min(LABELS_SHOWN, len(names)))
    pairs = zip(positions.tolist(), values.tolist(), strict=True)
    return tuple(Label(names[position], round(value, 4)) for position, value in pairs if value > 0)
