"""The two frozen networks that every phrase shares, as functions of samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.heads.verifier.steps_head import StepsHead

FRAMES_PER_STEP = 2


class AlwaysOn:
    """The distilled encoder. Its `states` are its hidden ones, in axes that measure Whisper's as they are predicted.

    A head's decay then weighs each direction as it does for the verifier.
    """

    def __init__(self, backbone: Backbone) -> None:
        engine = backbone.exportable()
        self.settings, self.digest = engine.settings, backbone.digest
        *self._trunk, self._prediction = engine.network.layers
        weight = self._prediction.weight[0].astype(np.float64)
        axes = np.linalg.svd(weight, full_matrices=False)[2].T
        axes *= np.sign(axes.sum(axis=0))  # LAPACK may choose either sign.
        self._basis = (weight @ axes).astype(np.float32)
        self._offset = (self._prediction.bias @ axes).astype(np.float32)
        to_states = replace(self._prediction, weight=self._basis[None], bias=self._offset)
        self._backbone = Backbone.from_layers(self.settings, [*self._trunk, to_states])

    def states(self, samples: np.ndarray) -> np.ndarray:
        """(frames, width), one for every 40 ms."""
        return self._backbone.logits(samples)

    def with_heads(self, heads: Sequence[StepsHead]) -> list[Layer]:
        """The encoder's layers, and a last one whose outputs are these heads' logits."""
        steps = max(head.steps for head in heads)
        weights = np.stack([np.pad(head.weight, ((steps - head.steps, 0), (0, 0))) for head in heads], axis=2)
        biases = np.einsum("w,swk->k", self._offset, weights) + [head.bias for head in heads]
        proposing = Layer(
            Operation.DENSE,
            weight=np.ascontiguousarray(self._basis @ weights, np.float32),
            bias=biases.astype(np.float32),
            source=self._prediction.source,
            dilation=FRAMES_PER_STEP,
        )
        return [*self._trunk, proposing]

    def heads_of(self, layers: Sequence[Layer]) -> list[StepsHead] | None:
        """The reverse of `with_heads`. None if the layers are not this encoder's."""
        *trunk, proposing = layers
        if [layer.to_bytes() for layer in trunk] != [layer.to_bytes() for layer in self._trunk]:
            return None
        weights = np.linalg.solve(self._basis.astype(np.float64), proposing.weight)
        biases = proposing.bias - np.einsum("w,swk->k", self._offset, weights)
        return [StepsHead(weights[..., i].astype(np.float32), float(bias)) for i, bias in enumerate(biases)]
