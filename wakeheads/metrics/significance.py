"""Whether a gain is real: an interval for the FRR, and a paired test against the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from wakeheads.metrics.bootstrap import Resampler
from wakeheads.metrics.operating_points import Trials

TAIL = 0.025


@dataclass(frozen=True)
class Misses:
    """`missed` has an entry for each keyword utterance; the other two, weighted counts for each resample."""

    missed: np.ndarray
    resampled: np.ndarray
    resampled_positives: np.ndarray

    @classmethod
    def of(cls, trials: Trials, threshold: int, resampler: Resampler) -> "Misses":
        return cls(trials.peaks[trials.is_positive] < threshold, resampler.misses(trials), resampler.positives)

    @classmethod
    def over_seeds(cls, seeds: Sequence["Misses"]) -> "Misses":
        missed, resampled = np.mean([s.missed for s in seeds], axis=0), np.mean([s.resampled for s in seeds], axis=0)
        return cls(missed, resampled, seeds[0].resampled_positives)

    @classmethod
    def over_keywords(cls, keywords: Sequence["Misses"]) -> "Misses":
        totals = np.sum([(k.resampled, k.resampled_positives) for k in keywords], axis=0)
        return cls(np.concatenate([k.missed for k in keywords]), *totals)

    @property
    def percent(self) -> float:
        return 100 * self.missed.mean()

    def interval(self) -> tuple[float, float]:
        """95%, in percent: the percentile interval, but no narrower than the exact binomial one.

        Resamples cannot show a miss that the sample lacks, so alone they are too sure of small counts.
        """
        held = self.resampled_positives > 0
        low, high = np.quantile(self.resampled[held] / self.resampled_positives[held], [TAIL, 1 - TAIL])
        misses, hits = self.missed.sum(), len(self.missed) - self.missed.sum()
        exact_low = stats.beta.ppf(TAIL, misses, hits + 1) if misses else 0
        exact_high = stats.beta.ppf(1 - TAIL, misses + 1, hits) if hits else 1
        return 100 * min(low, exact_low), 100 * max(high, exact_high)

    def p_value(self, baseline: "Misses") -> float:
        """Two-sided: the paired bootstrap's, but no lower than the sign test's on the utterances that differ."""
        gains = (baseline.resampled - self.resampled)[self.resampled_positives > 0]
        resampled = 2 * (min((gains <= 0).sum(), (gains >= 0).sum()) + 1) / (len(gains) + 1)
        better, worse = (self.missed < baseline.missed).sum(), (self.missed > baseline.missed).sum()
        return float(min(max(resampled, 2 * stats.binom.cdf(min(better, worse), better + worse, 0.5)), 1))
