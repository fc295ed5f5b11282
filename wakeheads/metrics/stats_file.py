"""The table of wekws's compute_det.py, byte for byte."""

import numpy as np

from wakeheads.metrics.trials import Trials
from wakeheads.metrics.walk import find_alarms


class SteppedAlarms:
    """Alarm counts at each step from 0 to 1. The thresholds grow by repeated addition, rounding errors and all."""

    def __init__(self, step: float, window_shift: int) -> None:
        grown = np.cumsum(np.append(0.0, np.full(int(1 / step) + 1, step)))
        self.thresholds, self.window_shift = grown[grown <= 1.0], window_shift
        self.counts = np.zeros(len(self.thresholds), np.int64)
        self.lowest_threshold = step  # The one at 0 needs no scores.

    def add(self, positions: np.ndarray, scores: np.ndarray, frame_counts: np.ndarray) -> None:
        """Whole negatives: their scores that reach `lowest_threshold`, and each one's number of frames."""
        self.counts[0] += np.ceil(frame_counts / self.window_shift).astype(np.int64).sum()  # At 0, zeros count too.
        reached = np.searchsorted(self.thresholds, scores, "right")  # How many thresholds each frame reaches.
        counted = 1
        while len(reached := reached[left := reached > counted]):
            positions = positions[left]
            alarms = find_alarms(positions, self.window_shift)
            unchanged_until = reached[alarms].min()  # While its alarms stay, the walk is the same.
            self.counts[counted:unchanged_until] += len(alarms)
            counted = unchanged_until

    def format(self, trials: Trials) -> str:
        peaks = np.sort(trials.peaks[trials.is_positive])
        frr = np.searchsorted(peaks, self.thresholds) / len(peaks)
        fa_per_hour = np.maximum(self.counts, 1e-6) / trials.hours
        rows = zip(self.thresholds, fa_per_hour, frr, strict=True)
        return "".join("{:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
