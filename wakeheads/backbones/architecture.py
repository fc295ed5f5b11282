"""The shape of a backbone, as a checkpoint's tensors tell it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["ds_tcn", "tcn", "mdtc", "gru", "fsmn"]
State = Mapping[str, np.ndarray]

CLIP_CLASSIFIER_OUTPUT = "classifier.classifier.3.weight"  # Only a model that classifies whole clips has this.
OUTPUT_WEIGHTS = ("classifier.linear.weight", "backbone.out_linear2.linear.weight", CLIP_CLASSIFIER_OUTPUT)


@dataclass(frozen=True)
class Architecture:
    """`depth` counts TCN blocks, GRU or FSMN layers, or the blocks of one MDTC stack.

    An FSMN's kernel is its left and right orders together, and its H is the width before its last layer.
    """

    kind: Kind
    input_dim: int
    hidden_dim: int
    output_dim: int
    depth: int
    kernel_size: int = 0
    stacks: int = 0

    @property
    def longest_history(self) -> int:
        """The most frames that one convolution looks back."""
        dilation = 1 if self.kind == "fsmn" else 2 ** (self.depth - 1)
        return (self.kernel_size - 1) * dilation

    def __str__(self) -> str:
        depth = f"{self.stacks} stacks of {self.depth}" if self.stacks else f"{self.depth} layers"
        kernel = f", kernel {self.kernel_size}" if self.kernel_size else ""
        sizes = f"{self.input_dim} inputs, H {self.hidden_dim}, {self.output_dim} outputs"
        return f"{self.kind.upper().replace('_', '-')} ({sizes}, {depth}{kernel})"


def count_outputs(state: State) -> int:
    """0 if the last layer has none of wekws's names."""
    return next((len(state[name]) for name in OUTPUT_WEIGHTS if name in state and state[name].ndim), 0)


def infer_architecture(state: State) -> Architecture | None:
    """None if the tensors are not named as in one of wekws's five backbones."""
    try:
        shape = _fsmn(state) if "backbone.in_linear1.linear.weight" in state else _projected(state)
    except (KeyError, IndexError, ValueError):
        return None
    return shape if shape.output_dim and shape.depth else None


def _count(state: State, pattern: str) -> int:
    return len({match[1] for name in state if (match := re.match(pattern, name))})


def _fsmn(state: State) -> Architecture:
    _, input_dim = state["backbone.in_linear1.linear.weight"].shape
    output_dim, hidden_dim = state["backbone.out_linear2.linear.weight"].shape
    taps = sum(tensor.shape[2] for name, tensor in state.items() if name.startswith("backbone.fsmn.0.1.conv_"))
    return Architecture("fsmn", input_dim, hidden_dim, output_dim, _count(state, r"backbone\.fsmn\.(\d+)\."), taps)


def _projected(state: State) -> Architecture:
    """The four that begin with a linear layer to H."""
    hidden_dim, input_dim = state["preprocessing.out.0.weight"].shape
    sizes = (input_dim, hidden_dim, count_outputs(state))
    if layers := _count(state, r"backbone\.weight_ih_l(\d+)$"):
        return Architecture("gru", *sizes, depth=layers)
    if blocks := _count(state, r"backbone\.network\.(\d+)\."):
        kind: Kind = "ds_tcn" if "backbone.network.0.cnn.3.weight" in state else "tcn"
        return Architecture(kind, *sizes, depth=blocks, kernel_size=state["backbone.network.0.cnn.0.weight"].shape[2])
    return Architecture(
        "mdtc",
        *sizes,
        depth=_count(state, r"backbone\.blocks\.0\.res_blocks\.(\d+)\."),
        kernel_size=state["backbone.preprocessor.conv1.conv.weight"].shape[2],
        stacks=_count(state, r"backbone\.blocks\.(\d+)\."),
    )
