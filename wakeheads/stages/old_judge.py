"""A score file's figures with their uncertainty, for sweeps and for `wakeheads compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wakeheads.metrics.alarms import AlarmsAt
from wakeheads.metrics.bootstrap import Resampler, depth_for, units_of
from wakeheads.metrics.operating_points import OperatingPoint, Trials, alarm_budget
from wakeheads.metrics.significance import Misses
from wakeheads.stages.evaluate import Tally, Truth, read_trials

HEADINGS = ("FRR %", "95% interval", "p against baseline", "FRR % at dev threshold", "FA/h at dev threshold")


@dataclass(frozen=True)
class Assessment:
    """`from_dev` is what a threshold picked on dev gives on this list."""

    paper: OperatingPoint
    tight: OperatingPoint
    from_dev: OperatingPoint | None
    misses: Misses


class Judge:
    """Assesses score files of one keyword on one or more test lists."""

    def __init__(self, truths: Sequence[Truth], fa_target: float, shift: int, frame_seconds: float) -> None:
        self.truths, self.fa_target, self.counting = truths, fa_target, (shift, frame_seconds)
        self.resamplers = []
        for truth in truths:
            units = units_of(truth.data.keys, [utterance.spk for utterance in truth.data.utterances])
            self.resamplers.append(Resampler(units, truth.is_positive, truth.seconds, fa_target))

    def assess(self, path: Path, dev_threshold: int | None = None) -> tuple[list[Assessment], Trials]:
        """An assessment for each list, and the first list's trials."""
        target, found = self.fa_target, []
        watches = [
            AlarmsAt(np.array([dev_threshold]), self.counting[0]) if dev_threshold else None for _ in self.truths
        ]
        depths = [depth_for(alarm_budget(target, truth.hours)) for truth in self.truths]
        tallies = [
            Tally(truth, depth, *self.counting, watch)
            for truth, depth, watch in zip(self.truths, depths, watches, strict=True)
        ]
        all_trials = read_trials(path, tallies)
        for trials, resampler, watch in zip(all_trials, self.resamplers, watches, strict=True):
            paper = trials.paper(target)
            from_dev = trials.with_alarms(dev_threshold, int(watch.counts[0])) if watch and dev_threshold else None
            found.append(
                Assessment(paper, trials.tight(target), from_dev, Misses.of(trials, paper.threshold, resampler))
            )
        return found, all_trials[0]


def pooled(by_keyword: Sequence[Sequence[Assessment]]) -> Misses:
    """The mean over each keyword's seeds, summed over the keywords."""
    return Misses.over_keywords([Misses.over_seeds([seed.misses for seed in seeds]) for seeds in by_keyword])


def statistics_cells(by_keyword: Sequence[Sequence[Assessment]], baseline: Misses | None) -> list[str]:
    """The cells under `HEADINGS`. FA/h is the mean over keywords and seeds."""
    misses = pooled(by_keyword)
    cells = [f"{misses.percent:.2f}", "{:.2f} to {:.2f}".format(*misses.interval())]
    cells.append(f"{misses.p_value(baseline):.2g}" if baseline else "")
    if not (points := [seed.from_dev for seeds in by_keyword for seed in seeds if seed.from_dev]):
        return [*cells, "", ""]
    frr = 100 * sum(point.misses for point in points) / sum(point.positives for point in points)
    return [*cells, f"{frr:.2f}", f"{np.mean([point.fa_per_hour for point in points]):.2f}"]
