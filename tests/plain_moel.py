"""MoEL as the paper states it: every listener in a loop, and no cache. The fast form must give the same."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from confide.conversation import Chat
from confide.generation.decoder import State
from confide.models.moel.model import Moel


def _copies(layer: Any) -> list[dict[str, tuple[Tensor, Tensor]]]:
    """The weight and bias of every projection, for each copy of a layer."""
    projections = {name: each for name, each in layer.named_modules() if hasattr(each, "outputs")}
    unstacked = {}
    for name, each in projections.items():
        weights = each.weight.unbind() if each.weight.ndim == 3 else [each.weight]
        unstacked[name] = [(w[: each.inputs, : each.outputs], b) for w, b in zip(weights, each.bias, strict=True)]
    return [dict(zip(unstacked, copy, strict=True)) for copy in zip(*unstacked.values(), strict=True)]


def _decoder_layer(weights: dict[str, Any], x: Tensor, memory: Tensor, present: Tensor, shape: Any) -> Tensor:
    def project(name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, weights[name][0].T, weights[name][1])

    def norm(inputs: Tensor) -> Tensor:
        return functional.layer_norm(inputs, inputs.shape[-1:])

    def attend(name: str, queries: Tensor, sources: Tensor, visible: Tensor) -> Tensor:
        parts = project(f"{name}.queries", queries), *project(f"{name}.keys_and_values", sources).chunk(2, 2)
        query, key, value = (each.unflatten(2, (shape.heads, -1)).transpose(1, 2) for each in parts)
        scores = (query @ key.mT / key.shape[3] ** 0.5).masked_fill(~visible, -torch.inf)
        return project(f"{name}.out", (scores.softmax(3) @ value).transpose(1, 2).flatten(2))

    length, reach = x.shape[1], shape.kernel - 1
    normed = norm(x)
    x = x + attend("attention", normed, normed, torch.ones(length, length, dtype=torch.bool).tril())
    x = x + attend("cross", norm(x), memory, present[:, None, None])
    taps = functional.pad(project("first.projection", norm(x)), (0, 0, reach, 0)).chunk(shape.kernel, 2)
    inner = torch.stack([tap[:, at : at + length] for at, tap in enumerate(taps)]).sum(0).relu()
    inner = functional.pad(inner, (0, 0, reach, 0))
    return x + project("second.projection", torch.cat([inner[:, at : at + length] for at in range(shape.kernel)], 2))


class PlainMoel(Moel):
    def build(self) -> None:
        super().build()
        self._frozen: list[Any] = []

    def encode(self, chats: Sequence[Chat]) -> State:
        memory, present = self.read_context(chats)
        logits = self.emotion_logits(memory)
        state = {"memory": memory, "present": present, "emotions": logits, "weights": self.gate(logits, chats)}
        self._frozen = [_copies(self.listeners.layer), [_copies(layer)[0] for layer in self.decoder]]
        return state | {"ids": present.new_zeros(len(chats), 0, dtype=torch.long)}

    def advance(self, state: State, ids: Tensor) -> Tensor:
        state["ids"] = torch.cat([state["ids"], ids], 1)
        context = state["memory"], state["present"], self.settings.layer
        (shared, *listeners), meta = self._frozen
        embedded = self.embed(state["ids"], ids.new_zeros(len(ids)))
        x = _decoder_layer(shared, embedded, *context)
        for weight, listener in zip(state["weights"].T, listeners, strict=True):
            x = x + weight[:, None, None] * _decoder_layer(listener, embedded, *context)
        x = self.dropout(x)
        for layer in meta:
            x = _decoder_layer(layer, x, *context)
        hidden: Tensor = self.dropout(self.final_norm(x[:, -ids.shape[1] :]))
        return hidden


def plain_copy(model: Any) -> PlainMoel:
    plain = PlainMoel(model.settings, model.tables, model.bundle)
    plain.build()
    plain.load_state_dict(model.state_dict())
    return plain.train(model.training)
