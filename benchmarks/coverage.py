"""How often the 95% interval holds the true FRR, and how often the paired test is fooled.

Usage: python -m benchmarks.coverage

Clip scores are normal, with a share of their variance common to a speaker, so the true FRR at the true
1 FA/h threshold is known. Two systems share half of each clip's variance.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from wakeheads.formats.markup import markdown_table
from wakeheads.metrics import Trials
from wakeheads.metrics.resampling import Resamples
from wakeheads.metrics.uncertainty import Misses

NEGATIVES = 4000
SCENARIOS = [  # Speakers (0 for unknown), positives, alarms allowed, the speaker's share of variance, true FRR.
    (0, 140, 6, 0.0, 0.01),
    (0, 140, 6, 0.0, 0.05),
    (0, 2500, 23, 0.0, 0.02),
    (40, 700, 6, 0.3, 0.03),
    (500, 2500, 23, 0.3, 0.02),
    (10, 140, 3, 0.3, 0.05),
]


class Rates(NamedTuple):
    coverage: float
    false_discoveries: float  # p < 0.05 between equally good systems
    power: float  # p < 0.05 against a system with a fifth of the misses


def simulate(speakers: int, positives: int, alarms: int, speaker_share: float, frr: float, runs: int) -> Rates:
    random, size = np.random.default_rng(0), positives + NEGATIVES
    clips = np.arange(size)
    is_positive = clips < positives
    seconds = np.full(size, (alarms + 0.5) * 3600 / NEGATIVES)
    true_threshold = stats.norm.isf((alarms + 0.5) / NEGATIVES)
    half_spread = np.sqrt((1 - speaker_share) / 2)

    def system(common: np.ndarray, own_frr: float, resamples: Resamples) -> Misses:
        scores = common + random.normal(0, half_spread, size) + is_positive * (true_threshold + stats.norm.isf(own_frr))
        trials = Trials.from_candidates(clips, np.zeros(size), scores, is_positive=is_positive, seconds=seconds)
        return Misses.of(trials, resamples, fa_per_hour=1)

    outcomes = []
    for _ in range(runs):
        who = random.integers(speakers, size=size) if speakers else clips
        resamples = Resamples(random.integers(2**63, size=size, dtype=np.uint64)[who], is_positive, seconds)
        voices = random.normal(0, np.sqrt(speaker_share), (size, 2))[who, is_positive.astype(int)]
        common = voices + random.normal(0, half_spread, size)
        baseline, equal, better = (system(common, own, resamples) for own in (frr, frr, frr / 5))
        low, high = baseline.interval()
        outcomes.append((low <= frr <= high, equal.p_value(baseline) < 0.05, better.p_value(baseline) < 0.05))
    return Rates(*np.mean(outcomes, axis=0))


if __name__ == "__main__":
    grid = [["Speakers", "Positives", "Alarms allowed", "True FRR %", "Coverage %", "False discoveries %", "Power %"]]
    for scenario in SCENARIOS:
        rates = (f"{100 * rate:.1f}" for rate in simulate(*scenario, runs=400))
        grid.append([str(scenario[0] or "unknown"), *map(str, scenario[1:3]), f"{100 * scenario[4]:g}", *rates])
    print(markdown_table("400 simulated test sets for each row", grid, 1), end="")
