"""The table of wekws's compute_det.py, byte for byte."""

import numpy as np

from wakeheads.io.score_kernels import ONE
from wakeheads.metrics.alarms import add_alarms
from wakeheads.metrics.operating_points import Trials


class SteppedAlarms:
    """Alarm counts at thresholds that grow by repeated float addition, rounding errors and all."""

    def __init__(self, step: float, shift: int) -> None:
        grown = np.cumsum(np.concatenate([[0.0], np.full(int(1 / step) + 1, step)]))
        self.thresholds, self.shift = grown[grown <= 1.0], shift
        nearest = np.rint(self.thresholds * ONE)
        self.millionths = (nearest + (nearest / ONE < self.thresholds)).astype(np.int64)
        self.counts = np.zeros(len(self.thresholds), np.int64)

    def add(self, positions: np.ndarray, scores: np.ndarray, frame_counts: np.ndarray) -> None:
        self.counts[0] += (-(-frame_counts // self.shift)).sum()  # At 0, zeros count too.
        add_alarms(positions.copy(), scores.copy(), self.millionths[1:], self.shift, self.counts[1:])

    def format(self, trials: Trials) -> str:
        peaks = np.sort(trials.peaks[trials.is_positive])
        frr = np.searchsorted(peaks, self.millionths) / len(peaks)
        rows = zip(self.thresholds, np.maximum(self.counts, 1e-6) / trials.hours, frr, strict=True)
        return "".join("{:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
