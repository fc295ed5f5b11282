"""A backbone as the ONNX model that wekws's C++ runtimes load.

They give it `input` (1, T, bins) and `cache` (1, cache_dim, cache_len), zeros at first, and take `output`
(1, T, outputs) and `r_cache`. Their front end makes only fbank, so an MFCC model's graph begins with the DCT.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.engines.text_keyword import TextKeywords
from wakeheads.backbones.layer_graph import add_relu_and_skip
from wakeheads.errors import InputError
from wakeheads.formats.onnx_builder import Graph
from wakeheads.frontend.filters import cepstral_transform
from wakeheads.frontend.settings import FeatureSettings

OPSET, IR_VERSION = 13, 7  # As wekws exports. Its runtimes are built on ONNX Runtime 1.12.
CHANNELS, TIME = 1, 2  # Axes, between the first transpose and the last.
TO_THE_END = 2**62


def format_runtime_model(backbone: Backbone) -> bytes:
    """The outputs are keyword posteriors, or for a CTC model token posteriors, as in wekws's own export."""
    engine = backbone.exportable()
    settings, layers = engine.settings, engine.network.layers
    _check_front_end(backbone, settings)
    graph = Graph()
    cache = _Cache(graph, layers)
    features = "input"
    if settings.kind == "mfcc":
        features = graph.op("MatMul", features, cepstral_transform(settings).T)
    values = [graph.op("Transpose", features, perm=[0, 2, 1])]
    for layer in layers:
        add = _recurrence if layer.operation == Operation.RECURRENT else _convolution
        y = add(graph, layer, values[layer.source], cache)
        values.append(add_relu_and_skip(graph, layer, y, values))
    logits = graph.op("Transpose", values[-1], perm=[0, 2, 1])
    graph.op("Softmax" if isinstance(engine.readout, TextKeywords) else "Sigmoid", logits, name="output")
    cache.finish("r_cache")

    cache_shape = [1, cache.dim, cache.length]
    model = graph.model(
        "backbone",
        inputs={"input": [1, "T", settings.num_mel_bins], "cache": cache_shape},
        outputs={"output": [1, "T", layers[-1].outputs], "r_cache": cache_shape},
    )
    model.ir_version = IR_VERSION
    model.opset_import[0].version = OPSET
    onnx.helper.set_model_props(model, {"cache_dim": str(cache.dim), "cache_len": str(cache.length)})
    return model.SerializeToString()


def runtime_note(backbone: Backbone) -> str:
    """What the user must know to run the model."""
    settings = backbone.exportable().settings
    note = f"Run it with {settings.num_mel_bins} fbank bins"
    if settings.kind == "mfcc":
        note += "; the graph makes the MFCC"
    if settings.window_type != "hamming":
        note += f". wekws's runtimes use a Hamming window, not {settings.window_type}, so their scores differ a little"
    return f"{note}."


def _check_front_end(backbone: Backbone, settings: FeatureSettings) -> None:
    framing = (settings.sample_rate, settings.window_samples, settings.hop_samples)
    if settings.is_stacked or framing != (16_000, 400, 160):
        cause = f"wekws's runtimes make only unstacked 25 ms frames every 10 ms at 16000 Hz, and it needs {settings}"
        raise InputError(f"{backbone.path}: {cause}; export a detector, whose graph has its own front end")


class _Cache:
    """Each layer's past frames, one layer after another in time, as wekws lays them out."""

    def __init__(self, graph: Graph, layers: Sequence[Layer]) -> None:
        self.graph = graph
        self.dim = max((layer.inputs for layer in layers if layer.cached_frames), default=1)
        self.length = max(sum(layer.cached_frames for layer in layers), 1)
        self._used = 0
        self._kept: list[str] = []

    def take(self, layer: Layer) -> str:
        start = self._used
        self._used += layer.cached_frames
        return self.graph.op("Slice", "cache", [0, start], [layer.inputs, self._used], [CHANNELS, TIME])

    def keep(self, layer: Layer, frames: str) -> None:
        last = self.graph.op("Slice", frames, [-layer.cached_frames], [TO_THE_END], [TIME])
        if spare := self.dim - layer.inputs:
            last = self.graph.op("Pad", last, [0, 0, 0, 0, spare, 0])
        self._kept.append(last)

    def finish(self, name: str) -> None:
        self.graph.op("Concat", *(self._kept or ["cache"]), axis=TIME, name=name)


def _convolution(graph: Graph, layer: Layer, x: str, cache: _Cache) -> str:
    if layer.cached_frames:
        x = graph.op("Concat", cache.take(layer), x, axis=TIME)
        cache.keep(layer, x)
    if layer.operation == Operation.DEPTHWISE:
        return graph.op("Conv", x, layer.weight[:, None].T, layer.bias, dilations=[layer.dilation], group=layer.inputs)
    return graph.op("Conv", x, layer.weight.T, layer.bias, dilations=[layer.dilation])


def _recurrence(graph: Graph, layer: Layer, x: str, cache: _Cache) -> str:
    """The layer before has applied the input weights, so those of ONNX's GRU only pick out the gates."""
    size, stored = layer.outputs, layer.weight.shape[2]
    gates = np.concatenate([gate * stored // 3 + np.arange(size) for gate in (1, 0, 2)])  # ONNX has update first.
    pick = np.eye(stored, dtype=np.float32)[None, gates]
    weight = layer.weight[:, :, gates].transpose(0, 2, 1)
    bias = np.pad(layer.bias[gates], (3 * size, 0))[None]
    x, state = (graph.op("Transpose", value, perm=[2, 0, 1]) for value in (x, cache.take(layer)))
    y = graph.op("GRU", x, pick, weight, bias, "", state, hidden_size=size, linear_before_reset=1)
    y = graph.op("Transpose", graph.op("Squeeze", y, [1]), perm=[1, 2, 0])
    cache.keep(layer, y)
    return y
