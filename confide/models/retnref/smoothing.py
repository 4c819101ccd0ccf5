"""Rescales a model so that it rounds well to int8, without changing its probabilities (Xiao et al., 2023)."""

from typing import Any

import torch
from torch import Tensor, nn

from confide.corpora import read_exchanges
from confide.generation.prompt import Findings, PromptFormat

CALIBRATION_ROWS, CALIBRATION_TOKENS = 4, 256


@torch.no_grad()
def even_out(model: Any, prompt_format: PromptFormat) -> None:
    """A few channels are far larger than the rest and would take all of int8's range.

    Part of their size moves from the layer that writes them into the layers that read them.
    """
    body = model.base_model
    # Softmax ignores what all of the output rows share. The copy also unties them from the embeddings.
    model.lm_head.weight = nn.Parameter(model.lm_head.weight - model.lm_head.weight.mean(0), requires_grad=False)
    links = [(body.norm, [model.lm_head])]
    for layer in body.layers:
        attention, mlp = layer.self_attn, layer.mlp
        links += [
            (layer.input_layernorm, [attention.q_proj, attention.k_proj, attention.v_proj]),
            (mlp.up_proj, [mlp.down_proj]),
            (layer.post_attention_layernorm, [mlp.gate_proj, mlp.up_proj]),
        ]
    sizes = _channel_sizes(model, [readers[0] for _, readers in links], _calibration_ids(prompt_format))
    for writer, readers in links:
        weights = torch.cat([reader.weight for reader in readers])
        weight_sizes = _rms(weights / _rms(weights, 1), 0)[0]
        scale = (sizes[readers[0]] / weight_sizes).sqrt().clamp(0.1, 30)
        for parameter in writer.parameters():
            parameter /= scale[:, None] if parameter.ndim == 2 else scale
        for reader in readers:
            reader.weight *= scale


def _rms(values: Tensor, dim: int) -> Tensor:
    return values.square().mean(dim, keepdim=True).sqrt().clamp_min(1e-9)


def _channel_sizes(model: Any, readers: list[nn.Module], ids: Tensor) -> dict[nn.Module, Tensor]:
    """Each input channel's size relative to its token's, since every token gets a scale of its own."""
    sizes = {}

    def record(module: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)
        sizes[module] = _rms(rows / _rms(rows, 1), 0)[0]

    hooks = [reader.register_forward_pre_hook(record) for reader in readers]
    model(input_ids=ids, use_cache=False)
    for hook in hooks:
        hook.remove()
    return sizes


def _calibration_ids(prompt_format: PromptFormat) -> Tensor:
    ids = []
    for each in read_exchanges("model-written", "train")[::60] + read_exchanges("model-written-facts", "train")[::80]:
        findings = Findings("content", "everyday", "Tell me more.", each.reply.knowledge)
        ids += prompt_format.build("", each.context, findings).ids + prompt_format.target(each.reply.text)
    return torch.tensor(ids[: CALIBRATION_ROWS * CALIBRATION_TOKENS]).view(CALIBRATION_ROWS, -1)
