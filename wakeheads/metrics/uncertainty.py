"""Whether a gain is real: an interval for the false-reject rate, and a paired test against a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wakeheads.metrics.trials import Trials

if TYPE_CHECKING:
    from wakeheads.metrics.resampling import Resamples

EACH_SIDE = 0.025  # Of a 95% interval.

Speakers = Sequence[str | int | None]


@dataclass(frozen=True)
class Misses:
    """`missed` has an entry for each keyword clip; the other two, a count for each resample."""

    missed: np.ndarray
    resampled: np.ndarray
    resampled_positives: np.ndarray

    @classmethod
    def of(cls, trials: Trials, resamples: "Resamples", fa_per_hour: float, paper: bool = False) -> "Misses":
        """At the tight point, or the paper's."""
        point = trials.paper(fa_per_hour) if paper else trials.tight(fa_per_hour)
        return cls(trials.missed(point.threshold), resamples.misses(trials, fa_per_hour, paper), resamples.positives)

    @classmethod
    def over_seeds(cls, seeds: Sequence["Misses"]) -> "Misses":
        missed = np.mean([seed.missed for seed in seeds], axis=0)
        resampled = np.mean([seed.resampled for seed in seeds], axis=0)
        return cls(missed, resampled, seeds[0].resampled_positives)

    @classmethod
    def over_keywords(cls, keywords: Sequence["Misses"]) -> "Misses":
        missed = np.concatenate([keyword.missed for keyword in keywords])
        resampled = np.sum([keyword.resampled for keyword in keywords], axis=0)
        return cls(missed, resampled, np.sum([keyword.resampled_positives for keyword in keywords], axis=0))

    @property
    def frr(self) -> float:
        return float(self.missed.mean())

    def interval(self) -> tuple[float, float]:
        """95%: the percentile interval of the FRR, but no narrower than an exact binomial one.

        Resamples cannot show a miss that the sample lacks, so alone they are too sure of small counts. The binomial
        is of as many independent clips as would vary like the resamples, and of no more than there are.
        """
        from scipy.special import betaincinv

        low, high = self._percentiles(self.resampled)
        clips, variance = float(len(self.missed)), self._rates(self.resampled).var()
        if 0 < self.frr < 1 and variance:
            clips = min(clips, self.frr * (1 - self.frr) / variance)
        misses, hits = clips * self.frr, clips * (1 - self.frr)
        exact_low = betaincinv(misses, hits + 1, EACH_SIDE) if misses else 0
        exact_high = betaincinv(misses + 1, hits, 1 - EACH_SIDE) if hits else 1
        return float(min(low, exact_low)), float(max(high, exact_high))

    def gain_interval(self, baseline: "Misses") -> tuple[float, float]:
        """95%, of the baseline's FRR less this one: the percentile interval of the paired resamples."""
        return self._percentiles(baseline.resampled - self.resampled)

    def p_value(self, baseline: "Misses") -> float:
        """Two-sided: the paired bootstrap's, but no lower than the sign test's on the clips that differ."""
        from scipy.special import bdtr

        gains = (baseline.resampled - self.resampled)[self.resampled_positives > 0]
        rarer_side = min((gains <= 0).sum(), (gains >= 0).sum())
        by_resampling = 2 * (rarer_side + 1) / (len(gains) + 1)
        better = (self.missed < baseline.missed).sum()
        worse = (self.missed > baseline.missed).sum()
        by_signs = 2 * bdtr(min(better, worse), better + worse, 0.5)
        return float(min(max(by_resampling, by_signs), 1))

    def _rates(self, counts: np.ndarray) -> np.ndarray:
        drawn = self.resampled_positives > 0
        return counts[drawn] / self.resampled_positives[drawn]

    def _percentiles(self, counts: np.ndarray) -> tuple[float, float]:
        low, high = np.quantile(self._rates(counts), [EACH_SIDE, 1 - EACH_SIDE])
        return float(low), float(high)


def frr_interval(
    trials: Trials, fa_per_hour: float = 1, speakers: Speakers | None = None, *, paper: bool = False
) -> tuple[float, float]:
    """The 95% interval of the FRR at the tight point, or the paper's, from 0 to 1.

    `speakers` names each clip's speaker, or None. A speaker's clips are resampled together.
    """
    return Misses.of(trials, _resamples(trials, speakers), fa_per_hour, paper).interval()


def paired_test(
    trials: Trials, baseline: Trials, fa_per_hour: float = 1, speakers: Speakers | None = None, *, paper: bool = False
) -> float:
    """The two-sided p-value for a difference in FRR between two detectors on the same clips, in the same order."""
    if not np.array_equal(trials.is_positive, baseline.is_positive):
        raise ValueError("a paired test needs both detectors' scores for the same clips, in the same order")
    resamples = _resamples(trials, speakers)
    own, other = (Misses.of(each, resamples, fa_per_hour, paper) for each in (trials, baseline))
    return own.p_value(other)


def _resamples(trials: Trials, speakers: Speakers | None) -> "Resamples":
    from wakeheads.metrics.resampling import Resamples, units_of  # Only resampling needs Numba.

    keys = [str(number) for number in range(len(trials.seconds))]
    if not trials.is_positive.any():
        raise ValueError("a false-reject rate needs at least one positive")
    if speakers is not None and len(speakers) != len(keys):
        raise ValueError(f"speakers must have one entry for each of the {len(keys)} clips")
    units = units_of(keys, [None] * len(keys) if speakers is None else speakers)
    return Resamples(units, trials.is_positive, trials.seconds)
