"""Samples to posteriors and hidden states, in compiled code on the CPU."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wakeheads.backbones.engines.interface import NO_SAMPLES, UNBOUNDED_REACH, FeatureEngine, Stream
from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.backbones.engines.network import Network
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.parallel import thread_map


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


def remembers_for_ever(layers: Sequence[Layer], readout: Readout | None) -> bool:
    return readout is not None or any(layer.operation == Operation.RECURRENT for layer in layers)


def reach_of(layers: Sequence[Layer], readout: Readout | None) -> int:
    reach = sum(layer.cached_frames for layer in layers)
    return reach + UNBOUNDED_REACH if remembers_for_ever(layers, readout) else reach


class CompiledEngine(FeatureEngine):
    def __init__(self, settings: FeatureSettings, layers: Sequence[Layer], readout: Readout | None = None) -> None:
        super().__init__(settings)
        self.front_end = FrontEnd(settings)
        self.network = Network(layers)
        self.readout = readout or Sigmoid(self.network.outputs)
        self.hidden_dim = self.network.hidden_dim
        self.outputs = self.readout.outputs
        self._can_start_anywhere = not remembers_for_ever(layers, readout)
        self.reach = reach_of(layers, readout)

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, counts = self.front_end.batch(clips)
        posteriors, hidden = self.from_features(features, counts)
        return posteriors, hidden, counts

    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, hidden = self.network.run(features, counts)
        return self.readout(logits, counts, self.readout.new_state()), hidden

    def stream(self) -> Stream:
        next_features = self.front_end.stream()
        cache = self.network.new_cache()
        state = self.readout.new_state()

        def advance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = next_features(samples)
            logits, hidden = self.network.advance(features, cache)
            return self.readout(logits, np.array([len(features)]), state), hidden

        return advance

    def in_blocks(self, blocks: Iterable[np.ndarray], threads: int) -> Iterator[tuple[np.ndarray, np.ndarray]] | None:
        """Given all the frames that it depends on, a frame has the same bits wherever the network starts."""
        if threads == 1 or not self._can_start_anywhere:
            return super().in_blocks(blocks, threads)

        def run(excerpt: tuple[np.ndarray, int]) -> tuple[np.ndarray, np.ndarray]:
            samples, repeated = excerpt
            posteriors, hidden, _ = self.batch([samples])
            return posteriors[repeated:], hidden[repeated:]

        return thread_map(run, self._excerpts(blocks), threads)

    def _excerpts(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
        """Each block with the samples that its frames depend on, and the number of earlier frames in those."""
        settings = self.settings
        lead_in = self.reach + settings.left_context + 1
        kept, repeated = NO_SAMPLES, 0
        for block in blocks:
            samples = np.concatenate((kept, block))
            yield samples, repeated
            frames = int(settings.frame_counts(np.array(len(samples))))
            repeated = min(frames, lead_in)
            kept = samples[(frames - repeated) * settings.frame_skip * settings.hop_samples :]
