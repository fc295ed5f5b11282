"""What every engine offers. An engine runs a backbone on many clips at once, or on a stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from wakeheads.frontend.settings import FeatureSettings

NO_SAMPLES = np.zeros(0, np.float32)
UNBOUNDED_REACH = 300  # What stands in for the reach of a GRU, a keyword graph or an unknown model.

Stream = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Engine(ABC):
    """Samples are float32 in ±1. Posteriors are (frames, outputs) and hidden states (frames, padded H)."""

    sample_rate: int
    frame_seconds: float
    hidden_dim: int
    outputs: int
    channel = 0  # The one that the stages take of a recording with several.

    @abstractmethod
    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Posteriors and hidden states of clips laid end to end, and each clip's number of frames."""

    def stream(self) -> Stream | None:
        """A function from one utterance's next samples to its next frames; None if it must come whole."""
        return None

    def in_blocks(self, blocks: Iterable[np.ndarray], threads: int) -> Iterator[tuple[np.ndarray, np.ndarray]] | None:
        """The frames that each block of one long utterance completes; None, with no block taken, as for `stream`."""
        advance = self.stream()
        return map(advance, blocks) if advance else None


class FeatureEngine(Engine):
    """An engine behind our own front end, so that it can also be given warped features."""

    reach: int  # Earlier frames that a frame's output depends on.

    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        self.sample_rate = settings.sample_rate
        self.frame_seconds = settings.frame_seconds

    @abstractmethod
    def from_features(self, features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors and hidden states of clips with `counts` frames, laid end to end."""
