"""The listeners: one decoder layer for each emotion and a shared one, of which only those with weight are run."""

import torch
from torch import Tensor, nn

from confide.generation.decoder import State, map_state
from confide.models.transformer_layers import DecoderLayer, LayerShape, Routes


class Listeners(nn.Module):
    """Copy 0 of the layer is the shared listener, and copy i + 1 belongs to emotion i."""

    def __init__(self, emotions: int, width: int, shape: LayerShape) -> None:
        super().__init__()
        self.copies = emotions + 1
        self.layer = DecoderLayer(width, shape, self.copies)

    def start(self, memory: Tensor, present: Tensor, weights: Tensor) -> State:
        """`weights` (rows, emotions) is zero for the listeners to skip. The shared one always weighs 1."""
        weights = nn.functional.pad(weights, (1, 0), value=1.0)
        shares, chosen = weights.topk(int((weights > 0).sum(1).max()))
        order, routes = self._route(chosen)
        rows = order // chosen.shape[1]
        cache = self.layer.start(memory.index_select(0, rows), present[rows], routes)
        return {"shares": shares, "chosen": chosen, "cache": _by_row(cache, order, chosen)}

    def forward(self, embedded: Tensor, state: State) -> Tensor:
        """The listeners' weighted sum."""
        chosen = state["chosen"]
        order, routes = self._route(chosen)
        rows = order // chosen.shape[1]
        cache = map_state(lambda tensor: tensor.flatten(0, 1).index_select(0, order), state["cache"])
        heard = self.layer(embedded.index_select(0, rows), cache, routes)
        state["cache"] |= _by_row({name: cache[name] for name in ("past", "first", "second")}, order, chosen)
        weighted: Tensor = heard * state["shares"].flatten()[order, None, None]
        return weighted.new_zeros(embedded.shape).index_add(0, rows, weighted)

    def _route(self, chosen: Tensor) -> tuple[Tensor, Routes]:
        """Sorts the pairs of a row and one of its listeners by listener."""
        listeners, order = chosen.flatten().sort(stable=True)
        return order, Routes(listeners, torch.bincount(listeners, minlength=self.copies).cumsum(0).int())


def _by_row(cache: State, order: Tensor, chosen: Tensor) -> State:
    """Back to one row for each reply, which is what lets the decoder drop and copy rows."""
    restore = order.argsort()
    return map_state(lambda tensor: tensor.index_select(0, restore).unflatten(0, chosen.shape), cache)
