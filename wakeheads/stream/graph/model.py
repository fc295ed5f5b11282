"""`samples` and states in; `detections` and the next states out."""

import math

import numpy as np
import onnx

from wakeheads.stream.contents import CALL_SAMPLES, DetectorFile
from wakeheads.stream.graph.call import CallGraph
from wakeheads.stream.graph.front_end import add_front_end, frames_per_call
from wakeheads.stream.graph.heads import Outputs, add_alarms, add_proposals, add_verification
from wakeheads.stream.graph.network import add_layers, add_text_keywords
from wakeheads.stream.verifier import shape_of


def build_model(file: DetectorFile, verifier: onnx.GraphProto | None) -> onnx.ModelProto:
    engine, heads = file.engine, file.heads
    graph = CallGraph(frames_per_call(engine.settings))
    excerpt = math.prod(shape_of(verifier.input[0])) if verifier else 0
    features, audio = add_front_end(graph, engine.settings, excerpt)
    logits, hidden = add_layers(graph, engine.network.layers, features)
    posteriors = add_text_keywords(graph, file.trellises, logits) if file.trellises else _sigmoid(graph, logits)
    outputs = Outputs(logits, posteriors, hidden, engine.hidden_dim)

    proposals = [add_proposals(graph, head, outputs, f"head_{index}") for index, head in enumerate(heads)]
    if verifier:
        proposals = add_verification(graph, verifier, audio, engine.sample_rate, heads, proposals)
    scores = add_alarms(graph, heads, proposals)
    belongs = np.array([[head.keyword == keyword for head in heads] for keyword in file.keywords], np.float32)
    graph.op("ReduceMax", graph.op("Mul", scores, belongs), axes=[1], keepdims=0, name="detections")

    next_states = {f"next_{name}": shape for name, shape in graph.states.items()}
    inputs = {"samples": [CALL_SAMPLES], **graph.states}
    return graph.model("detector", inputs, {"detections": [len(file.keywords)], **next_states})


def _sigmoid(graph: CallGraph, logits: str) -> str:
    """Written out, as the runtime's own is an approximation, which would put peaks where posteriors tie."""
    return graph.op("Reciprocal", graph.op("Add", graph.op("Exp", graph.op("Neg", logits)), 1.0))
