"""Samples to posteriors and hidden states: the interface, and its compiled CPU form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.engines.network import Network
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings

NO_SAMPLES = np.zeros(0, np.float32)

UNBOUNDED_REACH = 300  # What stands in for the reach of a GRU, a keyword graph or an unknown model.

Stream = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Engine(Protocol):
    """Posteriors are (frames, outputs) and hidden states (frames, padded H), both C-ordered float32."""

    settings: FeatureSettings
    hidden_dim: int
    outputs: int
    reach: int  # Earlier frames that a frame's output depends on.

    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors and hidden states of clips with `counts` frames, laid end to end."""

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Posteriors and hidden states of clips laid end to end, and each clip's number of frames."""

    def stream(self) -> Stream | None:
        """A function from one utterance's next samples to its next frames; None if it must come whole."""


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


class CompiledEngine:
    def __init__(self, settings: FeatureSettings, layers: Sequence[Layer], readout: Readout | None = None) -> None:
        self.settings, self.front_end, self.network = settings, FrontEnd(settings), Network(layers)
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
        cache, state, unused = self.network.new_cache(), self.readout.new_state(), NO_SAMPLES

        def advance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal unused
            features, unused = self.front_end.chunk(np.concatenate((unused, samples)))
            counts = np.array([len(features)])
            logits, hidden = self.network.run(features, counts, cache)
            return self.readout(logits, counts, state), hidden

        return advance
