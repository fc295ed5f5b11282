"""Proposals, their verification, and the alarms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from wakeheads.stream.contents import CALL_SAMPLES, KeywordHead, Peaks, VerifierArrays, Windows
from wakeheads.stream.feature_program import FeatureProgram, Step
from wakeheads.stream.graph.call import CallGraph
from wakeheads.stream.verifier import BURST, SECONDS_EACH, shape_of

LOWEST = -1e30  # Stands for the logit of a frame before the stream.
LOWEST_SCORE = 1e-30  # 0 is kept for no alarm.

REDUCTIONS = {"mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}
OPERATORS = {
    "absolute": "Abs",
    "negative": "Neg",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "log": "Log",
    "exp": "Exp",
    "tanh": "Tanh",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
}


class Outputs(NamedTuple):
    """The backbone's, for this call's frames."""

    logits: str
    posteriors: str
    hidden: str
    hidden_dim: int


class Proposals(NamedTuple):
    """Both are (frames,). Row i is the frame whose look-ahead this call's frame i completes."""

    is_candidate: str
    logits: str


def add_proposals(graph: CallGraph, head: KeywordHead, outputs: Outputs, name: str) -> Proposals:
    op, proposer = graph.op, head.proposer
    span = proposer.before + proposer.after
    windows = np.arange(graph.frames)[:, None] + np.arange(span + 1)

    def windows_of(part: str, value: str | np.ndarray, width: int) -> str:
        return op("Gather", graph.with_past(f"{name}_{part}", value, span, width), windows)

    def column_windows(part: str, value: str | np.ndarray) -> str:
        return op("Squeeze", windows_of(part, value, 1), [2])

    exists = op("Greater", column_windows("exists", np.ones((graph.frames, 1), np.float32)), 0.0)
    if isinstance(proposer, Peaks):
        z = column_windows("logits", op("Gather", outputs.logits, [head.column], axis=1))
        is_peak, logits = _logit_peaks(graph, proposer, op("Where", exists, z, LOWEST))
    else:
        p = column_windows("posteriors", op("Gather", outputs.posteriors, [head.column], axis=1))
        is_peak, logits = _window_head(graph, proposer, windows_of("hidden", outputs.hidden, outputs.hidden_dim), p)
    is_real = op("Less", np.arange(graph.frames, dtype=np.float32), graph.count)
    return Proposals(graph.all_of(is_peak, is_real, _frame(graph, exists, proposer.before)), logits)


def _frame(graph: CallGraph, windows: str, frame: int) -> str:
    return graph.op("Gather", windows, np.int64(frame), axis=1)


def _highest(graph: CallGraph, windows: str, start: int, stop: int) -> str:
    return graph.op("ReduceMax", graph.op("Slice", windows, [start], [stop], [1]), axes=[1], keepdims=0)


def _logit_peaks(graph: CallGraph, peaks: Peaks, z: str) -> tuple[str, str]:
    op, centre = graph.op, _frame(graph, z, peaks.before)
    from_centre = _highest(graph, z, peaks.before, peaks.before + peaks.after + 1)
    is_peak = op("GreaterOrEqual", centre, op("Max", from_centre, float(peaks.gate)))
    if peaks.before:
        is_peak = op("And", is_peak, op("Greater", centre, _highest(graph, z, 0, peaks.before)))
    return is_peak, centre


def _window_head(graph: CallGraph, head: Windows, h: str, p: str) -> tuple[str, str]:
    op, centre, linear = graph.op, _frame(graph, p, head.before), head.classifier
    neighbours = _highest(graph, p, head.before - 1, head.before + 2)
    is_peak = op("GreaterOrEqual", centre, op("Max", neighbours, float(head.gate)))
    x = _features(graph, head.features, h, op("Unsqueeze", centre, [1]))
    return is_peak, op("Add", op("MatMul", op("Sub", x, linear.mu), linear.weight / linear.sd), float(linear.bias))


def _features(graph: CallGraph, program: FeatureProgram, h: str, p: str) -> str:
    values = [h, p]
    for step in program.steps:
        values.append(_step(graph, step, [values[index] for index in step.inputs]))
    return values[-1]


def _step(graph: CallGraph, step: Step, inputs: list[str]) -> str:
    op = graph.op
    match step.operation:
        case "number":
            return graph.constant(float(step.number))
        case "frame":
            return _frame(graph, inputs[0], step.indices[0])
        case "frames":
            start, stop, stride = step.indices
            return op("Slice", *inputs, [start], [stop], [1], [stride])
        case "concatenate":
            return op("Concat", *inputs, axis=1)
        case "mean" | "max" | "min":
            return op(REDUCTIONS[step.operation], *inputs, axes=[1], keepdims=0)
        case "sum":
            return op("ReduceSum", *inputs, [1], keepdims=0)
        case "var" | "std":
            deviation = op("Sub", *inputs, op("ReduceMean", *inputs, axes=[1]))
            variance = op("ReduceMean", op("Mul", deviation, deviation), axes=[1], keepdims=0)
            return variance if step.operation == "var" else op("Sqrt", variance)
        case "square":
            return op("Mul", *inputs, *inputs)
        case "log1p":
            return op("Log", op("Add", *inputs, 1.0))
    return op(OPERATORS[step.operation], *inputs)


