"""An operating point: the counts at one threshold."""

import math
from dataclasses import dataclass

import numpy as np

FEWEST_MEASURABLE_ALARMS = 3  # No alarm in H hours only shows, at 95%, a rate under 3 / H.
TIE_AT_ONE = "the threshold is in or above a tie at 1.000000, where six decimals cannot rank the scores"


@dataclass(frozen=True)
class OperatingPoint:
    """`alarms` in `hours` of negatives, and `misses` among `positives` keyword clips. A rate of nothing is NaN."""

    threshold: float
    alarms: int
    hours: float
    misses: int
    positives: int

    @property
    def fa_per_hour(self) -> float:
        return self.alarms / self.hours if self.hours else math.nan

    @property
    def frr(self) -> float:
        """The false-reject rate, from 0 to 1."""
        return self.misses / self.positives if self.positives else math.nan

    @property
    def frr_percent(self) -> float:
        return 100 * self.misses / self.positives if self.positives else math.nan

    def __str__(self) -> str:
        """The line that scripts parse."""
        return (
            f"threshold {self.threshold:.6f}  FA {self.alarms}/{self.hours:.2f}h = {self.fa_per_hour:.6f}/h"
            f"  FRR {self.misses}/{self.positives} = {self.frr_percent:.4f}%"
        )


def two_digits(value: float) -> str:
    """Two significant digits, without an exponent."""
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def alarm_budget(fa_per_hour: float, hours: float) -> int:
    """The most false alarms that are within a rate."""
    if not 0 <= fa_per_hour < math.inf:
        raise ValueError(f"fa_per_hour must be a number from 0 up, not {fa_per_hour}")
    return math.floor(fa_per_hour * hours + 1e-9)  # A sum of durations may fall just short of a whole hour.


def too_few_hours(fa_per_hour: float, hours: float) -> str:
    """A note if the negatives are too short to measure this rate, and otherwise nothing."""
    budget = alarm_budget(fa_per_hour, hours)
    if budget >= FEWEST_MEASURABLE_ALARMS or not fa_per_hour:
        return ""
    return (
        f"too few negative hours to measure {fa_per_hour:g} FA/h: {hours:.3g} h allow {budget} alarm(s);"
        f" it takes {FEWEST_MEASURABLE_ALARMS / fa_per_hour:.3g} h or more"
    )


def caveats(point: OperatingPoint, fa_per_hour: float) -> list[str]:
    """What a reader must be told of a point that was picked on a score file."""
    notes = []
    if note := too_few_hours(fa_per_hour, point.hours):
        notes.append(note)
    if point.threshold >= 1:
        notes.append(TIE_AT_ONE)
    return notes
