"""A GRU over rows of unequal length that spends no time on padding."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Recurrent(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, width, batch_first=True)

    def forward(self, x: Tensor, lengths: Sequence[int], start: Tensor) -> tuple[Tensor, Tensor]:
        """The state after each input, and after each row's last."""
        states, last = self.gru(self._pack(x, lengths), start[None].to(x.dtype))
        return pad_packed_sequence(states, batch_first=True, total_length=x.shape[1])[0], last[0]

    def last(self, x: Tensor, lengths: Sequence[int]) -> Tensor:
        last: Tensor = self.gru(self._pack(x, lengths))[1][0]
        return last

    def _pack(self, x: Tensor, lengths: Sequence[int]) -> nn.utils.rnn.PackedSequence:
        return pack_padded_sequence(x, torch.tensor(lengths), batch_first=True, enforce_sorted=False)
