"""The shape of a backbone, as a checkpoint's tensors tell it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["ds_tcn", "tcn", "mdtc", "gru"]


@dataclass(frozen=True)
class Architecture:
    """`depth` counts TCN blocks, GRU layers, or the blocks of one MDTC stack."""

    kind: Kind
    input_dim: int
    hidden_dim: int
    output_dim: int
    depth: int
    kernel_size: int = 0
    stacks: int = 0

    def __str__(self) -> str:
        depth = f"{self.stacks} stacks of {self.depth}" if self.stacks else f"{self.depth} layers"
        kernel = f", kernel {self.kernel_size}" if self.kernel_size else ""
        sizes = f"{self.input_dim} inputs, H {self.hidden_dim}, {self.output_dim} outputs"
        return f"{self.kind.upper().replace('_', '-')} ({sizes}, {depth}{kernel})"


def infer_architecture(state: Mapping[str, Any]) -> Architecture | None:
    """None if the tensors are not named as in one of wekws's four max-pooling backbones."""

    def count(pattern: str) -> int:
        return len({match[1] for name in state if (match := re.match(pattern, name))})

    try:
        hidden_dim, input_dim = state["preprocessing.out.0.weight"].shape
        sizes = (input_dim, hidden_dim, state["classifier.linear.weight"].shape[0])
        if layers := count(r"backbone\.weight_ih_l(\d+)$"):
            return Architecture("gru", *sizes, layers)
        if blocks := count(r"backbone\.network\.(\d+)\."):
            kind: Kind = "ds_tcn" if "backbone.network.0.cnn.3.weight" in state else "tcn"
            return Architecture(kind, *sizes, blocks, state["backbone.network.0.cnn.0.weight"].shape[2])
        kernel_size = state["backbone.preprocessor.conv1.conv.weight"].shape[2]
        depth = count(r"backbone\.blocks\.0\.res_blocks\.(\d+)\.")
        return Architecture("mdtc", *sizes, depth, kernel_size, count(r"backbone\.blocks\.(\d+)\."))
    except (KeyError, IndexError, ValueError):
        return None
