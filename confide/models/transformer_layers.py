"""Pre-norm Transformer layers with a convolutional feed-forward block, a cache, and any number of copies.

Copies are MoEL's listeners: the same layer with other weights. Each row goes through one copy, all in one operation.
"""

from dataclasses import dataclass

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from confide.config import Config
from confide.generation.decoder import State

ALIGNMENT = 4  # a grouped product wants rows of whole 16-byte blocks


class LayerShape(Config):
    heads: int = Field(2, ge=1)
    attention: int = Field(40, ge=1)  # the width of all heads together
    filters: int = Field(50, ge=1)  # the feed-forward block's inner width
    kernel: int = Field(3, ge=1)  # 1 makes that block an ordinary one

    @model_validator(mode="after")
    def _equal_heads(self) -> "LayerShape":
        if self.attention % self.heads:
            raise ValueError("attention must be a multiple of heads")
        return self


@dataclass(frozen=True, slots=True)
class Routes:
    """Which copy takes each row, for rows that are sorted by it."""

    copy_of_row: Tensor
    ends: Tensor  # where each copy's rows end


class Projection(nn.Module):
    def __init__(self, inputs: int, outputs: int, copies: int, gain: float = 1.0) -> None:
        super().__init__()
        self.inputs, self.outputs = inputs, outputs
        shape = (inputs, outputs) if copies == 1 else (copies, *(n + -n % ALIGNMENT for n in (inputs, outputs)))
        bound = gain * (6 / (inputs + outputs)) ** 0.5
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(copies, outputs))

    def forward(self, x: Tensor, routes: Routes | None) -> Tensor:
        if routes is None:
            return functional.linear(x, self.weight.T, self.bias[0])
        rows, length, _ = x.shape
        flat = x.reshape(rows * length, -1).to(self.weight.dtype)
        if missing := self.weight.shape[1] - self.inputs:
            flat = functional.pad(flat, (0, missing))
        product = functional.grouped_mm(flat, self.weight, offs=routes.ends * length).view(rows, length, -1)
        if self.outputs < product.shape[2]:
            product = product[..., : self.outputs]
        return product + self.bias[routes.copy_of_row, None]


class Convolution(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, copies: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel = kernel
        # Shifting is done on the narrower side, which moves far less memory.
        self.shifts_outputs = outputs < inputs
        sizes = (inputs, outputs * kernel) if self.shifts_outputs else (inputs * kernel, outputs)
        self.projection = Projection(*sizes, copies, gain)

    def forward(self, x: Tensor, routes: Routes | None, cache: State | None, present: Tensor | None = None) -> Tensor:
        """Causal when it has a cache. Otherwise it is centred, and reads zeros where nothing is `present`."""
        length, reach = x.shape[1], self.kernel - 1
        if self.shifts_outputs:
            x = self.projection(x, routes)
        if reach:
            if cache is None:
                x = functional.pad(x if present is None else x * present[..., None], (0, 0, reach // 2, -(-reach // 2)))
            else:
                x = torch.cat([cache["tail"], x], 1) if cache else functional.pad(x, (0, 0, reach, 0))
                cache["tail"] = x[:, -reach:]
            parts = x.chunk(self.kernel, 2) if self.shifts_outputs else [x] * self.kernel
            shifted = [part[:, offset : offset + length] for offset, part in enumerate(parts)]
            x = sum(shifted[1:], shifted[0]) if self.shifts_outputs else torch.cat(shifted, 2)
        return x if self.shifts_outputs else self.projection(x, routes)


class Attention(nn.Module):
    def __init__(self, width: int, shape: LayerShape, copies: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.queries = Projection(width, shape.attention, copies)
        self.keys_and_values = Projection(width, 2 * shape.attention, copies)
        self.out = Projection(shape.attention, width, copies, gain=0.5)

    def forward(self, x: Tensor, keys_and_values: Tensor, visible: Tensor, routes: Routes | None) -> Tensor:
        inputs = (self.queries(x, routes), *keys_and_values.chunk(2, 2))
        query, key, value = (each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in inputs)
        attended = functional.scaled_dot_product_attention(query, key, value, visible)
        out: Tensor = self.out(attended.transpose(1, 2).flatten(2), routes)
        return out


def norm(x: Tensor) -> Tensor:
    """With no gain or bias of its own: the projection that follows has both."""
    return functional.layer_norm(x, x.shape[-1:])


class _Layer(nn.Module):
    def __init__(self, width: int, shape: LayerShape, copies: int = 1) -> None:
        super().__init__()
        self.attention = Attention(width, shape, copies)
        self.first = Convolution(width, shape.filters, shape.kernel, copies)
        self.second = Convolution(shape.filters, width, shape.kernel, copies, gain=0.5)


class EncoderLayer(_Layer):
    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        normed = norm(x)
        x = x + self.attention(normed, self.attention.keys_and_values(normed, None), present[:, None, None], None)
        inner = self.first(norm(x), None, None, present).relu()
        out: Tensor = x + self.second(inner, None, None, present)
        return out


class DecoderLayer(_Layer):
    def __init__(self, width: int, shape: LayerShape, copies: int = 1) -> None:
        super().__init__(width, shape, copies)
        self.cross = Attention(width, shape, copies)

    def start(self, memory: Tensor, present: Tensor, routes: Routes | None = None) -> State:
        """The cache before the first word."""
        return {"memory": self.cross.keys_and_values(memory, routes), "present": present, "first": {}, "second": {}}

    def forward(self, x: Tensor, cache: State, routes: Routes | None = None) -> Tensor:
        normed = norm(x)
        new = self.attention.keys_and_values(normed, routes)
        cache["past"] = past = torch.cat([cache["past"], new], 1) if "past" in cache else new
        causal = x.new_ones(x.shape[1], past.shape[1], dtype=torch.bool).tril(past.shape[1] - x.shape[1])
        x = x + self.attention(normed, past, causal, routes)
        x = x + self.cross(norm(x), cache["memory"], cache["present"][:, None, None], routes)
        inner = self.first(norm(x), routes, cache["first"]).relu()
        out: Tensor = x + self.second(inner, routes, cache["second"])
        return out


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[..., None] * 1e4 ** -torch.linspace(0, 1, -(-width // 2), device=positions.device)
    return torch.cat([angles.sin(), angles.cos()], -1)[..., :width]
