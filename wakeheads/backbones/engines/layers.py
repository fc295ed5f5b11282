"""A frozen backbone as a flat list of layers, with its batch norms folded in."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from wakeheads.compiled.vector import padded

MAX_HISTORY = 2**14  # Frames that one convolution may look back.


class Operation(IntEnum):
    DENSE = 0  # weight (taps, inputs, outputs): a causal convolution, or with one tap a linear layer
    DEPTHWISE = 1  # weight (taps, channels)
    RECURRENT = 2  # weight (1, H, 3H): a GRU's recurrence; its source holds the input's share of the gates


class Relu(IntEnum):
    NONE = 0
    BEFORE_SKIP = 1
    AFTER_SKIP = 2


@dataclass(frozen=True)
class Layer:
    """Value 0 is the features and value i + 1 the output of layer i. `skip` is a value to add, or -1.

    The last layer gives the logits, and its source is the hidden state.
    """

    operation: Operation
    weight: np.ndarray
    bias: np.ndarray
    source: int
    dilation: int = 1
    relu: Relu = Relu.NONE
    skip: int = -1

    @property
    def inputs(self) -> int:
        return self.weight.shape[1]

    @property
    def outputs(self) -> int:
        return self.inputs if self.operation == Operation.RECURRENT else self.weight.shape[-1]

    @property
    def cached_frames(self) -> int:
        """Rows of `inputs` floats that the layer carries from one chunk to the next."""
        return 1 if self.operation == Operation.RECURRENT else (len(self.weight) - 1) * self.dilation

    def to_bytes(self) -> bytes:
        """All that it computes by, for a digest."""
        wiring = [self.operation, self.source, self.dilation, self.relu, self.skip, *self.weight.shape]
        return np.array(wiring, "<i8").tobytes() + self.weight.tobytes() + self.bias.tobytes()


def check_layers(layers: Sequence[Layer], input_dim: int) -> None:
    """The kernels index by these shapes unchecked, so a list that comes from a file must pass this."""
    widths = [input_dim]
    for layer in layers:
        recurrent = layer.operation == Operation.RECURRENT
        stored = 3 * padded(layer.inputs) if recurrent else layer.outputs
        if not (
            layer.weight.ndim == (2 if layer.operation == Operation.DEPTHWISE else 3)
            and layer.weight.size
            and layer.bias.shape == layer.weight.shape[-1:] == (stored,)
            and 0 <= layer.source < len(widths)
            and widths[layer.source] == (stored if recurrent else layer.inputs)
            and (layer.skip == -1 or (0 <= layer.skip < len(widths) and widths[layer.skip] == layer.outputs))
            and layer.dilation >= 1
            and layer.cached_frames <= MAX_HISTORY
            and np.isfinite(layer.weight).all()
            and np.isfinite(layer.bias).all()
        ):
            raise ValueError(f"layer {len(widths) - 1} does not fit the layers before it")
        widths.append(layer.outputs)
    if layers[-1].operation != Operation.DENSE:
        raise ValueError("the last layer is not linear")
