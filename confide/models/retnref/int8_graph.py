"""Writes a Llama-family model as an ONNX graph with int8 products, for the CPU engine."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper

from confide.conversation import ConfideError
from confide.corpora import read_exchanges
from confide.generation.drafts import write_phrases
from confide.generation.prompt import MAX_TOTAL_TOKENS, PromptFormat
from confide.models.int8_products import CONTRIB, GraphWriter
from confide.models.retnref.smoothing import cache_scales, calibration_ids, even_out

FAMILIES = ("llama", "mistral", "qwen2")
ROUNDED_CACHE: dict[str, Any] = {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL", "kv_cache_bit_width": 8}


class _Graph(GraphWriter):
    def norm(self, states: str, module: Any) -> str:
        scale = self.constant(module.weight.numpy())
        return self.op("SimplifiedLayerNormalization", states, scale, axis=-1, epsilon=module.variance_epsilon)

    def linear(self, states: str, *modules: Any) -> str:
        """Several layers that read the same input become one product."""
        product = self.product(states, torch.cat([module.weight for module in modules]).numpy())
        if modules[0].bias is None:
            return product
        return self.op("Add", product, self.constant(torch.cat([module.bias for module in modules]).numpy()))


def _require_supported(model: Any) -> None:
    config = model.config
    if config.model_type not in FAMILIES:
        raise ConfideError(f"the CPU engine runs {', '.join(FAMILIES)} models, not {config.model_type}; use vLLM")
    lacks = {
        "a head size that is a multiple of 16": model.base_model.layers[0].self_attn.head_dim % 16,
        "even widths": config.hidden_size % 2 or config.intermediate_size % 2,
        "SiLU": config.hidden_act != "silu",
        "full attention": (getattr(config, "sliding_window", None) or MAX_TOTAL_TOKENS) < MAX_TOTAL_TOKENS,
    }
    if needed := [what for what, lacking in lacks.items() if lacking]:
        raise ConfideError(f"the CPU engine needs a model with {' and '.join(needed)}; use vLLM")


@torch.no_grad()
def write_int8_graph(model: Any, folder: Path) -> None:
    """Writes `model.onnx` and the phrases for drafts beside the tokenizer in `folder`. Changes `model`."""
    config, body, graph = model.requires_grad_(False).config, model.base_model, _Graph()
    _require_supported(model)
    prompts = PromptFormat(folder)
    even_out(model, ids := calibration_ids(prompts))
    # A bias, as in Qwen2, can be a hundred times what varies in a key, and int8 would round that away.
    scales = cache_scales(model, ids) if body.layers[0].self_attn.k_proj.bias is None else None
    cache_type, rounding = (TensorProto.INT8, ROUNDED_CACHE) if scales else (TensorProto.FLOAT, {})
    if scales:  # only in int8 does attention give the same bits for a token alone as for a run of them
        written = read_exchanges("model-written-plain", "train")
        write_phrases((prompts.target(each.reply.text) for each in written), folder)
    head_size = body.layers[0].self_attn.head_dim
    angles = body.rotary_emb(torch.zeros(1), torch.arange(MAX_TOTAL_TOKENS)[None])
    cosines, sines = (graph.constant(table[0, :, : head_size // 2].numpy()) for table in angles)

    embeddings = graph.constant(body.embed_tokens.weight.numpy(), np.float16)
    states = graph.op("Cast", graph.op("Gather", embeddings, "ids"), to=TensorProto.FLOAT)
    caches: list[str] = []
    for number, layer in enumerate(body.layers):
        attention, mlp = layer.self_attn, layer.mlp
        caches += (keys := f"cache_keys{number}", values := f"cache_values{number}")
        normed = graph.norm(states, layer.input_layernorm)
        attended = graph.op(
            "GroupQueryAttention",
            *(graph.linear(normed, attention.q_proj, attention.k_proj, attention.v_proj), "", ""),
            *(keys, values, "last_positions", "longest", cosines, sines, "", "", ""),
            *(graph.constant(each.numpy()) for each in (scales[number] if scales else ())),
            extra_outputs=(f"new_{keys}", f"new_{values}"),
            domain=CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
            **rounding,
        )
        states = graph.op("Add", states, graph.linear(attended, attention.o_proj))
        if layer is body.layers[-1]:  # nothing attends to what follows, so only the scored positions go on
            states = graph.op("Gather", states, "scored", axis=1)
        normed = graph.norm(states, layer.post_attention_layernorm)
        gate, up = graph.linear(normed, mlp.gate_proj), graph.linear(normed, mlp.up_proj)
        hidden = graph.op("Mul", graph.op("QuickGelu", gate, alpha=1.0, domain=CONTRIB), up)  # SiLU
        states = graph.op("Add", states, graph.linear(hidden, mlp.down_proj))
    graph.linear(graph.norm(states, body.norm), model.lm_head)
    graph.nodes[-1].output[0] = "logits"

    value, cache_shape = helper.make_tensor_value_info, ["slots", config.num_key_value_heads, "capacity", head_size]
    inputs = [
        value("ids", TensorProto.INT64, ["slots", "tokens"]),
        value("last_positions", TensorProto.INT32, ["slots"]),
        value("longest", TensorProto.INT32, [1]),
        value("scored", TensorProto.INT64, ["positions"]),
        *(value(name, cache_type, cache_shape) for name in caches),
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, ["slots", "positions", config.vocab_size]),
        *(value(f"new_{name}", cache_type, cache_shape) for name in caches),
    ]
    onnx_model = helper.make_model(
        helper.make_graph(graph.nodes, "generator", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB, 1)],
        ir_version=10,
    )
    onnx.save(onnx_model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
