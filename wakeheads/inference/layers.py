"""A frozen backbone as a flat list of layers, with its batch norms folded in."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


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
