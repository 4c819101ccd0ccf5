"""The shared encoder as a torch module, and its stored form: an int8 difference from the base model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from confide.bundle import Bundle
from confide.understanding.inputs import SIZE_FEATURES, Tokens, padded_chunks

CODES = 64
CHUNK_SIZE = 12


class Encoded(NamedTuple):
    pooled: Tensor  # what the heads read
    codes: Tensor  # a context's side of the poly-encoder
    vector: Tensor  # a candidate's side


def pool(whole: Tensor, latest: Tensor, sizes: Tensor) -> Tensor:
    """What the heads read, from the mean states of the whole context and of its newest message."""
    return torch.cat([*(functional.layer_norm(mean, mean.shape[1:]) for mean in (whole, latest)), sizes], 1)


class EncoderNetwork(nn.Module):
    def __init__(self, base_folder: Path) -> None:
        super().__init__()
        config = AutoConfig.from_pretrained(base_folder)
        # Dropout is slow on a CPU, and a run of an epoch or two does not need it.
        config.update({key: 0.0 for key, value in config.to_dict().items() if "dropout" in key and value})
        self.transformer = AutoModel.from_pretrained(base_folder, config=config, dtype=torch.float32)
        self.transformer.get_input_embeddings().requires_grad_(False)  # half of the weights, and little to gain
        width = config.hidden_size
        self.pooled_width = 2 * width + SIZE_FEATURES
        self.code_queries = nn.Parameter(torch.randn(CODES, width) * 0.05)
        # Without this, the best reply to a context would be the context itself.
        self.context_shift = nn.Parameter(torch.zeros(width, width))

    def forward(self, ids: Tensor, present: Tensor, newest: Tensor, sizes: Tensor) -> Encoded:
        states = self.transformer(input_ids=ids, attention_mask=present).last_hidden_state.float()
        whole, latest = ((mask.unsqueeze(1) @ states).squeeze(1) / mask.sum(1, True) for mask in (present, newest))
        attention = (states @ self.code_queries.T + (present.unsqueeze(2) - 1) * 1e4).softmax(1)
        codes = attention.transpose(1, 2) @ (states + states @ self.context_shift)
        return Encoded(
            pool(whole, latest, sizes), functional.normalize(codes, dim=2), functional.normalize(whole, dim=1)
        )

    def encode(self, inputs: Sequence[Tokens]) -> Encoded:
        device = self.code_queries.device
        order, outputs = [], []
        for positions, arrays in padded_chunks(inputs, CHUNK_SIZE):
            order += positions
            outputs.append(self(**{name: torch.from_numpy(array).to(device) for name, array in arrays.items()}))
        restore = torch.from_numpy(np.argsort(order)).to(device)
        return Encoded(*(torch.cat(column)[restore] for column in zip(*outputs, strict=True)))

    def save(self, path: Path, base_folder: Path) -> None:
        base = self._blank(base_folder).state_dict()
        tensors: dict[str, Tensor] = {}
        for name, weight in self.state_dict().items():
            change = weight.cpu() - base[name]
            if change.any() and change.ndim == 2:
                scale = change.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
                tensors |= {name: (change / scale).round().to(torch.int8), f"{name}.scale": scale}
            elif change.any():
                tensors[name] = change
        save_file(tensors, path)

    @classmethod
    def load(cls, base_folder: Path, path: Path | None) -> "EncoderNetwork":
        """With no path, the base model as it was published."""
        network = cls._blank(base_folder)
        changes = load_file(path) if path else {}
        for name, weight in network.state_dict().items():
            if name in changes:
                weight += changes[name] * changes.get(f"{name}.scale", 1)
        return network.eval()

    @classmethod
    def of(cls, bundle: Bundle) -> "EncoderNetwork":
        return cls.load(bundle.base("encoder").folder(), bundle.file("encoder", "encoder.safetensors"))

    @classmethod
    def _blank(cls, base_folder: Path) -> "EncoderNetwork":
        network = cls(base_folder)
        network.code_queries.data.zero_()
        return network
