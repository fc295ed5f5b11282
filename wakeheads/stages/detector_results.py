"""What a detector does on a list: recall, false alarms and delay, at its own thresholds and at others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wakeheads.data.keywords import Dictionary, Keyword, positives
from wakeheads.data.lists import DataList
from wakeheads.formats.markup import Table
from wakeheads.metrics import OperatingPoint, Trials, by_group, to_scores
from wakeheads.metrics.points import too_few_hours
from wakeheads.metrics.resampling import Resamples, units_of
from wakeheads.metrics.uncertainty import EACH_SIDE, Misses
from wakeheads.stages.conditions import Plan
from wakeheads.stages.groups import FEW_GROUPS, added, group_names
from wakeheads.stages.playback import Playback, play
from wakeheads.stream.detector import Detector

ALL = "all"


@dataclass(frozen=True)
class Result:
    """One head's counts, or all heads' together, on a group of clips.

    `fa_target` is None at the detector's own threshold. `delays` has the seconds from each heard word's end to its
    alarm. Groups have no `misses` to resample.
    """

    keyword: str
    fa_target: float | None
    field: str
    group: str
    point: OperatingPoint
    delays: np.ndarray
    misses: Misses | None

    def as_row(self) -> dict[str, object]:
        """A figure that the clips cannot give is NaN."""
        point = self.point
        frr_low, frr_high = self.misses.interval() if self.misses and point.positives else (np.nan, np.nan)
        fa_low, fa_high = _rate_interval(point)
        median, late = np.quantile(self.delays, [0.5, 0.9]) if len(self.delays) else (np.nan, np.nan)
        return {
            "keyword": self.keyword,
            "fa_target": "own" if self.fa_target is None else self.fa_target,
            "by": self.field,
            "group": self.group,
            "logit": point.threshold,
            "threshold": np.nan if np.isnan(point.threshold) else float(to_scores(point.threshold)),
            "misses": point.misses,
            "positives": point.positives,
            "recall_percent": 100 - point.frr_percent,
            "recall_low": 100 * (1 - frr_high),
            "recall_high": 100 * (1 - frr_low),
            "false_alarms": point.alarms,
            "hours": point.hours,
            "fa_per_hour": point.fa_per_hour,
            "fa_low": fa_low,
            "fa_high": fa_high,
            "median_delay": float(median),
            "delay_90th": float(late),
        }


def _rate_interval(point: OperatingPoint) -> tuple[float, float]:
    """95%, exact for alarms that come independently."""
    from scipy.special import gammaincinv

    if not point.hours:
        return np.nan, np.nan
    low = gammaincinv(point.alarms, EACH_SIDE) if point.alarms else 0
    return float(low / point.hours), float(gammaincinv(point.alarms + 1, 1 - EACH_SIDE) / point.hours)


class _HeadTrials:
    def __init__(self, playback: Playback, detector: Detector, number: int, is_positive: np.ndarray) -> None:
        self._playback, self.head = playback, detector.heads[number]
        shares_keyword = sum(head.keyword == self.head.keyword for head in detector.heads) > 1
        self.name = self.head.keyword.strip("<>") + (f" by {self.head.name}" if shares_keyword else "")
        self._found = found = playback.found[playback.found["head"] == number]
        self.trials = Trials.from_candidates(
            found["clip"],
            found["frame"],
            found["logit"],
            is_positive=is_positive,
            seconds=playback.seconds,
            window_shift=self.head.window_shift,
        )

    @cached_property
    def _resamples(self) -> Resamples:
        data = self._playback.data
        units = units_of(data.keys, [utterance.spk for utterance in data.utterances])
        return Resamples(units, self.trials.is_positive, self.trials.seconds)

    def results(self, fa_target: float | None, by: Sequence[str]) -> list[Result]:
        """For all clips, and then for each group at the same threshold."""
        trials = self.trials
        threshold = float(np.float32(self.head.threshold)) if fa_target is None else trials.tight(fa_target).threshold
        delays, misses = self._delays(threshold), self._misses(threshold, fa_target)
        is_heard = np.isfinite(delays)
        results = [Result(self.name, fa_target, "", ALL, trials.at(threshold), delays[is_heard], misses)]
        for field in by:
            groups = self._playback.data.groups(field)
            for name, point in by_group(trials, threshold, group_names(self._playback.data, field)).items():
                own = delays[groups[name]]
                results.append(Result(self.name, fa_target, field, name, point, own[np.isfinite(own)], None))
        return results

    def _delays(self, threshold: float) -> np.ndarray:
        """For each clip, to its first alarm. Only a keyword that was heard has a finite one."""
        fired = self._found[self._found["logit"] >= threshold]
        first = np.full(len(self.trials.seconds), np.inf)
        np.minimum.at(first, fired["clip"], fired["decided"])
        return np.where(self.trials.is_positive, first - self._playback.word_ends, np.nan)

    def _misses(self, threshold: float, fa_target: float | None) -> Misses:
        trials, resamples = self.trials, self._resamples
        if fa_target is not None and trials.is_positive.any():
            return Misses.of(trials, resamples, fa_target)
        is_missed = trials.is_positive.copy()
        is_missed[trials.is_positive] = trials.missed(threshold)
        resampled = Resamples(resamples.units, is_missed, trials.seconds).positives
        return Misses(trials.missed(threshold), resampled, resamples.positives)


def _pooled(results: Sequence[Result]) -> Result:
    """Its FA/h is that of one keyword, on average."""
    first = results[0]
    point = replace(added([result.point for result in results]), threshold=np.nan)
    misses = Misses.over_keywords([result.misses for result in results if result.misses]) if first.misses else None
    delays = np.concatenate([result.delays for result in results])
    return Result(ALL, first.fa_target, first.field, first.group, point, delays, misses)


def measure_detector(
    detector: Detector,
    data: DataList,
    fa_targets: Sequence[float] = (1,),
    by: Sequence[str] = (),
    plan: Plan | None = None,
    dictionary: Dictionary | None = None,
    workers: int = 0,
) -> tuple[list[Result], list[str]]:
    """The results, and notes that their reader needs. `dictionary` is for a list whose labels are numbers."""
    plan = plan or Plan()
    keywords = [(dictionary or Dictionary()).lookup(head.keyword) for head in detector.heads]
    for field in set(by) - ({"condition"} if plan.conditions else set()):
        data.groups(field)  # A misspelt field is refused before the long part.
    says = [set(np.flatnonzero(row).tolist()) for row in _labels(data, keywords).T]
    playback = play(detector, data, says, plan, workers)
    labels = _labels(playback.data, keywords)
    heads = [_HeadTrials(playback, detector, number, is_positive) for number, is_positive in enumerate(labels)]
    has_negatives = all(head.trials.hours for head in heads)
    results: list[Result] = []
    for fa_target in (None, *(dict.fromkeys(fa_targets) if has_negatives else ())):
        for alike in zip(*(head.results(fa_target, by) for head in heads), strict=True):
            results += [*alike, _pooled(alike)] if len(alike) > 1 else alike
    return results, _notes(heads, fa_targets)


def _labels(data: DataList, keywords: Sequence[Keyword]) -> np.ndarray:
    """(keywords, clips)."""
    return np.array([positives(data, keyword, need_both=False) for keyword in keywords])


def _notes(heads: Sequence[_HeadTrials], fa_targets: Sequence[float]) -> list[str]:
    notes = [f"no clip is labelled {head.name}" for head in heads if not head.trials.is_positive.any()]
    hours = min(head.trials.hours for head in heads)
    if not hours:
        return [*notes, "false alarms, and so other thresholds, need clips without the keyword"]
    return notes + [note for note in [too_few_hours(fa_targets[0], hours) if fa_targets else ""] if note]


COLUMNS = {
    "Misses": "{misses}/{positives}",
    "Recall %": "{recall_percent:.1f}",
    "Recall, 95%": "{recall_low:.1f} to {recall_high:.1f}",
    "False alarms": "{false_alarms} in {hours:.2f} h",
    "FA/h": "{fa_per_hour:.2f}",
    "FA/h, 95%": "{fa_low:.2f} to {fa_high:.2f}",
    "Threshold": "{threshold:.6f}",
    "Median delay, s": "{median_delay:.2f}",
}


def result_tables(results: Sequence[Result]) -> list[Table]:
    """Groups are shown at the own thresholds, and at the first of the others."""
    own = [result for result in results if result.fa_target is None]
    others = [result for result in results if result.fa_target is not None]
    first = [result for result in others if result.fa_target == others[0].fa_target]
    tables = [_table("At the detector's own thresholds", _of(own, ""), {}, without=())]
    if others:
        caption = "At the lowest thresholds that keep this audio's false alarms within a limit"
        rising = sorted(_of(others, ""), key=lambda result: result.fa_target or 0)
        tables.append(_table(caption, rising, {"Limit, FA/h": "{fa_target:g}"}, without=("FA/h, 95%",)))
    for field in dict.fromkeys(result.field for result in results if result.field):
        for chosen in filter(None, (own, first)):
            at = "the own thresholds" if chosen is own else f"the thresholds for {chosen[0].fa_target:g} FA/h"
            without = ("Recall, 95%", "FA/h, 95%", "Threshold")
            shown, caption = list(filter(_says_something, _of(chosen, field))), f"By {field}, at {at}"
            if len({result.group for result in shown}) > FEW_GROUPS:
                shown, caption = _worst(shown), f"{caption}: the most errors"
            tables.append(_table(caption, shown, {f"{field} ": "{group}"}, without))
    return tables


def _of(results: Sequence[Result], field: str) -> list[Result]:
    return [result for result in results if result.field == field]


def _says_something(result: Result) -> bool:
    """Not so a speaker of another keyword, whose few seconds would show as 0 alarms in 0.00 h."""
    return bool(result.point.positives or result.point.alarms or round(result.point.hours, 2))


def _worst(results: Sequence[Result]) -> list[Result]:
    erring = [result for result in results if result.keyword != ALL and result.point.misses + result.point.alarms]
    return sorted(erring, key=lambda result: -result.point.misses - result.point.alarms)[:FEW_GROUPS]


def _table(caption: str, results: Sequence[Result], labels: dict[str, str], without: Sequence[str]) -> Table:
    names = labels | {"Keyword": "{keyword}"}
    figures = {heading: form for heading, form in COLUMNS.items() if heading not in without}
    grid = [[heading.strip() for heading in (*names, *figures)]]
    for row in map(Result.as_row, results):
        cells = [form.format(**row) for form in figures.values()]
        grid.append(
            [*(form.format(**row) for form in names.values()), *("" if "nan" in cell else cell for cell in cells)]
        )
    return Table(caption, grid, len(names))
