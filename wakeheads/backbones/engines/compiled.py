"""Samples to posteriors and hidden states, in compiled code on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wakeheads.backbones.engines.interface import NO_SAMPLES as NO_SAMPLES
from wakeheads.backbones.engines.interface import UNBOUNDED_REACH, FeatureEngine, Stream
from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.engines.network import Network
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings

Engine = FeatureEngine


class Readout(Protocol):
    """Logits to posteriors, for clips laid end to end. The first clip continues `state`."""

    outputs: int

    def new_state(self) -> Any: ...

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: Any) -> np.ndarray: ...


@dataclass
class Sigmoid:
    outputs: int

    def new_state(self) -> None:
        return None

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: None) -> np.ndarray:
        return sigmoid(logits)


def reach_of(layers: Sequence[Layer], readout: Readout | None) -> int:
    unbounded = readout or any(layer.operation == Operation.RECURRENT for layer in layers)
    return sum(layer.cached_frames for layer in layers) + UNBOUNDED_REACH * bool(unbounded)


class CompiledEngine(FeatureEngine):
    def __init__(self, settings: FeatureSettings, layers: Sequence[Layer], readout: Readout | None = None) -> None:
        super().__init__(settings)
        self.front_end = FrontEnd(settings)
        self.network = Network(layers)
        self.readout = readout or Sigmoid(self.network.outputs)
        self.hidden_dim, self.outputs = self.network.hidden_dim, self.readout.outputs
        self.reach = reach_of(layers, readout)

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, counts = self.front_end.batch(clips)
        return *self.from_features(features, counts), counts

    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, hidden = self.network.run(features, counts, self.network.new_cache())
        return self.readout(logits, counts, self.readout.new_state()), hidden

    def stream(self) -> Stream:
        next_features = self.front_end.stream()
        cache = self.network.new_cache()
        state = self.readout.new_state()

        def advance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = next_features(samples)
            counts = np.array([len(features)])
            logits, hidden = self.network.run(features, counts, cache)
            return self.readout(logits, counts, state), hidden

        return advance
