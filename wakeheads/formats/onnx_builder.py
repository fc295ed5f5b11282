"""Writing an ONNX graph as a sequence of calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8

Value = str | np.ndarray | np.generic | float | Sequence[int]
Shapes = dict[str, Sequence[int | str]]


class Graph:
    """A value is a name, or a constant: an array, a float (taken as float32) or a list of integers.

    The names that it makes up begin with `prefix`, so that graphs can be joined.
    """

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: Value, name: str = "", **attributes: Any) -> str:
        name = name or f"{self.prefix}value_{len(self.nodes)}"
        return self.op_with_outputs(kind, inputs, [name], **attributes)[0]

    def op_with_outputs(self, kind: str, inputs: Sequence[Value], outputs: list[str], **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def constant(self, value: Value, name: str = "") -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None)
        name = name or f"{self.prefix}constant_{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(array, name))
        return name

    def model(self, name: str, inputs: Shapes, outputs: Shapes) -> onnx.ModelProto:
        """All inputs and outputs are float32."""
        body = helper.make_graph(self.nodes, name, _described(inputs), _described(outputs), self.tensors)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(body, producer_name="wakeheads", ir_version=IR_VERSION, opset_imports=opsets)


def _described(shapes: Shapes) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
