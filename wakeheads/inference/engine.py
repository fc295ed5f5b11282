"""Samples to posteriors and hidden states: the interface, and its compiled CPU form."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.inference.kernels import sigmoid
from wakeheads.inference.layers import Layer
from wakeheads.inference.network import Network

NO_SAMPLES = np.zeros(0, np.float32)

Stream = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Engine(Protocol):
    """Posteriors are (frames, outputs) and hidden states (frames, padded H), both C-ordered float32."""

    settings: FeatureSettings
    hidden_dim: int
    outputs: int

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Posteriors and hidden states of clips laid end to end, and each clip's number of frames."""

    def stream(self) -> Stream | None:
        """A function from one utterance's next samples to its next frames; None if it must come whole."""


class CompiledEngine:
    def __init__(self, settings: FeatureSettings, layers: Sequence[Layer]) -> None:
        self.settings, self.front_end, self.network = settings, FrontEnd(settings), Network(layers)
        self.hidden_dim, self.outputs = self.network.hidden_dim, self.network.outputs

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, counts = self.front_end.batch(clips)
        logits, hidden = self.network.batch(features, counts)
        return sigmoid(logits), hidden, counts

    def stream(self) -> Stream:
        cache, unused = self.network.new_cache(), NO_SAMPLES

        def advance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal unused
            features, unused = self.front_end.chunk(np.concatenate((unused, samples)))
            logits, hidden = self.network.chunk(features, cache)
            return sigmoid(logits), hidden

        return advance
