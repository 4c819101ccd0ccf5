"""Teacher-forced log-probabilities of replies."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Pair = tuple[list[int], list[int]]  # a prompt and a reply
# Attention grows with the square of a row, which a CPU feels and a GPU does not.
ROW_TOKENS = {"cpu": 160, "cuda": 2048}
SHARED_START = 8  # tokens; prompts that start alike for so long are worth a longer row


class _Tree:
    """Sequences in one row. What they start with in common, such as a conversation's history, is there once."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}  # by parent and token
        self.predicting: list[int] = []
        self.targets: list[int] = []

    def add(self, prompt: list[int], reply: list[int]) -> None:
        path = [-1]
        for token in prompt + reply[:-1]:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.predicting += path[len(prompt) :]
        self.targets += reply

    def log_probabilities(self, model: Any) -> Tensor:
        sees = torch.eye(len(self.nodes), dtype=torch.bool)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                sees[node] |= sees[parent]
        inputs = {
            "input_ids": torch.tensor([[token for _, token in self.nodes]]),
            "position_ids": sees.sum(1)[None] - 1,
            "attention_mask": torch.where(sees, 0, torch.finfo(model.dtype).min).to(model.dtype)[None, None],
            "logits_to_keep": torch.tensor(self.predicting),
        }
        with torch.autocast(model.device.type, torch.bfloat16, model.dtype == torch.bfloat16):  # the adapter too
            logits = model(**{name: each.to(model.device) for name, each in inputs.items()}, use_cache=False).logits[0]
        targets = torch.tensor(self.targets, device=logits.device)
        return -functional.cross_entropy(logits.float(), targets, reduction="none")


def _trees(pairs: Sequence[Pair], tokens: int) -> Iterator[_Tree]:
    tree, previous = _Tree(), list[int]()
    for prompt, reply in pairs:
        if len(tree.nodes) > tokens * (2 if prompt[:SHARED_START] == previous[:SHARED_START] else 1):
            yield tree
            tree = _Tree()
        tree.add(prompt, reply)
        previous = prompt
    yield tree


def reply_log_probabilities(model: Any, pairs: Sequence[Pair]) -> Tensor:
    """One value for each reply token, pair after pair."""
    return torch.cat([tree.log_probabilities(model) for tree in _trees(pairs, ROW_TOKENS[model.device.type])])


@torch.no_grad()
def perplexity(model: Any, pairs: Sequence[Pair]) -> float:
    return math.exp(-reply_log_probabilities(model, pairs).mean().item())
