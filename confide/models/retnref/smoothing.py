"""Rescales a model so that it rounds well to int8, without changing its probabilities (Xiao et al., 2023)."""

from typing import Any

import torch
from torch import Tensor, nn

from confide.corpora import read_exchanges
from confide.generation.prompt import Findings, PromptFormat

CALIBRATION_ROWS, CALIBRATION_TOKENS = 4, 256
HEADROOM = 1.25  # for text that is unlike the calibration's


@torch.no_grad()
def even_out(model: Any, ids: Tensor) -> None:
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
    sizes = _channel_sizes(model, [readers[0] for _, readers in links], ids)
    for writer, readers in links:
        weights = torch.cat([reader.weight for reader in readers])
        weight_sizes = _rms(weights / _rms(weights, 1), 0)[0]
        scale = (sizes[readers[0]] / weight_sizes).sqrt().clamp(0.1, 30)
        for parameter in writer.parameters():
            parameter /= scale[:, None] if parameter.ndim == 2 else scale
        for reader in readers:
            reader.weight *= scale


@torch.no_grad()
def cache_scales(model: Any, ids: Tensor) -> list[tuple[Tensor, Tensor]]:
    """For each layer, the int8 step of every channel of its keys and of its values."""
    scales = []
    for layer in model.base_model(input_ids=ids, use_cache=True).past_key_values.layers:
        # At a later position, rotation can turn a pair of channels' whole length into either one.
        lengths = torch.hypot(*layer.keys.chunk(2, -1)).repeat(1, 1, 1, 2)
        keys, values = (each.amax((0, 2), keepdim=True).clamp_min(1e-9) for each in (lengths, layer.values.abs()))
        scales.append((keys * HEADROOM / 127, values * HEADROOM / 127))
    return scales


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


def calibration_ids(prompt_format: PromptFormat) -> Tensor:
    ids = []
    for each in read_exchanges("model-written", "train")[::60] + read_exchanges("model-written-facts", "train")[::80]:
        findings = Findings("content", "everyday", "Tell me more.", each.reply.knowledge)
        ids += prompt_format.build("", each.context, findings).ids + prompt_format.target(each.reply.text)
    return torch.tensor(ids[: CALIBRATION_ROWS * CALIBRATION_TOKENS]).view(CALIBRATION_ROWS, -1)
