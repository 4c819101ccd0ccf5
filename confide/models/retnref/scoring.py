"""Teacher-forced log-probabilities of replies."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Pair = tuple[list[int], list[int]]  # a prompt and a reply


def reply_log_probabilities(model: Any, pairs: Sequence[Pair]) -> Tensor:
    """One value for each reply token, pair after pair."""
    width = max(len(prompt) + len(reply) for prompt, reply in pairs) - 1
    ids = torch.zeros(len(pairs), width, dtype=torch.long)
    predicts_reply = torch.zeros(len(pairs), width, dtype=torch.bool)
    # Padding comes last, where causal attention never looks, so it needs no mask.
    for row, (prompt, reply) in enumerate(pairs):
        inputs = prompt + reply[:-1]
        ids[row, : len(inputs)] = torch.tensor(inputs)
        predicts_reply[row, len(prompt) - 1 : len(inputs)] = True
    # The output layer is a fifth of a small model's work, and most positions are prompt.
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][predicts_reply]):
        logits = model(input_ids=ids.to(model.device), use_cache=False).logits
    targets = torch.tensor([token for _, reply in pairs for token in reply], device=logits.device)
    return -functional.cross_entropy(logits.float(), targets, reduction="none")


@torch.no_grad()
def perplexity(model: Any, pairs: Sequence[Pair]) -> float:
    ordered = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
    chunks = [reply_log_probabilities(model, ordered[start : start + 8]) for start in range(0, len(ordered), 8)]
    return math.exp(-torch.cat(chunks).mean().item())
