"""A layer list as a standard ONNX graph, for other runtimes.

Inputs are `features` (frames, dim) and a `cache_i` for each layer that looks back, zeros at the start.
Outputs are `logits`, `posteriors`, `hidden` and each `next_cache_i`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wakeheads.backbones.engines.layers import Layer, Operation, Relu

OPSET, IR_VERSION = 17, 8


def tensor_names(index: int) -> tuple[str, str]:
    return f"layer_{index}.weight", f"layer_{index}.bias"


def _described(name: str, rows: int | str, columns: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, columns])


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str | np.ndarray | list[int], name: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(np.asarray(value)) for value in inputs]
        name = name or f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def constant(self, array: np.ndarray, name: str = "") -> str:
        self.tensors.append(numpy_helper.from_array(array, name or f"constant_{len(self.tensors)}"))
        return self.tensors[-1].name

    def convolution(self, layer: Layer, x: str, weight: str, bias: str) -> str:
        depthwise = layer.operation == Operation.DEPTHWISE
        if not layer.cached_frames:
            return self.op("Add", self.op("Mul" if depthwise else "MatMul", x, self.op("Squeeze", weight, [0])), bias)
        kernel = self.op("Transpose", self.op("Unsqueeze", weight, [1]) if depthwise else weight)
        x = self.op("Unsqueeze", self.op("Transpose", x), [0])
        y = self.op("Conv", x, kernel, bias, dilations=[layer.dilation], group=layer.inputs if depthwise else 1)
        return self.op("Transpose", self.op("Squeeze", y, [0]))

    def recurrence(self, layer: Layer, x: str, weight: str, bias: str, cache: str) -> str:
        size, stored = layer.outputs, layer.weight.shape[2]
        gates = np.concatenate([gate * stored // 3 + np.arange(size) for gate in (1, 0, 2)])  # ONNX has update first.
        weight = self.op("Transpose", self.op("Gather", weight, gates, axis=2), perm=[0, 2, 1])
        bias = self.op("Pad", self.op("Unsqueeze", self.op("Gather", bias, gates), [0]), [0, 3 * size, 0, 0])
        x, cache = self.op("Unsqueeze", x, [1]), self.op("Unsqueeze", cache, [0])
        pick = np.eye(stored, dtype=np.float32)[None, gates]  # The layer before has applied the input weights.
        return self.op(
            "Squeeze", self.op("GRU", x, pick, weight, bias, "", cache, hidden_size=size, linear_before_reset=1), [1, 2]
        )


def build_model(layers: Sequence[Layer], with_posteriors: bool) -> onnx.ModelProto:
    graph, values = _Graph(), ["features"]
    inputs, outputs = [_described("features", "frames", layers[0].inputs)], []
    for index, layer in enumerate(layers):
        weight, bias = map(graph.constant, (layer.weight, layer.bias), tensor_names(index))
        x, cache = values[layer.source], f"cache_{index}"
        if layer.operation == Operation.RECURRENT:
            y = remembered = graph.recurrence(layer, x, weight, bias, cache)
        else:
            remembered = graph.op("Concat", cache, x, axis=0) if layer.cached_frames else x
            y = graph.convolution(layer, remembered, weight, bias)
        if layer.cached_frames:
            graph.op("Slice", remembered, [-layer.cached_frames], [2**62], name=f"next_{cache}")
            inputs.append(_described(cache, layer.cached_frames, layer.inputs))
            outputs.append(_described(f"next_{cache}", layer.cached_frames, layer.inputs))
        y = graph.op("Relu", y) if layer.relu == Relu.BEFORE_SKIP else y
        y = graph.op("Add", y, values[layer.skip]) if layer.skip >= 0 else y
        values.append(graph.op("Relu", y) if layer.relu == Relu.AFTER_SKIP else y)
    last = layers[-1]
    results = [
        ("Identity", values[-1], "logits", last.outputs),
        ("Identity", values[last.source], "hidden", last.inputs),
    ]
    results += [("Sigmoid", values[-1], "posteriors", last.outputs)] * with_posteriors
    outputs[:0] = [
        _described(graph.op(kind, value, name=name), "frames", width) for kind, value, name, width in results
    ]
    body = helper.make_graph(graph.nodes, "backbone", inputs, outputs, graph.tensors)
    return helper.make_model(
        body, producer_name="wakeheads", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
