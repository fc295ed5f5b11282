"""Trials that are taken in a part at a time, in memory that does not grow with the scores."""

import math
from dataclasses import replace

import numpy as np

from wakeheads.metrics.trials import Trials
from wakeheads.metrics.walk import positions_of

FRAMES_BETWEEN_PRUNINGS = 2**12


class Tally:
    """Gathers a score file's scores. The trials are exact up to `depth` alarms, and from `lowest_threshold` up."""

    def __init__(self, empty: Trials, depth: int, lowest_threshold: float = math.inf) -> None:
        self._trials, self._depth, self._lowest_threshold = empty, depth, lowest_threshold
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_frames = 0

    @property
    def floor(self) -> float:
        """A negative's scores at or under this no longer matter."""
        return self._trials.floor

    def add_peaks(self, clips: np.ndarray, peaks: np.ndarray) -> None:
        self._trials.peaks[clips] = peaks

    def add_negatives(self, clips: np.ndarray, frames: np.ndarray, scores: np.ndarray) -> None:
        matters = scores > self.floor
        self._waiting.append((positions_of(clips[matters], frames[matters]), scores[matters]))
        self._waiting_frames += int(matters.sum())
        if self._waiting_frames > FRAMES_BETWEEN_PRUNINGS + len(self._trials.scores):
            self.trials()

    def trials(self) -> Trials:
        positions = np.concatenate([self._trials.positions, *(part for part, _ in self._waiting)])
        scores = np.concatenate([self._trials.scores, *(part for _, part in self._waiting)])
        order = np.argsort(positions, kind="stable")
        everything = replace(self._trials, positions=positions[order], scores=scores[order])
        self._trials = everything.top(self._depth, self._lowest_threshold)
        self._waiting, self._waiting_frames = [], 0
        return self._trials
