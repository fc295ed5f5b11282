"""A sweep's figures as grids, for Markdown, LaTeX and HTML."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from wakeheads.errors import some_of
from wakeheads.formats.markup import Table
from wakeheads.stages.compare import DEV_HEADINGS, HEADINGS, dev_cells, mean_and_std, pooled, statistics_cells
from wakeheads.stages.groups import ByGroup, added, side_by_side
from wakeheads.sweep.report.findings import FULL, Findings, Row
from wakeheads.sweep.report.sentences import alarms_an_hour

TIGHT_POINT = "the tight point, which is the lowest threshold within the budget on the test set"

TestSets = dict[str, tuple[list[str], str]]  # By heading: the keywords, and the cleaning level.


def paper_tables(findings: Findings) -> list[Table]:
    """Rates as the paper gives them, and the counts behind them."""
    rates = _paper_table(findings, _test_sets(findings, pool=False), as_rate=True)
    test_sets = _test_sets(findings, pool=True)
    counts = _paper_table(findings, test_sets, as_rate=False)
    positives = (_positives(findings, words, level) for words, level in test_sets.values())
    last_row = ["positives", *[""] * (counts.labels - 1), *map(str, positives)]
    return [rates, counts._replace(grid=[*counts.grid, last_row])]


def _paper_table(findings: Findings, test_sets: TestSets, as_rate: bool) -> Table:
    labels = _label_headings(findings)
    grid, best, has_brackets = [[*labels, *test_sets]], set(), False
    for budget in findings.budgets:
        first_row = len(grid)
        means: list[list[float]] = []
        for row in findings.rows:
            grid.append(_label_cells(findings, row, budget))
            means.append([])
            for words, level in test_sets.values():
                seeds = list(zip(*findings.assessments(row, words, budget, level), strict=True))
                unit = 100 / _positives(findings, words, level) if as_rate else 1
                paper = [unit * sum(keyword.paper.misses for keyword in seed) for seed in seeds]
                tight = [unit * sum(keyword.tight.misses for keyword in seed) for seed in seeds]
                digits = 2 if as_rate else int(len(seeds) > 1)
                brackets = f" ({fmean(tight):.{digits}f})" if tight != paper else ""
                grid[-1].append(mean_and_std(paper, digits) + brackets)
                means[-1].append(fmean(paper))
                has_brackets |= bool(brackets)
        best |= _lowest(means, first_row, len(labels))
    what = "False-reject rate (FRR) in %" if as_rate else "Missed keyword clips"
    caption = f"{what} {_at_budgets(findings)}, at the paper's operating point on the test set{_seeds(findings, '±')}."
    if has_brackets:
        caption += " In brackets, where it differs: the tight point, the lowest threshold within the budget."
    return Table(caption, grid, len(labels), "frr" if as_rate else "misses", best)


def statistics_tables(findings: Findings) -> list[Table]:
    """Whether each gain is real, and what thresholds that were picked on dev give."""
    labels = ["Test set", *_label_headings(findings)]
    gains, in_use, best = [[*labels, *HEADINGS]], [[*labels, *DEV_HEADINGS]], set()
    for heading, (words, level) in _test_sets(findings, pool=True).items():
        for budget in findings.budgets:
            found = {row: findings.assessments(row, words, budget, level) for row in findings.rows}
            misses = {row: pooled(by_keyword) for row, by_keyword in found.items()}
            best |= _lowest([[own.frr] for own in misses.values()], len(gains), len(labels))
            for row, by_keyword in found.items():
                names = [heading, *_label_cells(findings, row, budget)]
                baseline = None if row == findings.baseline else misses[findings.baseline]
                gains.append([*names, *statistics_cells(misses[row], baseline)])
                in_use.append([*names, *dev_cells([seed for seeds in by_keyword for seed in seeds])])
    budgets, seeds = _at_budgets(findings), _seeds(findings)
    gains_caption = (
        f"Is the gain real? FRR {budgets}, at {TIGHT_POINT}{seeds}."
        " The interval and the paired test resample speakers; p is not corrected for the number of rows."
    )
    in_use_caption = (
        f"In use: what the test set gives at the threshold that was picked on dev to run {budgets}{seeds}."
        " The last column is what dev led one to expect, with its 95% interval."
    )
    return [
        Table(gains_caption, gains, len(labels), "gains", best),
        Table(in_use_caption, in_use, len(labels), "in-use"),
    ]


def group_tables(findings: Findings, field: str) -> list[Table]:
    """Misses and false alarms for each value of a list field, on the full test list."""
    tables = []
    kinds: dict[Literal["misses", "alarms"], str] = {"misses": "Misses", "alarms": "False alarms"}
    for budget in findings.budgets:
        for errors, title in kinds.items():
            grid: list[list[str]] = []
            for heading, words in findings.panels.items():
                systems = [(findings.name(row), _groups(findings, row, words, budget, field)) for row in findings.rows]
                headings, *rows = side_by_side(field, systems, errors)
                if not grid:
                    grid.append(["Keyword", *headings])
                grid += [[heading, *row] for row in rows]
            caption = (
                f"{title} by {field} at {budget:g} FA/h{_seeds(findings)}."
                " All groups share one threshold: the tight point of the whole test set."
            )
            best = _lowest_in_rows(grid, first_column=3) if errors == "misses" else set()
            tables.append(Table(caption, grid, 2, f"{errors}-by-{field}-{budget:g}", best))
    return tables


def _groups(findings: Findings, row: Row, words: Sequence[str], budget: float, field: str) -> list[ByGroup]:
    """For each seed, each group's counts summed over the keywords."""
    seeds: list[ByGroup] = []
    for seed in zip(*findings.assessments(row, words, budget), strict=True):
        keywords = [keyword.groups[field] for keyword in seed]
        seeds.append({group: added([keyword[group] for keyword in keywords]) for group in keywords[0]})
    return seeds


