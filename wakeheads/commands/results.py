"""The warping paper's tables and plots."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from wakeheads.commands.runs import Method, Outcome
from wakeheads.formats.atomic import write_file
from wakeheads.formats.markup import csv_table, latex_table, markdown_table, spreadsheet_text
from wakeheads.formats.plots import new_figure, save_figure
from wakeheads.frontend.warps import ALPHAS

FILES = (
    "results.md",
    "results.tex",
    "results.csv",
    *(f"{plot}.{kind}" for plot in ("by_alpha", "by_word") for kind in ("png", "pdf")),
)
METHODS = {  # For each training, the names of its results without a warp and fused.
    "baseline": ("baseline", None),
    "warped": ("unwarped test", "fused"),
    "concatenated": ("concatenated", None),
    "control": ("control, unwarped test", "control, fused"),
}

Outcomes = Mapping[tuple[str, Method], Mapping[int, Outcome]]


class Row(NamedTuple):
    classifier: str
    method: str
    seeds: list[int]
    correct: np.ndarray  # (seeds, words)
    totals: np.ndarray

    @property
    def accuracy(self) -> np.ndarray:
        return 100 * self.correct.sum(axis=1) / self.totals.sum()


def _rows(outcomes: Outcomes) -> Iterator[Row]:
    for (classifier, training), by_seed in outcomes.items():
        (plain, fused), runs = METHODS[training], list(by_seed.values())
        totals = np.array(runs[0].totals)
        if fused:
            yield Row(classifier, fused, list(by_seed), np.array([run.fused for run in runs]), totals)
        yield Row(classifier, plain, list(by_seed), np.array([run.plain for run in runs]), totals)


def _interval(values: np.ndarray) -> str:
    if len(values) < 2:
        return ""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean() - half:.2f} to {values.mean() + half:.2f}"


def _p_value(row: Row, other: Row | None) -> str:
    """Welch's two-sided t-test over seeds."""
    if other is None or other is row or len(row.seeds) < 2 or np.ptp(row.accuracy) + np.ptp(other.accuracy) == 0:
        return ""
    return f"{stats.ttest_ind(row.accuracy, other.accuracy, equal_var=False).pvalue:.2g}"


def write_results(outcomes: Outcomes, words: Sequence[str], folder: Path) -> str:
    rows = {(row.classifier, row.method): row for row in _rows(outcomes)}
    grid = [["Classifier", "Method", "Seeds", "Accuracy %", "95% interval", "p against baseline", "p against control"]]
    for row in rows.values():
        tests = (_p_value(row, rows.get((row.classifier, other))) for other in ("baseline", f"control, {row.method}"))
        grid.append(
            [
                row.classifier,
                row.method,
                str(len(row.seeds)),
                f"{row.accuracy.mean():.2f}",
                _interval(row.accuracy),
                *tests,
            ]
        )
    caption = f"{len(words)} words, {next(iter(rows.values())).totals.sum()} test clips"
    records = [
        {
            "classifier": row.classifier,
            "method": row.method,
            "seed": seed,
            "word": spreadsheet_text(word),
            "correct": right,
            "clips": total,
        }
        for row in rows.values()
        for seed, correct in zip(row.seeds, row.correct, strict=True)
        for word, right, total in zip(words, correct, row.totals, strict=True)
    ]
    write_file(folder / "results.csv", csv_table(records))
    write_file(folder / "results.tex", latex_table(caption, grid, name="commands"))
    write_file(folder / "results.md", markdown := markdown_table(caption, grid))
    _plot_by_alpha(outcomes, folder / "by_alpha")
    _plot_by_word(list(rows.values()), words, folder / "by_word")
    return markdown


def _plot_by_alpha(outcomes: Outcomes, stem: Path) -> None:
    classifiers = list(dict.fromkeys(classifier for classifier, _ in outcomes))
    figure, panels = new_figure(classifiers, "warp factor", "accuracy %")
    for (classifier, training), by_seed in outcomes.items():
        if curves := [[run.percent(correct) for correct in run.by_warp] for run in by_seed.values() if run.by_warp]:
            label = "control, at its own warps" if training == "control" else f"{training} training"
            panels[classifier].plot(ALPHAS, np.mean(curves, axis=0), marker=".", label=label)
    save_figure(figure, stem)


def _plot_by_word(rows: Sequence[Row], words: Sequence[str], stem: Path) -> None:
    classifiers = list(dict.fromkeys(row.classifier for row in rows))
    figure, panels = new_figure(classifiers, "", "accuracy %", width=max(5, len(words) / 4))
    for row in rows:
        accuracy = 100 * row.correct.mean(axis=0) / np.where(row.totals, row.totals, np.nan)
        panels[row.classifier].plot(accuracy, "o", markersize=4, alpha=0.8, label=row.method)
        panels[row.classifier].set_xticks(range(len(words)), words, rotation=90, parse_math=False)
    save_figure(figure, stem)
