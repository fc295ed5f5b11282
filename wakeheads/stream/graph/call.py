"""A graph that is called once for each piece of a stream."""

import numpy as np
import onnx

from wakeheads.formats.onnx_builder import Graph, Shapes, Value


class CallGraph(Graph):
    """Values have `frames` rows, of which the first `count` are real. `count` is a float of shape (1,)."""

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.count = "frame_count"
        self.states: Shapes = {}

    def state(self, name: str, *shape: int) -> str:
        """An input that is zeros at first, and then what the last call gave `carry`."""
        self.states[name] = shape
        return name

    def carry(self, state: str, value: str) -> None:
        self.op("Identity", value, name=f"next_{state}")

    def carry_rows(self, state: str, joined: str) -> None:
        """`joined` is the state's rows and then this call's. The state moves on by the real ones."""
        rows = self.op("Add", steps(int(self.states[state][0])), self.count)
        self.carry(state, self.op("Gather", joined, self.integers(rows)))

    def with_past(self, name: str, value: Value, rows: int, width: int) -> str:
        """(rows + frames, width): the value after its last `rows` rows from earlier calls."""
        if not rows:
            return self.op("Identity", value)
        joined = self.op("Concat", self.state(name, rows, width), value, axis=0)
        self.carry_rows(name, joined)
        return joined

    def integers(self, value: str) -> str:
        return self.op("Cast", value, to=onnx.TensorProto.INT64)

    def floats(self, value: str) -> str:
        return self.op("Cast", value, to=onnx.TensorProto.FLOAT)

    def any(self, condition: str) -> str:
        return self.op("Greater", self.op("ReduceMax", self.floats(condition), keepdims=0), 0.0)

    def all_of(self, first: str, *others: str) -> str:
        for other in others:
            first = self.op("And", first, other)
        return first


def steps(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.float32)
