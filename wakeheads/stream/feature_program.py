"""A head's window features as a list of NumPy steps, recorded by running them once.

A detector file holds these steps and not the features' name. So it needs none of the code that defined them, and it
keeps its meaning if that code is edited.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.lib.mixins import NDArrayOperatorsMixin

from wakeheads.errors import InputError

POOLING = ("mean", "max", "min", "sum", "std", "var")
UNARY = ("absolute", "negative", "sign", "sqrt", "square", "log", "log1p", "exp", "tanh")
BINARY = ("add", "subtract", "multiply", "divide", "power", "maximum", "minimum")
MAX_STEPS = 1000
MAX_VALUES = 2**25  # What all the steps together may hold for one window.


class Step(Struct, frozen=True, omit_defaults=True):
    """Value 0 is the windows `h`, value 1 the peaks `p`, and value i + 2 the result of step i. All work on axis 1."""

    operation: str
    inputs: tuple[int, ...] = ()
    indices: tuple[int, ...] = ()  # A frame; or a start, a stop and a stride.
    number: float = 0.0

    def __call__(self, values: list[Any]) -> Any:
        inputs = [values[index] for index in self.inputs]
        if self.operation == "number":
            return self.number
        if self.operation == "frame":
            return inputs[0][:, self.indices[0]]
        if self.operation == "frames":
            return inputs[0][:, slice(*self.indices)]
        if self.operation == "concatenate":
            return np.concatenate(inputs, axis=1)
        if self.operation in POOLING and len(inputs) == 1:
            return getattr(inputs[0], self.operation)(axis=1)
        if self.operation in {1: UNARY, 2: BINARY}.get(len(inputs), ()):
            return getattr(np, self.operation)(*inputs)
        raise ValueError(f"{self.operation} is not a step")


@dataclass(frozen=True)
class FeatureProgram:
    """Takes (n, look_back + 1 + context, H) windows and (n, 1) posteriors to (n, D), as a head's `features` do."""

    variant: str
    look_back: int
    context: int
    steps: tuple[Step, ...]

    def __call__(self, h: np.ndarray, p: np.ndarray) -> np.ndarray:
        values = [h, p]
        for step in self.steps:
            values.append(step(values))
        return values[-1]

    def width(self, hidden_dim: int) -> int:
        """D. A program from a file must pass this, which runs it on no windows."""
        values = _no_windows(self.look_back + 1 + self.context, hidden_dim)
        for step in self.steps[:MAX_STEPS]:
            values.append(step(values))
        size = sum(np.prod(np.shape(value)[1:], dtype=float) for value in values)
        is_ordered = all(index >= 0 for step in self.steps for index in step.inputs)
        if len(self.steps) > MAX_STEPS or size > MAX_VALUES or not is_ordered or np.ndim(values[-1]) != 2:
            raise ValueError("its features are damaged or too large")
        return values[-1].shape[1]


def _no_windows(frames: int, hidden_dim: int) -> list[Any]:
    return [np.zeros((0, frames, hidden_dim), np.float32), np.zeros((0, 1), np.float32)]


def record(features: Any, hidden_dim: int) -> FeatureProgram:
    """The steps of a head's `features`."""
    recording = _Recording(_no_windows(features.look_back + 1 + features.context, hidden_dim))
    try:
        features(_Recorded(recording, 0), _Recorded(recording, 1))
    except (TypeError, AttributeError, ValueError) as error:
        allowed = f"slices of frames, {', '.join(POOLING)} over axis 1, arithmetic and np.concatenate"
        cause = f"the variant {features.variant} cannot be exported ({error})"
        raise InputError(f"{cause}; write its statistics with only {allowed}") from None
    return FeatureProgram(features.variant, features.look_back, features.context, tuple(recording.steps))


class _Recording:
    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.steps: list[Step] = []

    def add(self, operation: str, *inputs: Any, indices: tuple[int, ...] = ()) -> "_Recorded":
        return self._keep(Step(operation, tuple(map(self._index_of, inputs)), indices))

    def _index_of(self, value: Any) -> int:
        if isinstance(value, _Recorded):
            return value.index
        if np.ndim(value) or not np.isfinite(value):
            raise TypeError("it uses an array of its own, or an infinity")
        return self._keep(Step("number", number=float(value))).index

    def _keep(self, step: Step) -> "_Recorded":
        if step not in self.steps:
            self.values.append(step(self.values))
            self.steps.append(step)
        return _Recorded(self, 2 + self.steps.index(step))


class _Recorded(NDArrayOperatorsMixin):
    """Stands in for an array, and notes what is done to it."""

    def __init__(self, recording: _Recording, index: int) -> None:
        self._recording = recording
        self.index = index
        self.shape: tuple[Any, ...] = (
            None,
            *np.shape(recording.values[index])[1:],
        )  # Nothing may depend on the number of windows.

    def __getitem__(self, key: Any) -> "_Recorded":
        windows, frames, *channels = key
        if any(part != slice(None) for part in (windows, *channels)):
            raise TypeError("it indexes an axis other than 1")
        if not isinstance(frames, slice):
            return self._recording.add("frame", self, indices=(range(self.shape[1])[frames],))
        if (frames.step or 1) < 0:
            raise TypeError("it takes frames backwards")
        return self._recording.add("frames", self, indices=frames.indices(self.shape[1]))

    def __getattr__(self, name: str) -> Callable[..., "_Recorded"]:
        if name not in POOLING:
            raise AttributeError(f"it uses .{name}")

        def pool(axis: int | None = None) -> _Recorded:
            if axis != 1:
                raise TypeError(f"it takes the {name} over an axis other than 1")
            return self._recording.add(name, self)

        return pool

    def clip(self, min: float | None = None, max: float | None = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("it hands the windows to other code")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "_Recorded":
        if method != "__call__" or options or ufunc.__name__ not in UNARY + BINARY:
            raise TypeError(f"it uses np.{ufunc.__name__}")
        return self._recording.add(ufunc.__name__, *inputs)

    def __array_function__(self, function: Callable, types: Any, args: tuple, options: dict) -> "_Recorded":
        first, *rest = args
        if function is np.hstack or (function is np.concatenate and [*rest, *options.values()] == [1]):
            return self._recording.add("concatenate", *first)
        if function.__name__ in (*POOLING, "clip"):
            return getattr(first, function.__name__)(*rest, **options)
        raise TypeError(f"it uses np.{function.__name__}")
