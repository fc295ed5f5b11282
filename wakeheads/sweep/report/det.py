"""Exact DET curves, on axes that fit the data: as a figure for a paper, and as panels for the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from wakeheads.formats.plots import new_figure, save_figure
from wakeheads.stages.groups import added
from wakeheads.sweep.report.findings import FULL, Findings, Row

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31", "#7f7f7f", "#7b4fd0")
DASHES = ((), (4, 2), (1, 1.5), (6, 2, 1, 2))
REACH = 20  # The axis ends at so many times the largest budget; the trials are kept that deep.
EXPLANATION = (
    "Each curve is the FRR at the tight point, the lowest threshold within each budget, as the mean over seeds."
    " Dots mark the tables' tight point, and rings the paper's operating point where it differs."
)


@dataclass(frozen=True)
class Line:
    """How one row of the tables is drawn. The baseline has no colour of its own."""

    row: Row
    name: str
    colour: str | None
    dashes: tuple[float, ...]
    is_chosen: bool


@dataclass(frozen=True)
class Curve:
    """The FRR in percent from each FA/h to the next, and the tables' points as (FA/h allowed, FRR)."""

    line: Line
    fa_per_hour: np.ndarray
    frr: np.ndarray
    tight_points: list[tuple[float, float]]
    paper_points: list[tuple[float, float]]


@dataclass(frozen=True)
class Panel:
    """The FA/h axis is logarithmic from `left` to `right`, and the FRR axis runs from 0 to `top`."""

    title: str
    left: float
    right: float
    top: float
    curves: list[Curve]

    @property
    def x_ticks(self) -> list[float]:
        decades = range(math.floor(math.log10(self.left)), math.ceil(math.log10(self.right)) + 1)
        steps = (1, 2, 5) if self.right / self.left <= 300 else (1,)
        ticks = (step * 10.0**decade for decade in decades for step in steps)
        return [tick for tick in ticks if self.left <= tick <= self.right]

    @property
    def y_ticks(self) -> list[float]:
        return [tick for tick in MaxNLocator(5, steps=[1, 2, 5]).tick_values(0, self.top) if 0 <= tick <= self.top]

    def across(self, fa_per_hour: float) -> float:
        """From 0 at the left edge to 1 at the right."""
        return math.log(max(fa_per_hour, self.left) / self.left) / math.log(self.right / self.left)


def lines_of(findings: Findings, chosen: Sequence[Row]) -> list[Line]:
    """Heads differ in dashes too, for print in grey. The chosen ones get the clearest styles, the last one first."""
    by_clarity = [row for row in dict.fromkeys([*reversed(chosen), *findings.rows]) if row != findings.baseline]
    lines = [Line(findings.baseline, findings.name(findings.baseline), None, (), findings.baseline in chosen)]
    for row in findings.rows[1:]:
        place = by_clarity.index(row)
        colour, dashes = COLOURS[place % len(COLOURS)], DASHES[place % len(DASHES)]
        lines.append(Line(row, findings.name(row), colour, dashes, row in chosen))
    return lines


def det_panels(findings: Findings, lines: Sequence[Line]) -> list[Panel]:
    """One for each keyword, and one for all together, in which each keyword has its own threshold."""
    steps = {finding.system: finding.trials.det_curve() for finding in findings.each}
    panels = []
    for title, words in findings.panels.items():
        baselines = [findings.seeds(findings.baseline, word)[0].trials for word in words]
        one_alarm = 1 / max(trials.hours for trials in baselines)
        smallest = min((budget for budget in findings.budgets if budget), default=one_alarm)
        left = max(smallest / 10, 0.7 * min(smallest, one_alarm))
        right = REACH * max(*findings.budgets, one_alarm)
        positives = [int(trials.is_positive.sum()) for trials in baselines]
        curves = []
        for line in lines:
            parts = []
            for word, count in zip(words, positives, strict=True):
                seeds = findings.seeds(line.row, word)
                weight = 100 * count / sum(positives) / len(seeds)
                parts += [(*steps[seed.system], weight) for seed in seeds]
            curves.append(Curve(line, *_weighted_sum(parts, left, right), *_points(findings, line.row, words)))
        marked = [frr for curve in curves if curve.line.is_chosen for _, frr in curve.tight_points]
        top = min(max(1.6 * max(marked), 300 / sum(positives)), 100)
        panels.append(Panel(title, left, right, top, curves))
    return panels


def _weighted_sum(
    parts: Sequence[tuple[np.ndarray, np.ndarray, float]], left: float, right: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of step functions, each given as where its steps start, their heights and its weight."""
    starts = np.concatenate([[left, right], *(own for own, _, _ in parts)])
    starts = np.unique(starts.clip(left, right))
    total = np.zeros(len(starts))
    for own, heights, weight in parts:
        total += weight * heights[np.searchsorted(own, starts, "right") - 1]
    is_needed = np.diff(total, prepend=np.inf) != 0
    is_needed[-1] = True
    return starts[is_needed], total[is_needed]


def _points(findings: Findings, row: Row, words: Sequence[str]) -> tuple[list, list]:
    """The tight points, and the paper's points that differ from them."""
    tight_points, paper_points = [], []
    for budget in findings.budgets:
        found = [seed for seeds in findings.assessments(row, words, budget, FULL) for seed in seeds]
        tight, paper = added([own.tight for own in found]), added([own.paper for own in found])
        tight_points.append((budget, tight.frr_percent))
        if paper.misses != tight.misses:
            paper_points.append((budget, paper.frr_percent))
    return tight_points, paper_points


def plot_det(panels: Sequence[Panel], stem: Path) -> None:
    """The chosen curves, as PNG and PDF."""
    titles = [panel.title for panel in panels]
    figure, all_axes = new_figure(titles, "false alarms per hour", "false rejects %", width=3.4)
    for panel, axes in zip(panels, all_axes.values(), strict=True):
        for curve in (curve for curve in panel.curves if curve.line.is_chosen):
            colour = curve.line.colour or "black"
            style = (0, curve.line.dashes)
            axes.step(curve.fa_per_hour, curve.frr, where="post", color=colour, ls=style, lw=1.5, label=curve.line.name)
            for points, face, size in ((curve.tight_points, colour, 5), (curve.paper_points, "none", 9)):
                for budget, frr in points:
                    axes.plot(max(budget, panel.left), frr, "o", color=colour, mfc=face, ms=size, zorder=3)
        axes.set(xscale="log", xticks=panel.x_ticks, xlim=(panel.left, panel.right))
        axes.set(yticks=panel.y_ticks, ylim=(-0.02 * panel.top, 1.02 * panel.top))
        axes.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_locator=NullLocator())
    figure.supxlabel(EXPLANATION.replace(". ", ".\n"), fontsize=8)
    save_figure(figure, stem)
