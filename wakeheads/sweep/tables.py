"""A sweep's results as the summary file, CSV rows, and grids for Markdown, LaTeX and HTML."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from wakeheads.data.keywords import Keyword
from wakeheads.formats.markup import Table, csv_table, spreadsheet_text
from wakeheads.formats.scores import ONE
from wakeheads.heads import HeadChoice
from wakeheads.metrics.operating_points import OperatingPoint
from wakeheads.stages.old_judge import HEADINGS, Assessment, pooled, statistics_cells

FULL = "full"


@dataclass(frozen=True)
class Result:
    """One score file on one test list."""

    name: str
    keyword: Keyword
    level: str
    choice: HeadChoice
    assessment: Assessment

    @property
    def word(self) -> str:
        return str(self.keyword).strip("<>")

    @property
    def head(self) -> tuple[str, str]:
        return self.choice.variant, self.choice.loss


def summary(results: Sequence[Result]) -> str:
    tagged = len({(result.keyword, result.level) for result in results}) > 1
    tags = (f"[kw{result.keyword.column}:{result.level}]  " if tagged else "" for result in results)
    return "".join(f"{r.name}  {tag}{r.assessment.paper}\n" for r, tag in zip(results, tags, strict=True))


def as_csv(results: Sequence[Result]) -> str:
    def figures(point: OperatingPoint | None, prefix: str) -> dict[str, object]:
        assert point
        return {
            f"{prefix}threshold": f"{point.threshold / ONE:.6f}",
            f"{prefix}false_alarms": point.alarms,
            f"{prefix}fa_per_hour": f"{point.fa_per_hour:.6f}",
            f"{prefix}misses": point.misses,
            f"{prefix}frr_percent": f"{point.frr_percent:.4f}",
        }

    def row(result: Result) -> dict[str, object]:
        found, (low, high) = result.assessment, result.assessment.misses.interval()
        return {
            "name": result.name,
            "keyword": spreadsheet_text(str(result.keyword)),
            "level": result.level.replace("-", "no"),  # A spreadsheet would read -bad as a formula.
            "variant": result.choice.variant,
            "loss": result.choice.loss,
            "seed": result.choice.seed if result.choice.loss else "",
            "positives": found.paper.positives,
            "hours": f"{found.paper.hours:.6f}",
            **figures(found.paper, ""),
            "frr_low": f"{low:.4f}",
            "frr_high": f"{high:.4f}",
            **figures(found.tight, "tight_"),
            **figures(found.from_dev, "dev_picked_"),
        }

    return csv_table(list(map(row, results)))


def _mean_and_std(values: Sequence[float], digits: int) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def grids(results: Sequence[Result], fa_target: float) -> list[Table]:
    """Rates and counts, with a column for each keyword and level; then each cell's statistics."""
    has_levels = any(result.level != FULL for result in results)
    cells: dict[tuple[str, str], dict[str, list[Assessment]]] = {}
    for result in results:
        heading = f"{result.word} {result.level}" if has_levels else result.word
        cells.setdefault(result.head, {}).setdefault(heading, []).append(result.assessment)
    baseline = next(iter(cells.values()))
    columns = {heading: [heading] for heading in baseline}
    if len(columns) > 1 and not has_levels:
        columns["All keywords"] = list(baseline)

    rates, counts = [["Head", "Loss", *baseline]], [["Head", "Loss", *columns]]
    for head, found in cells.items():
        rates.append(
            [*head, *(_mean_and_std([seed.paper.frr_percent for seed in seeds], 2) for seeds in found.values())]
        )
        by_seed = (
            [sum(a.paper.misses for a in seed) for seed in zip(*(found[part] for part in parts), strict=True)]
            for parts in columns.values()
        )
        counts.append([*head, *(_mean_and_std(misses, int(len(misses) > 1)) for misses in by_seed)])
    counts.append(
        [
            "positives",
            "",
            *(str(sum(baseline[part][0].paper.positives for part in parts)) for parts in columns.values()),
        ]
    )

    uncertainty = [["Test set", "Head", "Loss", *HEADINGS]]
    for heading, parts in columns.items():
        reference = pooled([baseline[part] for part in parts])
        for head, found in cells.items():
            own = statistics_cells([found[part] for part in parts], None if found is baseline else reference)
            uncertainty.append([heading, *head, *own])
    return [
        Table(f"FRR % at {fa_target:g} FA/h, the threshold picked on the test set (mean ± std over seeds)", rates, 2),
        Table("Misses", counts, 2),
        Table("Is the gain real? Means over seeds; p is not corrected for the number of rows", uncertainty, 3),
    ]
