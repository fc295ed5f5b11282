"""A layer list, and the keyword graphs that may read it."""

from collections.abc import Sequence

import numpy as np

from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.engines.text_keyword import BLANK, Trellis
from wakeheads.backbones.layer_graph import add_relu_and_skip
from wakeheads.formats.onnx_builder import Value
from wakeheads.stream.graph.call import CallGraph

IMPOSSIBLE = -1e30  # A log-probability. With infinities, the arithmetic would give NaN.


def tensor_names(index: int) -> tuple[str, str]:
    """The file's only copy of a layer's weight and bias."""
    return f"layer_{index}.weight", f"layer_{index}.bias"


def add_layers(graph: CallGraph, layers: Sequence[Layer], features: str) -> tuple[str, str]:
    """The logits and the hidden states."""
    values = [features]
    for index, layer in enumerate(layers):
        weight, bias = map(graph.constant, (layer.weight, layer.bias), tensor_names(index))
        add = _recurrence if layer.operation == Operation.RECURRENT else _convolution
        y = add(graph, layer, values[layer.source], weight, bias, cache=f"cache_{index}")
        values.append(add_relu_and_skip(graph, layer, y, values))
    return values[-1], values[layers[-1].source]


def _convolution(graph: CallGraph, layer: Layer, x: str, weight: str, bias: str, cache: str) -> str:
    op, taps = graph.op, len(layer.weight)
    if taps > 1:
        rows = np.arange(graph.frames)[:, None] + np.arange(taps) * layer.dilation
        x = op("Gather", graph.with_past(cache, x, layer.cached_frames, layer.inputs), rows)
    if layer.operation == Operation.DENSE:
        y = op("MatMul", op("Flatten", x), op("Flatten", weight, axis=2))
    elif taps > 1:
        y = op("ReduceSum", op("Mul", x, weight), [1], keepdims=0)
    else:
        y = op("Mul", x, weight)
    return op("Add", y, bias)


def _recurrence(graph: CallGraph, layer: Layer, x: str, weight: str, bias: str, cache: str) -> str:
    op, size, stored = graph.op, layer.outputs, layer.weight.shape[2]
    gates = np.concatenate([gate * stored // 3 + np.arange(size) for gate in (1, 0, 2)])  # ONNX has update first.
    weight = op("Transpose", op("Gather", weight, gates, axis=2), perm=[0, 2, 1])
    bias = op("Pad", op("Unsqueeze", op("Gather", bias, gates), [0]), [0, 3 * size, 0, 0])
    pick = np.eye(stored, dtype=np.float32)[None, gates]  # The layer before has applied the input weights.
    inputs: list[Value] = [
        op("Unsqueeze", x, [1]),
        pick,
        weight,
        bias,
        "",
        op("Unsqueeze", graph.state(cache, 1, size), [0]),
    ]
    y = op("Squeeze", op("GRU", *inputs, hidden_size=size, linear_before_reset=1), [1, 2])
    graph.carry_rows(cache, op("Concat", cache, y, axis=0))
    return y


def add_text_keywords(graph: CallGraph, trellises: Sequence[Trellis], logits: str) -> str:
    """(frames, keywords) scores, as `TextKeywords` gives them."""
    log_probs = graph.op("LogSoftmax", logits)
    scores = [_keyword_scores(graph, trellis, log_probs, f"paths_{index}") for index, trellis in enumerate(trellises)]
    return graph.op("Concat", *scores, axis=1)


def _keyword_scores(graph: CallGraph, trellis: Trellis, log_probs: str, name: str) -> str:
    """The state holds each CTC state's best log-probability, and the phonemes on that path: 0 while there is none."""
    op, size = graph.op, len(trellis.labels)
    sources = np.arange(size)[:, None].repeat(1 + np.diff(trellis.bounds).max(), axis=1)  # Itself comes first.
    for state, own in enumerate(np.split(trellis.sources, trellis.bounds[1:-1])):
        sources[state, 1 : 1 + len(own)] = own
    is_phoneme = trellis.labels != BLANK
    gained = (is_phoneme[:, None] & (sources != np.arange(size)[:, None])).astype(np.float32)
    is_opening, may_end = np.arange(size) == 0, trellis.ends & is_phoneme
    emitted = op("Gather", log_probs, trellis.labels.astype(np.int64), axis=1)

    paths = [graph.state(name, 1, 2 * size)]
    best, phonemes = (op("Gather", op("Reshape", name, [2, size]), np.int64(row)) for row in (0, 1))
    best, scores = op("Where", op("Greater", phonemes, 0.0), best, IMPOSSIBLE), []
    for frame in range(graph.frames):
        offers = op("Gather", op("Where", is_opening, 0.0, best), sources)
        lengths = op("Add", op("Gather", op("Where", is_opening, 0.0, phonemes), sources), gained)
        phonemes = op("Squeeze", op("GatherElements", lengths, op("ArgMax", offers, axis=1), axis=1), [1])
        best = op("Add", op("ReduceMax", offers, axes=[1], keepdims=0), op("Gather", emitted, np.int64(frame)))
        per_phoneme = op("Exp", op("Div", best, op("Max", phonemes, 1.0)))
        scores.append(op("ReduceMax", op("Where", may_end, per_phoneme, 0.0)))
        paths.append(op("Unsqueeze", op("Concat", best, phonemes, axis=0), [0]))
    graph.carry_rows(name, op("Concat", *paths, axis=0))
    return op("Unsqueeze", op("Concat", *scores, axis=0), [1])
