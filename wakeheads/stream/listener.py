"""One live stream as `listen` and `serve` hear it: a detector, and the clips that it keeps."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from wakeheads.stream.candidates import Candidate
from wakeheads.stream.detector import Detection, Detector
from wakeheads.stream.saved_audio import Recorder, SaveFolder


class Wake(NamedTuple):
    """`decided` is when the detector fired, in seconds since the stream began."""

    detection: Detection
    decided: float


class Listener:
    """Reports and keeps only `keywords`, which at first are all the detector's."""

    def __init__(self, detector: Detector, folder: SaveFolder | None = None) -> None:
        self.keywords: Collection[str] = detector.keywords
        self._detector = detector.new_stream()
        self._recorder = Recorder(self._detector, folder) if folder else None

    def hear(self, samples: np.ndarray) -> list[Wake]:
        """The next (n, channels) floats."""
        if self._recorder:
            self._recorder.hear(samples)
        return self._wakes(self._detector.candidates(samples))

    def finish(self) -> list[Wake]:
        """Decide the stream's last frames."""
        wakes = self._wakes(self._detector.last_candidates())
        self.close()
        return wakes

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def _wakes(self, candidates: list[Candidate]) -> list[Wake]:
        detector = self._detector
        candidates = [found for found in candidates if detector.heads[found.head].keyword in self.keywords]
        alarms = detector.alarms(candidates)
        if self._recorder:
            self._recorder.note(candidates, alarms)
        return [Wake(detector.describe(alarm), alarm.decided / detector.sample_rate) for alarm in alarms]
