"""Resampling speakers or clips, with the threshold picked again in each resample.

A unit's weight in a resample is Poisson(1), computed from a hash. So no weights are stored, and every
score file, keyword and cleaning level sees the same resamples, which makes comparisons paired.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.metrics.operating_points import Trials, alarm_budget

RESAMPLES = 2000
_POISSON_BOUNDS = (np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 10)])) * 2**32).astype(np.uint64)


def units_of(keys: Sequence[str], speakers: Sequence[str | int | None]) -> np.ndarray:
    """A number for each utterance's speaker or, where it has none, for itself; whatever the list's order."""
    names = (
        f"clip {key}" if speaker in (None, "") else f"speaker {speaker}"
        for key, speaker in zip(keys, speakers, strict=True)
    )
    return np.array(
        [int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) for name in names], np.uint64
    )


def depth_for(budget: int) -> int:
    """Alarms to keep, so that resamples and curves reach well past the budget."""
    return 20 * budget + 200


class Resampler:
    """For one list and keyword. `positives` has each resample's weighted number of keyword utterances."""

    def __init__(self, units: np.ndarray, is_positive: np.ndarray, seconds: np.ndarray, fa_target: float) -> None:
        self.units = units
        distinct, members = np.unique(units, return_inverse=True)
        keywords, others = np.bincount(members, is_positive), np.bincount(members, np.where(is_positive, 0, seconds))
        self.positives, negative_seconds = _weighted_totals(distinct, keywords, others, RESAMPLES)
        self.budgets = np.array([alarm_budget(fa_target, total / 3600) for total in negative_seconds])

    def misses(self, trials: Trials) -> np.ndarray:
        """Each resample's weighted misses at its own paper's operating point."""

        def rising(scores: np.ndarray, utterances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            order = np.argsort(scores, kind="stable")
            return scores[order], self.units[utterances[order]]

        (keywords,) = np.nonzero(trials.is_positive)
        onsets, positions = trials.alarm_onsets
        alarms = rising(onsets, trials.owners(positions))
        frames = rising(trials.scores, trials.owners(trials.positions))
        return _misses(*alarms, *frames, *rising(trials.peaks[keywords], keywords), trials.floor, self.budgets)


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
def _misses(
    onsets: np.ndarray,
    onset_units: np.ndarray,
    scores: np.ndarray,
    score_units: np.ndarray,
    peaks: np.ndarray,
    peak_units: np.ndarray,
    floor: int,
    budgets: np.ndarray,
) -> np.ndarray:
    misses = np.zeros(len(budgets))
    for resample, budget in enumerate(budgets):
        over, alarms = floor, 0
        for i in range(len(onsets) - 1, -1, -1):
            alarms += _weight(onset_units[i], resample)
            if alarms > budget:
                over = onsets[i]
                break
        threshold = over + 1
        for i in range(len(scores) - 1, -1, -1):
            if scores[i] <= over:
                break
            if _weight(score_units[i], resample):
                threshold = scores[i]
        for i in range(len(peaks)):
            if peaks[i] >= threshold:
                break
            misses[resample] += _weight(peak_units[i], resample)
    return misses
