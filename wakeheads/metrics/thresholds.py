"""The one rule for a threshold to use: estimate the tail of the negatives' alarms, and read the threshold off it.

It is picked and applied on logits, which do not tie where scores saturate. A candidate fires at or over it.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wakeheads.metrics.points import too_few_hours, two_digits
from wakeheads.metrics.trials import Trials

FITTED_ALARMS = 8  # The tail is fitted to the highest alarms. More would overshoot where a head's logits level off.
DEEPEST_ALARMS = 1024  # Thresholds that give more alarms than this on the negatives are not offered.
PRIOR_SCALE, PRIOR_ALARMS = 1.0, 2  # A calibrated logit's odds fall by e with each unit; at most, this counts as two.
TIED = 1e-3  # Logits that differ by less in all are as good as equal.
LOWEST_RATE = 1e-4  # What a target of 0 FA/h stands for: about one alarm a year.
Z_95 = 1.96

# A few voices cause most false alarms, and short negatives mostly lack them. With no negatives at all, the rate to
# expect would be higher by this share, and its logarithm would have this much more variance. Both fall as
# 1 / (1 + hours). They were fitted to LibriSpeech speakers outside any test list: see docs/statistics.md.
UNHEARD_ALARMS, UNHEARD_VARIANCE = 2.0, 6.0


@dataclass(frozen=True)
class Tail:
    """False alarms an hour against the threshold, estimated from `hours` of negatives. It is small enough to store.

    At each of the rising `logits` it has the FA/h in `rates`, and in `errors` the standard error of that rate's
    logarithm. The logarithm is linear between them, and goes on so past the highest.
    """

    hours: float
    logits: tuple[float, ...]
    rates: tuple[float, ...]
    errors: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.logits) == len(self.rates) == len(self.errors) >= 2:
            raise ValueError("a tail needs two logits or more, and a rate and an error for each")
        is_finite = np.isfinite([self.hours, *self.logits, *self.rates, *self.errors]).all()
        is_ordered = (np.diff(self.logits) > 0).all() and (np.diff([*self.rates, 0]) < 0).all()
        if not is_finite or not is_ordered or self.hours <= 0:
            raise ValueError("a tail's numbers must be finite, with rising logits and falling, positive rates")

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Tail":
        return cls(stored["hours"], tuple(stored["logits"]), tuple(stored["rates"]), tuple(stored["errors"]))

    def logit_at(self, fa_per_hour: float) -> float:
        """The threshold for a rate. It is a float32, so that any precision compares with it alike."""
        if not 0 <= fa_per_hour < math.inf:
            raise ValueError(f"fa_per_hour must be a number from 0 up, not {fa_per_hour}")
        rarity = -math.log(max(fa_per_hour, LOWEST_RATE))
        return float(np.float32(_along(rarity, -np.log(self.rates), self.logits)))

    def rate_at(self, logit: float) -> float:
        """The FA/h to expect at a threshold. Under the lowest of `logits`, it is at least this."""
        return math.exp(_along(logit, self.logits, np.log(self.rates)))

    def threshold(self, fa_per_hour: float) -> "Threshold":
        logit = self.logit_at(fa_per_hour)
        rate = self.rate_at(logit)
        factor = math.exp(Z_95 * _along(logit, self.logits, self.errors))
        return Threshold(logit, rate, rate / factor, rate * factor, too_few_hours(fa_per_hour, self.hours), self)


@dataclass(frozen=True)
class Threshold:
    """A logit at which to fire, and the FA/h to expect on audio like the negatives, from `low` to `high` at 95%.

    `note` is empty unless there was too little audio.
    """

    logit: float
    fa_per_hour: float
    low: float
    high: float
    note: str
    tail: Tail

    def __str__(self) -> str:
        rate, low, high = (two_digits(value) for value in (self.fa_per_hour, self.low, self.high))
        return f"at logit {self.logit:.3f}, expect {rate} FA/h (95% interval {low} to {high})"


def pick_threshold(trials: Trials, fa_per_hour: float = 1) -> Threshold:
    """The threshold for use at a rate of false alarms, from a detector's logits on held-out clips."""
    return estimate_tail(trials).threshold(fa_per_hour)


def estimate_tail(trials: Trials) -> Tail:
    """From trials of logits. The highest alarms are taken to thin out exponentially, and lower ones are counted."""
    if not trials.hours:
        raise ValueError("a threshold needs negatives")
    onsets = trials.top(DEEPEST_ALARMS).onsets[0][::-1]
    if len(onsets) <= PRIOR_ALARMS:  # Too few to go by: suppose one more, where the head itself is undecided.
        onsets = np.sort(np.append(onsets, 0.0))[::-1]

    # The highest alarms' mean excess over the lowest of them is the scale on which they thin out.
    fitted = min(FITTED_ALARMS, len(onsets))
    base = onsets[fitted - 1]
    excess = (onsets[:fitted] - base).sum()
    # The prior fades as alarms come in, since only a logistic head's logits are on its scale. Ties show no scale.
    supposed = PRIOR_ALARMS * (FITTED_ALARMS - fitted) / (FITTED_ALARMS - 1) if excess > TIED else PRIOR_ALARMS
    evidence = fitted - 1 + supposed
    scale = (excess + supposed * PRIOR_SCALE) / evidence
    scales_beyond = np.arange(0, 12, 2)

    # Under the base, the n-th highest onset gives n alarms. A few such counts are kept, from the most, without ties.
    counts = np.unique(np.geomspace(fitted, len(onsets), 8).round().astype(int))[1:][::-1]
    counts = counts[np.diff([*onsets[counts - 1], base]) > 0]

    logits = np.append(onsets[counts - 1], base + scale * scales_beyond)
    alarms = np.append(counts, fitted * np.exp(-scales_beyond))
    variances = np.append(1 / counts, 1 / fitted + scales_beyond**2 / evidence)
    unheard = 1 / (1 + trials.hours)
    rates = alarms / trials.hours * (1 + UNHEARD_ALARMS * unheard)
    errors = np.sqrt(variances + UNHEARD_VARIANCE * unheard)
    return Tail(trials.hours, tuple(logits.tolist()), tuple(rates.tolist()), tuple(errors.tolist()))


def to_logits(scores: ArrayLike) -> np.ndarray:
    """Of scores from 0 to 1. A 0 never fires, and a 1 counts as the last step that float32 could have shown."""
    scores = np.clip(np.asarray(scores, np.float64), 0, 1 - 2.0**-25)
    with np.errstate(divide="ignore"):
        return np.log(scores) - np.log1p(-scores)


def to_scores(logits: ArrayLike) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def _along(x: float, xs: ArrayLike, ys: ArrayLike) -> float:
    """Linear between the points and past the last; level before the first."""
    xs, ys = np.asarray(xs), np.asarray(ys)
    last_slope = (ys[-1] - ys[-2]) / (xs[-1] - xs[-2])
    return float(np.interp(x, xs, ys) + last_slope * max(x - xs[-1], 0))
