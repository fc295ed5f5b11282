"""A detector's figures on a list with their uncertainty, for sweeps and for `wakeheads compare`."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.markup import Table
from wakeheads.metrics import OperatingPoint, Threshold, Trials, by_group, caveats, pick_threshold, to_logits
from wakeheads.metrics.points import two_digits
from wakeheads.metrics.resampling import Resamples, depth_for, units_of
from wakeheads.metrics.thresholds import DEEPEST_ALARMS
from wakeheads.metrics.uncertainty import Misses
from wakeheads.stages.evaluate import ScoredFile, Truth, written_threshold
from wakeheads.stages.groups import ByGroup, added, group_names, side_by_side

HEADINGS = ("FRR %", "95% interval", "p against baseline")
DEV_HEADINGS = ("FRR % at dev threshold", "FA/h at dev threshold", "FA/h expected from dev")


@dataclass(frozen=True)
class InUse:
    """A threshold that was picked on dev, and what it gives on the test list."""

    picked: Threshold
    point: OperatingPoint


@dataclass(frozen=True)
class Assessment:
    """One detector on one list, at one budget. `misses` and `groups`, by field, are at the tight point."""

    fa_target: float
    paper: OperatingPoint
    tight: OperatingPoint
    paper_misses: Misses
    misses: Misses
    groups: dict[str, ByGroup]
    in_use: InUse | None


class Assessor:
    """Assesses any number of detectors on one list, for one keyword. All see the same resamples."""

    def __init__(self, truth: Truth, fields: Sequence[str] = ()) -> None:
        self.truth = truth
        self._groups = {field: group_names(truth.data, field) for field in fields}
        units = units_of(truth.data.keys, [utterance.spk for utterance in truth.data.utterances])
        self._resamples = Resamples(units, truth.is_positive, truth.seconds)

    def assess(self, trials: Trials, fa_target: float, in_use: InUse | None = None) -> Assessment:
        tight = trials.tight(fa_target)
        return Assessment(
            fa_target,
            paper=trials.paper(fa_target),
            tight=tight,
            paper_misses=Misses.of(trials, self._resamples, fa_target, paper=True),
            misses=Misses.of(trials, self._resamples, fa_target),
            groups={field: by_group(trials, tight.threshold, names) for field, names in self._groups.items()},
            in_use=in_use,
        )


def pooled(by_keyword: Sequence[Sequence[Assessment]]) -> Misses:
    """At the tight point: the mean over each keyword's seeds, summed over the keywords."""
    return Misses.over_keywords([Misses.over_seeds([seed.misses for seed in seeds]) for seeds in by_keyword])


def statistics_cells(misses: Misses, baseline: Misses | None) -> list[str]:
    """The cells under `HEADINGS`."""
    low, high = misses.interval()
    p_value = f"{misses.p_value(baseline):.2g}" if baseline else ""
    return [f"{100 * misses.frr:.2f}", f"{100 * low:.2f} to {100 * high:.2f}", p_value]


def dev_cells(assessments: Sequence[Assessment]) -> list[str]:
    """The cells under `DEV_HEADINGS`, as means over keywords and seeds."""
    uses = [assessment.in_use for assessment in assessments if assessment.in_use]
    measured = statistics.fmean(use.point.fa_per_hour for use in uses)
    forecasts = [(use.picked.fa_per_hour, use.picked.low, use.picked.high) for use in uses]
    expected, low, high = map(two_digits, np.mean(forecasts, axis=0))
    frr = added([use.point for use in uses]).frr_percent
    return [f"{frr:.2f}", f"{measured:.2f}", f"{expected} ({low} to {high})"]


def mean_and_std(values: Sequence[float], digits: int) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def threshold_from_file(file: ScoredFile, dev: Truth, fa_target: float) -> Threshold:
    """The one rule for a threshold, on the logits of a dev list's written scores."""
    [trials] = file.trials([dev], DEEPEST_ALARMS)
    return pick_threshold(trials.rescaled(to_logits), fa_target)


def compare(
    files: Sequence[ScoredFile],
    truth: Truth,
    fa_target: float,
    thresholds: Sequence[Threshold] = (),
    fields: Sequence[str] = (),
    group_seeds: bool = True,
) -> tuple[list[Table], list[str]]:
    """Tables that set the files beside the first, and notes. `thresholds` has one for each file, or none."""
    assessor, assessments = Assessor(truth, fields), []
    for number, file in enumerate(files):
        picked = thresholds[number] if thresholds else None
        lowest = written_threshold(picked.logit) if picked else np.inf
        [trials] = file.trials([truth], depth_for(fa_target, truth.hours), lowest)
        assessments.append(assessor.assess(trials, fa_target, InUse(picked, trials.at(lowest)) if picked else None))
    rows = _seed_groups([file.path for file in files], group_seeds)
    systems = [(name, [assessments[number] for number in numbers]) for name, numbers in rows]

    word = str(truth.keyword).strip("<>")
    tables = [_main_table(f"{word} at {fa_target:g} FA/h, at the tight point", systems)]
    in_one_folder = len({file.path.parent for file in files}) == 1
    headed = [(Path(name).name if in_one_folder else name, seeds) for name, seeds in systems]
    for field in fields:
        by_field = [(heading, [seed.groups[field] for seed in seeds]) for heading, seeds in headed]
        shared = f"by {field}, at each file's one threshold"
        tables.append(Table(f"Misses {shared}", side_by_side(field, by_field, "misses"), labels=1))
        tables.append(Table(f"False alarms {shared}", side_by_side(field, by_field, "alarms"), labels=1))
    notes = [f"on dev, {picked.note}" for picked in thresholds if picked.note]
    notes += [note for assessment in assessments for note in caveats(assessment.tight, fa_target)]
    return tables, list(dict.fromkeys(notes))


def _main_table(caption: str, systems: Sequence[tuple[str, Sequence[Assessment]]]) -> Table:
    _, baseline = systems[0]
    grid = [["Score file", "Misses", *HEADINGS, *(DEV_HEADINGS if baseline[0].in_use else ())]]
    for name, seeds in systems:
        misses = mean_and_std([seed.tight.misses for seed in seeds], digits=int(len(seeds) > 1))
        out_of = " of " if len(seeds) > 1 else "/"
        row = [name, f"{misses}{out_of}{seeds[0].tight.positives}"]
        row += statistics_cells(pooled([seeds]), None if seeds is baseline else pooled([baseline]))
        if seeds[0].in_use:
            row += dev_cells(seeds)
        grid.append(row)
    return Table(caption, grid, labels=1)


def _seed_groups(paths: Sequence[Path], group_seeds: bool) -> list[tuple[str, list[int]]]:
    """Each row's name and its files. Paths that differ only in a number after `seed` share a row, unless all do."""
    names = [path.as_posix() for path in paths]
    groups: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        pattern, seeds = re.subn(r"(?i)(?<![a-z])(seed[-_=]?)\d+", r"\1*", name)
        groups.setdefault(pattern if seeds else f"{name}\0{number}", []).append(number)
    if not group_seeds or len(groups) == 1:
        return [(name, [number]) for number, name in enumerate(names)]
    rows = []
    for pattern, numbers in groups.items():
        if len({names[number] for number in numbers}) < len(numbers):
            raise InputError(
                f"{pattern}: one of these files is named twice, and would count as two seeds; name it once"
            )
        rows.append((f"{pattern} ({len(numbers)} seeds)" if len(numbers) > 1 else names[numbers[0]], numbers))
    return rows
