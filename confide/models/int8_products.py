"""Matrix products in int8, as ONNX nodes.

Weights have one scale for each output channel and activations one for each token, so a row's result
does not depend on its batch mates.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CONTRIB = "com.microsoft"


def quantise(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An (outputs, inputs) matrix as int8, and each output's scale.

    Processors without VNNI add two neighbouring products in 16 bits. Keeping each pair's sum within
    int8's range means that this never saturates, so every processor gives the same result.
    """
    largest = np.maximum(np.abs(weight).max(1), np.abs(weight[:, 0::2] + weight[:, 1::2]).max(1))
    scale = np.maximum(largest, 1e-12) / 127
    return np.rint(weight / scale[:, None]).astype(np.int8), scale.astype(np.float32)


class GraphWriter:
    """For operator set 18."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._step, self._zero = self.constant(1 / 127), self.constant(128, np.uint8)
        self._last_axis, self._rounded = self.constant([-1], np.int64), dict[str, tuple[str, str]]()

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, extra_outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output, *extra_outputs], **attributes))
        return output

    def product(self, states: str, weight: np.ndarray) -> str:
        if states not in self._rounded:  # a row of zeros divides to NaN, rounds to some integers, and is scaled to 0
            largest = self.op("ReduceMax", self.op("Abs", states), self._last_axis)
            integers = self.op("QuantizeLinear", self.op("Div", states, largest), self._step, self._zero)
            self._rounded[states] = integers, largest
        (integers, largest), (rounded, scales) = self._rounded[states], quantise(weight)
        operands = integers, self.constant(rounded.T, np.int8), largest, self.constant(scales / 127), self._zero
        return self.op("MatMulIntegerToFloat", *operands, domain=CONTRIB)


def round_products(model: onnx.ModelProto, least_weights: int) -> None:
    """Rewrites each product with a stored matrix of at least that size."""
    graph, stored = GraphWriter(), {each.name: each for each in model.graph.initializer}
    for node in model.graph.node:
        weight = stored.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight and np.prod(weight.dims) >= least_weights:
            graph.product(node.input[0], numpy_helper.to_array(weight).T)
            graph.nodes[-1].output[0] = node.output[0]
        else:
            graph.nodes.append(node)
    used = {name for node in graph.nodes for name in node.input}
    constants = [each for each in (*stored.values(), *graph.constants) if each.name in used]
    model.graph.CopyFrom(helper.make_graph(graph.nodes, "rounded", model.graph.input, model.graph.output, constants))
    model.opset_import.append(helper.make_opsetid(CONTRIB, 1))
