"""Writes a Llama-family model as an ONNX graph with int8 matrix products, for the CPU engine.

Weights have one scale for each output channel and activations one for each token, so a row's result
does not depend on its batch mates.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from confide.conversation import ConfideError
from confide.generation.prompt import MAX_TOTAL_TOKENS, PromptFormat
from confide.models.retnref.smoothing import even_out

FAMILIES = ("llama", "mistral", "qwen2")
CONTRIB = "com.microsoft"


def quantise(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An (outputs, inputs) matrix as int8, and each output's scale.

    Processors without VNNI add two neighbouring products in 16 bits. Keeping each pair's sum within
    int8's range means that this never saturates, so every processor gives the same result.
    """
    largest = np.maximum(np.abs(weight).max(1), np.abs(weight[:, 0::2] + weight[:, 1::2]).max(1))
    scale = np.maximum(largest, 1e-12) / 127
    return np.rint(weight / scale[:, None]).astype(np.int8), scale.astype(np.float32)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, extra_outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output, *extra_outputs], **attributes))
        return output

    def norm(self, states: str, module: Any) -> str:
        scale = self.constant(module.weight.numpy())
        return self.op("SimplifiedLayerNormalization", states, scale, axis=-1, epsilon=module.variance_epsilon)

    def linear(self, states: str, *modules: Any) -> str:
        """Several layers that read the same input become one product."""
        weight, scales = quantise(torch.cat([module.weight for module in modules]).numpy())
        largest = self.op("Max", self.op("ReduceMax", self.op("Abs", states), axes=[-1]), self.constant(1e-12))
        step, zero = self.constant(1 / 127), self.constant(128, np.uint8)
        integers = self.op("QuantizeLinear", self.op("Div", states, largest), step, zero)
        operands = integers, self.constant(weight.T, np.int8), step, self.constant(scales), zero
        product = self.op("Mul", self.op("MatMulIntegerToFloat", *operands, domain=CONTRIB), largest)
        if modules[0].bias is None:
            return product
        return self.op("Add", product, self.constant(torch.cat([module.bias for module in modules]).numpy()))


@torch.no_grad()
def write_int8_graph(model: Any, folder: Path) -> None:
    """Writes `model.onnx` beside the tokenizer in `folder`. Changes `model`."""
    config, body, graph = model.requires_grad_(False).config, model.base_model, _Graph()
    if config.model_type not in FAMILIES:
        raise ConfideError(f"the CPU engine runs {', '.join(FAMILIES)} models, not {config.model_type}; use vLLM")
    even_out(model, PromptFormat(folder))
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
            *(keys, values, "last_positions", "longest", cosines, sines),
            extra_outputs=(f"new_{keys}", f"new_{values}"),
            domain=CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        states = graph.op("Add", states, graph.linear(attended, attention.o_proj))
        if layer is body.layers[-1]:  # nothing attends to what follows, so only the scored positions go on
            states = graph.op("Gather", states, "scored", axis=1)
        both = graph.linear(graph.norm(states, layer.post_attention_layernorm), mlp.gate_proj, mlp.up_proj)
        gate = graph.op("Split", both, extra_outputs=(up := f"up{number}",), axis=-1)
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
        *(value(name, TensorProto.FLOAT, cache_shape) for name in caches),
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, ["slots", "positions", config.vocab_size]),
        *(value(f"new_{name}", TensorProto.FLOAT, cache_shape) for name in caches),
    ]
    onnx_model = helper.make_model(
        helper.make_graph(graph.nodes, "generator", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)],
        ir_version=10,
    )
    onnx.save(onnx_model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
