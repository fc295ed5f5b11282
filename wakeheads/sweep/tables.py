"""A sweep's results as the summary file, CSV, Markdown and LaTeX."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from wakeheads.io.score_kernels import ONE
from wakeheads.markup import csv_table, latex_table, markdown_table, spreadsheet_text
from wakeheads.metrics.operating_points import OperatingPoint

FULL = "full"


@dataclass(frozen=True)
class Result:
    """One score file on one test list. The baseline has no loss or seed."""

    name: str
    keyword: str
    column: int
    level: str
    variant: str
    loss: str
    seed: int | None
    paper: OperatingPoint
    tight: OperatingPoint


def summary(results: Sequence[Result]) -> str:
    tagged = len({(result.column, result.level) for result in results}) > 1
    tags = (f"[kw{result.column}:{result.level}]  " if tagged else "" for result in results)
    return "".join(f"{result.name}  {tag}{result.paper}\n" for result, tag in zip(results, tags, strict=True))


def as_csv(results: Sequence[Result]) -> str:
    def figures(point: OperatingPoint, prefix: str) -> dict[str, object]:
        return {
            f"{prefix}threshold": f"{point.threshold / ONE:.6f}",
            f"{prefix}false_alarms": point.alarms,
            f"{prefix}fa_per_hour": f"{point.fa_per_hour:.6f}",
            f"{prefix}misses": point.misses,
            f"{prefix}frr_percent": f"{point.frr_percent:.4f}",
        }

    rows = [
        {
            "name": result.name,
            "keyword": spreadsheet_text(result.keyword),
            "level": result.level.replace("-", "no"),  # A spreadsheet would read -bad as a formula.
            "variant": result.variant,
            "loss": result.loss,
            "seed": result.seed,
            "positives": result.paper.positives,
            "hours": f"{result.paper.hours:.6f}",
            **figures(result.paper, ""),
            **figures(result.tight, "tight_"),
        }
        for result in results
    ]
    return csv_table(rows)


def _mean_and_std(values: Sequence[float], digits: int) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def _grids(results: Sequence[Result], fa_target: float) -> dict[str, list[list[str]]]:
    """Tables by caption: a row for each variant and loss, a column for each keyword and level."""
    has_levels = any(result.level != FULL for result in results)
    cells: dict[tuple[str, str], dict[str, list[OperatingPoint]]] = {}
    for result in results:
        heading = result.keyword.strip("<>") + (f" {result.level}" if has_levels else "")
        cells.setdefault((result.variant, result.loss), {}).setdefault(heading, []).append(result.paper)
    columns = next(iter(cells.values()))
    with_total = len(columns) > 1 and not has_levels
    rates = [["Head", "Loss", *columns]]
    counts = [[*rates[0], *["All"] * with_total]]
    for system, points in cells.items():
        rates.append(
            [*system, *(_mean_and_std([point.frr_percent for point in seeds], 2) for seeds in points.values())]
        )
        misses = [[point.misses for point in seeds] for seeds in points.values()]
        misses += [[sum(seed) for seed in zip(*misses, strict=True)]] * with_total
        counts.append([*system, *(_mean_and_std(seeds, int(len(seeds) > 1)) for seeds in misses)])
    positives = [seeds[0].positives for seeds in columns.values()]
    counts.append(["positives", "", *map(str, positives + [sum(positives)] * with_total)])
    return {f"FRR % at {fa_target:g} FA/h (mean ± std over seeds)": rates, "Misses": counts}


def as_markdown(results: Sequence[Result], fa_target: float, notes: Sequence[str]) -> str:
    tables = [markdown_table(caption, grid) for caption, grid in _grids(results, fa_target).items()]
    return "\n".join([*tables, *(f"Note: {note}\n" for note in notes)])


def as_latex(results: Sequence[Result], fa_target: float, notes: Sequence[str]) -> str:
    tables = [latex_table(caption, grid) for caption, grid in _grids(results, fa_target).items()]
    return "\n".join([*tables, *(f"% Note: {' '.join(note.split())}\n" for note in notes)])
