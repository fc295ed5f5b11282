"""The false-reject rate at a false-alarm budget."""

import math
from dataclasses import dataclass

import numpy as np

from wakeheads.io.score_kernels import ONE
from wakeheads.metrics.alarms import count_alarms, highest_over_budget

FEWEST_MEASURABLE_ALARMS = 3  # No alarm in H hours only shows, at 95%, a rate under 3 / H.


@dataclass(frozen=True)
class OperatingPoint:
    threshold: int
    alarms: int
    hours: float
    misses: int
    positives: int

    @property
    def fa_per_hour(self) -> float:
        return self.alarms / self.hours

    @property
    def frr_percent(self) -> float:
        return 100 * self.misses / self.positives

    def __str__(self) -> str:
        """The line that scripts parse."""
        return (
            f"threshold {self.threshold / ONE:.6f}  FA {self.alarms}/{self.hours:.2f}h = {self.fa_per_hour:.6f}/h"
            f"  FRR {self.misses}/{self.positives} = {self.frr_percent:.4f}%"
        )


@dataclass(frozen=True)
class Trials:
    """What a score file says about a list, exactly, for all thresholds over `floor`.

    `is_positive`, `seconds`, `peaks` and `starts` have an entry for each utterance: `peaks` its highest
    score, and `starts` the position of its first frame. `positions` and `scores` are negative frames.
    """

    is_positive: np.ndarray
    seconds: np.ndarray
    peaks: np.ndarray
    starts: np.ndarray
    positions: np.ndarray
    scores: np.ndarray
    floor: int
    shift: int

    @property
    def hours(self) -> float:
        return negative_hours(self.seconds, self.is_positive)

    def at(self, threshold: int) -> OperatingPoint:
        """A keyword utterance is missed if its highest score is under the threshold."""
        if threshold <= self.floor:
            raise ValueError(f"frames at or under {self.floor} were not kept")
        alarms = count_alarms(self.positions, self.scores, threshold, self.shift, -1)
        peaks = self.peaks[self.is_positive]
        return OperatingPoint(threshold, alarms, self.hours, int((peaks < threshold).sum()), len(peaks))

    def tight(self, fa_target: float) -> OperatingPoint:
        """The lowest positive six-decimal threshold within the budget."""
        budget = alarm_budget(fa_target, self.hours)
        return self.at(highest_over_budget(self.positions, self.scores, budget, self.shift, self.floor) + 1)

    def paper(self, fa_target: float) -> OperatingPoint:
        """The lowest nonzero negative score within the budget; if there is none, the tight point."""
        tight = self.tight(fa_target)
        within = self.scores[self.scores >= tight.threshold]
        return self.at(int(within.min())) if len(within) else tight


def negative_hours(seconds: np.ndarray, is_positive: np.ndarray) -> float:
    """Summed in list order, as compute_det.py does, so that the last digit agrees."""
    return float(np.cumsum(np.where(is_positive, 0, seconds))[-1]) / 3600


def alarm_budget(fa_target: float, hours: float) -> int:
    return math.floor(fa_target * hours + 1e-9)  # A sum of durations may fall just short of a whole hour.


def caveats(point: OperatingPoint, fa_target: float) -> list[str]:
    """What a reader of this figure must be told."""
    notes = []
    if (budget := alarm_budget(fa_target, point.hours)) < FEWEST_MEASURABLE_ALARMS and fa_target > 0:
        notes.append(
            f"too few negative hours to measure {fa_target:g} FA/h: {point.hours:.3g} h allow {budget} alarm(s);"
            f" it takes {FEWEST_MEASURABLE_ALARMS / fa_target:.3g} h or more"
        )
    if point.threshold >= ONE:
        notes.append("the threshold is in or above a tie at 1.000000, where six decimals cannot rank the scores")
    return notes
