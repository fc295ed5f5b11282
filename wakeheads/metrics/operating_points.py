"""The false-reject rate at a false-alarm budget."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wakeheads.formats.scores import ONE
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

    @cached_property
    def alarm_onsets(self) -> tuple[np.ndarray, np.ndarray]:
        from wakeheads.metrics.onsets import alarm_onsets  # A single operating point needs no Numba.

        return alarm_onsets(self.positions, self.scores, self.shift)

    def owners(self, positions: np.ndarray) -> np.ndarray:
        """The utterance at each position."""
        order = np.argsort(self.starts, kind="stable")
        return order[np.searchsorted(self.starts[order], positions, "right") - 1]

    def misses(self, thresholds: np.ndarray) -> np.ndarray:
        """A keyword utterance is missed if its highest score is under the threshold."""
        return np.searchsorted(np.sort(self.peaks[self.is_positive]), thresholds)

    def with_alarms(self, threshold: int, alarms: int) -> OperatingPoint:
        return OperatingPoint(
            threshold, alarms, self.hours, int(self.misses(np.array(threshold))), int(self.is_positive.sum())
        )

    def thresholds(self, budget: int) -> tuple[int, int]:
        """The paper's threshold and the tight one, for at most `budget` alarms.

        The tight one is the lowest positive one. The paper's is the lowest nonzero score of a negative
        or, if none will do, the tight one.
        """
        tight = highest_over_budget(self.positions, self.scores, budget, self.shift, self.floor) + 1
        within = self.scores[self.scores >= tight]
        return int(within.min()) if len(within) else tight, tight

    def paper(self, fa_target: float) -> OperatingPoint:
        return self._at(self.thresholds(alarm_budget(fa_target, self.hours))[0])

    def tight(self, fa_target: float) -> OperatingPoint:
        return self._at(self.thresholds(alarm_budget(fa_target, self.hours))[1])

    def _at(self, threshold: int) -> OperatingPoint:
        return self.with_alarms(threshold, count_alarms(self.positions[self.scores >= threshold], self.shift))

    def det_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Each FA/h that occurs, rising, and the lowest FRR % to be had at it."""
        onsets = np.sort(self.alarm_onsets[0])
        thresholds = np.unique(np.append(onsets, self.floor))[::-1] + 1
        alarms = len(onsets) - np.searchsorted(onsets, thresholds)
        return alarms / self.hours, 100 * self.misses(thresholds) / self.is_positive.sum()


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