def overview(findings: Findings) -> Table:
    """One short table: all keywords together, on the full test list."""
    labels = _label_headings(findings)
    grid, best = [[*labels, "Misses", *HEADINGS]], set()
    for budget in findings.budgets:
        misses = {row: pooled(findings.assessments(row, findings.words, budget)) for row in findings.rows}
        best |= _lowest([[own.frr] for own in misses.values()], len(grid), len(labels) + 1)
        for row, own in misses.items():
            baseline = None if row == findings.baseline else misses[findings.baseline]
            count = f"{own.missed.sum():.{int(len(findings.seeds(row, findings.words[0])) > 1)}f}"
            grid.append([*_label_cells(findings, row, budget), count, *statistics_cells(own, baseline)])
    clips = f"{_positives(findings, findings.words, FULL)} clips of {some_of(findings.words)}"
    caption = f"Misses among {clips} {_at_budgets(findings)}, at the tight point{_seeds(findings)}."
    return Table(caption, grid, len(labels), "overview", best)


def gate_table(findings: Findings) -> Table:
    """No head sees a keyword clip whose posterior stays under the gate."""
    grid = [["Keyword", "Gate", "Positives", "Never reach it", "Lowest possible FRR %"]]
    gates = sorted({finding.system.gate for finding in findings.each if finding.system.gate})
    for word in findings.words:
        [baseline] = findings.seeds(findings.baseline, word)
        for gate in gates:
            lost = baseline.trials.missed(gate)
            grid.append([word, f"{gate:g}", str(len(lost)), str(lost.sum()), f"{100 * lost.mean():.2f}"])
    return Table("Keyword clips whose posterior never reaches the gate, so that no head sees them.", grid, 2, "gate")


def _test_sets(findings: Findings, pool: bool) -> TestSets:
    """A column for each keyword and level. Without levels, `pool` adds one for all keywords together."""
    if len(findings.levels) > 1:
        return {f"{word} {level}": ([word], level) for word in findings.words for level in findings.levels}
    return {title: (words, FULL) for title, words in findings.panels.items() if pool or len(words) == 1}


def _positives(findings: Findings, words: Sequence[str], level: str) -> int:
    by_keyword = findings.assessments(findings.baseline, words, findings.budgets[0], level)
    return sum(seeds[0].tight.positives for seeds in by_keyword)


def _label_headings(findings: Findings) -> list[str]:
    return ["Head", "Loss", *findings.varied, *(["fa_target"] if len(findings.budgets) > 1 else [])]


def _label_cells(findings: Findings, row: Row, budget: float) -> list[str]:
    values = [getattr(row, name) for name in findings.varied]
    if len(findings.budgets) > 1:
        values.append(budget)
    return [row.variant, row.loss, *("" if value is None else f"{value:g}" for value in values)]


def _lowest(values: Sequence[Sequence[float]], first_row: int, first_column: int) -> set[tuple[int, int]]:
    """The cells of a block that are lowest in their column, unless the whole column ties."""
    is_lowest = np.isclose(values, np.min(values, axis=0), rtol=1e-9, atol=0)
    cells = np.argwhere(is_lowest & ~is_lowest.all(axis=0)).tolist()
    return {(first_row + row, first_column + column) for row, column in cells}


def _lowest_in_rows(grid: Sequence[Sequence[str]], first_column: int) -> set[tuple[int, int]]:
    values = np.array([row[first_column:] for row in grid[1:]], float)
    return {(row, column) for column, row in _lowest(values.T.tolist(), first_column, 1)}


def _at_budgets(findings: Findings) -> str:
    budget = f"{findings.budgets[0]:g}" if len(findings.budgets) == 1 else "fa_target"
    return f"at {alarms_an_hour(budget)} (FA/h)"


def _seeds(findings: Findings, spread: str = "") -> str:
    count = max(len(findings.seeds(row, findings.words[0])) for row in findings.rows)
    if count == 1:
        return ""
    return f"; mean {spread} standard deviation over {count} seeds" if spread else f"; means over {count} seeds"
