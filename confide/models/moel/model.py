"""MoEL: the emotion tracker weighs the listeners, and the decoder, as meta listener, reads their mixture."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from confide.conversation import Chat, Trace
from confide.generation.decoder import State
from confide.models.baselines.transformer import MultiTrs, MultiTrsSettings
from confide.models.frame.base import ranked
from confide.models.moel.listeners import Listeners
from confide.training.loop import Schedule


class MoelSettings(MultiTrsSettings):
    decoder_layers: int = Field(1, ge=1)  # the meta listener
    top_k: int = Field(5, ge=1)  # the listeners that get any weight
    oracle_decay: float = Field(0.4, gt=0)  # the share of the run over which the oracle's chance falls by 1/e
    oracle_floor: float = Field(1e-4, ge=0, le=1)
    schedule: Schedule = Schedule(steps=8000, learning_rate=3e-3, weight_decay=0.05, clip=100, validations=16)

    def oracle_chance(self, progress: float) -> float:
        return self.oracle_floor + (1 - self.oracle_floor) * math.exp(-progress / self.oracle_decay)


class Moel(MultiTrs):
    Settings: ClassVar[Any] = MoelSettings
    presets = {
        "tiny": MultiTrs.presets["tiny"],
        "paper": MultiTrs.presets["paper"] | {"encoder_layers": 1, "oracle_decay": 10_000 / 24_000},
    }

    def build(self) -> None:
        super().build()
        self.listeners = Listeners(len(self.emotions), self.settings.width, self.settings.layer)

    def controls(self) -> dict[str, list[str]]:
        return {"listener": self.emotions}

    def gate(self, logits: Tensor, chats: Sequence[Chat]) -> Tensor:
        """Each listener's weight: a softmax over the best few, or all of it for one that is forced."""
        best, positions = logits.topk(min(self.settings.top_k, len(self.emotions)))
        weights = torch.zeros_like(logits).scatter(1, positions, best.softmax(1))
        for row, chat in enumerate(chats):
            if forced := chat.controls.get("listener"):
                weights[row] = torch.arange(len(self.emotions)) == self.emotions.index(forced)
        return weights

    def encode(self, chats: Sequence[Chat]) -> State:
        memory, present = self.read_context(chats)
        logits = self.emotion_logits(memory)
        weights = self.gate(logits, chats)
        state = self.start_decoder(memory, present) | {"emotions": logits, "weights": weights}
        return state | {"listeners": self.listeners.start(memory, present, weights)}

    def encode_for_training(self, chats: Sequence[Chat], emotions: Tensor, progress: float) -> State:
        """The oracle is a forced listener in this one batch, so there is no flag for an evaluation to inherit."""
        if torch.rand(()) < self.settings.oracle_chance(progress):
            pairs = zip(chats, emotions.tolist(), strict=True)
            chats = [replace(chat, controls={"listener": self.emotions[gold]}) for chat, gold in pairs]
        return self.encode(chats)

    def listen(self, state: State, embedded: Tensor) -> Tensor:
        mixture: Tensor = self.dropout(self.listeners(embedded, state["listeners"]))
        return mixture

    def explain(self, state: State, row: int) -> Trace:
        return replace(super().explain(state, row), details={"listeners": ranked(self.emotions, state["weights"][row])})
