"""Resampling speakers or clips, with the threshold picked again in each resample.

A unit's weight in a resample is Poisson(1), computed from a hash. So no weights are stored, and every
score file, keyword and cleaning level sees the same resamples, which makes comparisons paired.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.metrics.points import alarm_budget
from wakeheads.metrics.trials import Trials
from wakeheads.metrics.walk import clips_at

RESAMPLES = 2000
_POISSON_BOUNDS = (np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 10)])) * 2**32).astype(np.uint64)


def units_of(keys: Sequence[str], speakers: Sequence[str | int | None]) -> np.ndarray:
    """A number for each clip's speaker or, where it has none, for itself; whatever the list's order."""
    names = (
        f"clip {key}" if speaker in (None, "") else f"speaker {speaker}"
        for key, speaker in zip(keys, speakers, strict=True)
    )
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.array([int.from_bytes(digest) for digest in digests], np.uint64)


def depth_for(fa_per_hour: float, hours: float) -> int:
    """Alarms to keep, so that resamples and curves reach well past the budget."""
    return 20 * alarm_budget(fa_per_hour, hours) + 200


class Resamples:
    """Of one list, for one keyword. `positives` and `hours` have each resample's keyword clips and negative hours."""

    def __init__(self, units: np.ndarray, is_positive: np.ndarray, seconds: np.ndarray) -> None:
        self.units = units
        distinct, members = np.unique(units, return_inverse=True)
        keywords = np.bincount(members, is_positive)
        negative_seconds = np.bincount(members, np.where(is_positive, 0, seconds))
        self.positives, resampled_seconds = _weighted_totals(distinct, keywords, negative_seconds, RESAMPLES)
        self.hours = resampled_seconds / 3600
        self._budgets: dict[float, np.ndarray] = {}

    def misses(self, trials: Trials, fa_per_hour: float, paper: bool = False) -> np.ndarray:
        """Each resample's misses at its own tight point, or its own paper's point."""
        if fa_per_hour not in self._budgets:
            self._budgets[fa_per_hour] = np.array([alarm_budget(fa_per_hour, hours) for hours in self.hours.tolist()])
        depth = depth_for(fa_per_hour, trials.hours)
        trials = trials.top(depth)
        if trials.depth is not None and trials.depth < depth:
            raise ValueError(f"these trials keep too few of the negatives' scores to resample {fa_per_hour:g} FA/h")
        onsets, alarm_clips = trials.onsets
        stops = trials.scores if paper else trials.scores[:0]  # The tight point is raised to no negative's score.
        stops, stop_units = self._rising(stops, clips_at(trials.positions))
        keywords = np.flatnonzero(trials.is_positive)
        peaks, peak_units = self._rising(trials.peaks[keywords], keywords)
        budgets = self._budgets[fa_per_hour]
        over_budget, raised_to = _thresholds(onsets, self.units[alarm_clips], stops, stop_units, trials.floor, budgets)
        missed = np.maximum(np.searchsorted(peaks, over_budget, "right"), np.searchsorted(peaks, raised_to, "left"))
        return _weight_of_first(peak_units[: missed.max()], missed)

    def _rising(self, scores: np.ndarray, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(scores, kind="stable")
        return scores[order].astype(np.float64), self.units[clips[order]]


@inline
def _weight(unit: np.uint64, resample: int) -> int:
    x = unit + np.uint64(resample + 1) * np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    weight = 0
    for i in range(len(_POISSON_BOUNDS)):
        weight += (x >> np.uint64(32)) >= _POISSON_BOUNDS[i]
    return weight


@kernel
def _weighted_totals(units: np.ndarray, a: np.ndarray, b: np.ndarray, resamples: int) -> tuple[np.ndarray, np.ndarray]:
    totals_a, totals_b = np.zeros(resamples), np.zeros(resamples)
    for i in range(len(units)):
        unit, own_a, own_b = units[i], a[i], b[i]
        for resample in range(resamples):
            weight = _weight(unit, resample)
            totals_a[resample] += weight * own_a
            totals_b[resample] += weight * own_b
    return totals_a, totals_b


@kernel
def _thresholds(
    onsets: np.ndarray,
    onset_units: np.ndarray,
    stops: np.ndarray,
    stop_units: np.ndarray,
    floor: float,
    budgets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In each resample, the highest onset over the budget, and the lowest drawn stop above it. Both inputs rise."""
    over_budget, raised_to = np.zeros(len(budgets)), np.zeros(len(budgets))
    for resample, budget in enumerate(budgets):
        over_budget[resample], raised_to[resample] = floor, -np.inf
        alarms = 0
        for i in range(len(onsets) - 1, -1, -1):
            alarms += _weight(onset_units[i], resample)
            if alarms > budget:
                over_budget[resample] = onsets[i]
                break
        for i in range(len(stops) - 1, -1, -1):
            if stops[i] <= over_budget[resample]:
                break
            if _weight(stop_units[i], resample):
                raised_to[resample] = stops[i]
    return over_budget, raised_to


@kernel
def _weight_of_first(units: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """In each resample, the total weight of its count of the first units."""
    totals = np.zeros(len(counts))
    for i in range(len(units)):
        unit = units[i]
        for resample in range(len(counts)):  # Innermost, so that it is vectorised.
            totals[resample] += _weight(unit, resample) * (i < counts[resample])
    return totals
