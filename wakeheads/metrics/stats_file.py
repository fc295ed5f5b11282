"""The table of wekws's compute_det.py, byte for byte."""

import numpy as np

from wakeheads.formats.scores import ONE
from wakeheads.metrics.alarms import AlarmsAt
from wakeheads.metrics.operating_points import Trials


class SteppedAlarms(AlarmsAt):
    """The thresholds grow by repeated float addition, rounding errors and all."""

    def __init__(self, step: float, shift: int) -> None:
        grown = np.cumsum(np.concatenate([[0.0], np.full(int(1 / step) + 1, step)]))
        self.as_floats = grown[grown <= 1.0]
        nearest = np.rint(self.as_floats * ONE)
        super().__init__((nearest + (nearest / ONE < self.as_floats)).astype(np.int64), shift)

    def format(self, trials: Trials) -> str:
        frr = trials.misses(self.thresholds) / trials.is_positive.sum()
        rows = zip(self.as_floats, np.maximum(self.counts, 1e-6) / trials.hours, frr, strict=True)
        return "".join("{:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
