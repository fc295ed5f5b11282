"""The part of a layer that is the same in every ONNX graph of a network."""

from collections.abc import Sequence

from wakeheads.backbones.engines.layers import Layer, Relu
from wakeheads.formats.onnx_builder import Graph


def add_relu_and_skip(graph: Graph, layer: Layer, y: str, values: Sequence[str]) -> str:
    """The layer's output, from its linear part `y` and the network's `values` so far."""
    if layer.relu == Relu.BEFORE_SKIP:
        y = graph.op("Relu", y)
    if layer.skip >= 0:
        y = graph.op("Add", y, values[layer.skip])
    if layer.relu == Relu.AFTER_SKIP:
        y = graph.op("Relu", y)
    return y
