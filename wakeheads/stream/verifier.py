"""Running a detector's verifier, and the rule that bounds what it may cost."""

import math

import numpy as np
import onnx

from wakeheads.formats.onnx_builder import IR_VERSION, OPSET
from wakeheads.stream.contents import CALL_SAMPLES

PREFIX = "verifier/"
MAX_EXCERPT_SAMPLES = 2**20
BURST = 8  # Verifications that may come at once.
SECONDS_EACH = 1  # After those, the time that the stream must run for each further one.


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def verifier_graph(verifier: bytes) -> onnx.GraphProto:
    """Checked, and with names that cannot clash with a detector's."""
    model = onnx.load_model_from_string(verifier)
    graph = model.graph
    if len(graph.input) != 1 or len(graph.output) != 1 or not math.prod(shape_of(graph.output[0])):
        raise ValueError("a verifier must have one input and one output, of fixed shapes")
    if not CALL_SAMPLES <= math.prod(shape_of(graph.input[0])) <= MAX_EXCERPT_SAMPLES:
        raise ValueError(f"a verifier must take from {CALL_SAMPLES} to {MAX_EXCERPT_SAMPLES} samples")
    if {(opset.domain, opset.version) for opset in model.opset_import} != {("", OPSET)}:
        raise ValueError(f"a verifier must use the standard operators of opset {OPSET}")
    # A loop might never end, and an external tensor would be read from any path that it names.
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
    has_subgraph = any(attribute.HasField("g") or attribute.HasField("sparse_tensor") for attribute in attributes)
    if has_subgraph or graph.sparse_initializer or any(tensor.external_data for tensor in tensors):
        raise ValueError("a verifier must have no subgraph, and no sparse or external tensor")
    return graph if graph.input[0].name.startswith(PREFIX) else onnx.compose.add_prefix_graph(graph, PREFIX)


def verifier_model(graph: onnx.GraphProto) -> bytes:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets).SerializeToString()


class Verifier:
    """`excerpt` samples to `size` values. It holds no state and releases the GIL, so threads can share it."""

    def __init__(self, verifier: bytes) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # More would spin between calls.
        options.log_severity_level = 4  # Its errors are raised too.
        self._session = onnxruntime.InferenceSession(verifier, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0]
        self.excerpt = math.prod(self._input.shape)
        self.size = math.prod(self._session.get_outputs()[0].shape)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input.name: samples.reshape(self._input.shape)})[0].ravel()


class Allowance:
    """One head's right to verify in one stream: `BURST` times at once, and then once in `SECONDS_EACH`.

    Each head has its own, so that many keywords do not crowd each other out.
    It counts samples and not the clock's time, so a stream gives the same detections on any machine.
    """

    def __init__(self, sample_rate: int) -> None:
        self._cost = SECONDS_EACH * sample_rate
        self._paid_off_at = 0

    def take(self, now: int) -> bool:
        debt = max(self._paid_off_at - now, 0)
        if debt > (BURST - 1) * self._cost:
            return False
        self._paid_off_at = now + debt + self._cost
        return True