def add_verification(
    graph: CallGraph,
    verifier: onnx.GraphProto,
    audio: str,
    sample_rate: int,
    heads: Sequence[KeywordHead],
    proposals: Sequence[Proposals],
) -> list[Proposals]:
    """The verifier runs at most once a call, for all heads, and only as their `Allowance`s let it."""
    op, cost = graph.op, float(SECONDS_EACH * sample_rate)
    asking = {
        index: op("And", own.is_candidate, op("GreaterOrEqual", own.logits, float(head.verifier.gate)))
        for index, (head, own) in enumerate(zip(heads, proposals, strict=True))
        if head.verifier
    }
    granted = {}
    for index, asks in asking.items():
        state = f"verifier_debt_{index}"
        debt = op("Relu", op("Sub", graph.state(state, 1), float(CALL_SAMPLES)))
        granted[index] = op("And", graph.any(asks), op("LessOrEqual", debt, (BURST - 1) * cost))
        graph.carry(state, op("Add", debt, op("Mul", graph.floats(granted[index]), cost)))
    runs = graph.any(op("Concat", *granted.values(), axis=0))
    embedding = op("Reshape", _verifier_output(graph, runs, verifier, audio), [-1])

    verified = list(proposals)
    for index, asks in asking.items():
        head = heads[index].verifier
        assert head is not None
        arrays = head.as_arrays(math.prod(shape_of(verifier.output[0])))
        vetoes = op("Add", _veto_sums(graph, granted[index], arrays, embedding), arrays.biases)
        by_place = op("Add", op("MatMul", arrays.weights, embedding), op("ReduceMin", vetoes, axes=[1], keepdims=0))
        own = op("ReduceMax", by_place)
        logits = op("Add", own, op("Mul", proposals[index].logits, float(head.proposer_weight)))
        verified[index] = Proposals(op("And", asks, granted[index]), logits)
    return verified


def _verifier_output(graph: CallGraph, condition: str, verifier: onnx.GraphProto, audio: str) -> str:
    """Its graph becomes the branch as it stands, so that it can be read back."""
    given, output = verifier.input[0], verifier.output[0]
    excerpt = graph.op("Slice", audio, [-math.prod(shape_of(given))], [2**62])
    graph.op("Reshape", excerpt, shape_of(given), name=given.name)
    return _only_if(graph, condition, helper.make_graph(verifier.node, "verifier", [], [output], verifier.initializer))


def _veto_sums(graph: CallGraph, condition: str, arrays: VerifierArrays, values: str) -> str:
    """(places, vetoes). They have too many weights to be worked out at every call."""
    windows, sums = (f"veto_{part}_{len(graph.nodes)}" for part in ("windows", "sums"))
    nodes = [
        helper.make_node("Gather", [values, graph.constant(arrays.windows)], [windows]),
        helper.make_node("MatMul", [windows, graph.constant(arrays.veto_weights.T)], [sums]),
    ]
    output = helper.make_tensor_value_info(sums, onnx.TensorProto.FLOAT, [len(arrays.windows), len(arrays.biases)])
    return _only_if(graph, condition, helper.make_graph(nodes, sums, [], [output]))


def _only_if(graph: CallGraph, condition: str, branch: onnx.GraphProto) -> str:
    """The branch's one output, or zeros."""
    name, shape = f"no_{branch.name}", shape_of(branch.output[0])
    zeros = helper.make_node("ConstantOfShape", [graph.constant(shape)], [name])
    nothing = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
    otherwise = helper.make_graph([zeros], name, [], [nothing])
    return graph.op("If", condition, then_branch=branch, else_branch=otherwise)


def add_alarms(graph: CallGraph, heads: Sequence[KeywordHead], proposals: Sequence[Proposals]) -> str:
    """(heads,): the score of each head's first alarm in this call, or 0."""
    op = graph.op
    is_candidate, logits = (
        op("Concat", *(op("Unsqueeze", value, [1]) for value in values), axis=1)
        for values in zip(*proposals, strict=True)
    )
    thresholds = np.array([head.threshold for head in heads], np.float32)
    shifts = np.array([head.window_shift for head in heads], np.float32)
    reaches = op("And", is_candidate, op("GreaterOrEqual", logits, thresholds))
    scores = op("Max", op("Sigmoid", logits), LOWEST_SCORE)

    free_from, fired = graph.state("resting_frames", len(heads)), graph.constant(np.zeros(len(heads), np.float32))
    for frame in range(graph.frames):
        fires = op("And", op("Gather", reaches, np.int64(frame)), op("LessOrEqual", free_from, float(frame)))
        free_from = op("Where", fires, frame + shifts, free_from)
        is_first = op("And", fires, op("Equal", fired, 0.0))
        fired = op("Where", is_first, op("Gather", scores, np.int64(frame)), fired)
    graph.carry("resting_frames", op("Relu", op("Sub", free_from, graph.count)))
    return fired
