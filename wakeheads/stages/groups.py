"""Errors by a field of the list, such as the condition or the speaker, at one threshold for all groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from wakeheads.data.lists import DataList
from wakeheads.formats.markup import Table
from wakeheads.metrics import OperatingPoint

FEW_GROUPS = 20  # More than these are sorted by their errors, and those without any share one row.

ByGroup = Mapping[str, OperatingPoint]


def group_names(data: DataList, field: str) -> list[str]:
    """Each utterance's value of the field, as `metrics.by_group` takes them."""
    names = np.empty(len(data), object)
    for name, rows in data.groups(field).items():
        names[rows] = name
    return names.tolist()


def added(points: Sequence[OperatingPoint]) -> OperatingPoint:
    """The counts of several sets of clips together."""
    return replace(
        points[0],
        alarms=sum(point.alarms for point in points),
        hours=sum(point.hours for point in points),
        misses=sum(point.misses for point in points),
        positives=sum(point.positives for point in points),
    )


def group_table(caption: str, field: str, points: ByGroup) -> Table:
    """One detector's misses and false alarms, with a row for each group."""
    grid = [[field, "Positives", "Misses", "FRR %", "Negative hours", "False alarms", "FA/h"]]
    for name, groups in _rows({name: point.misses + point.alarms for name, point in points.items()}):
        point = added([points[group] for group in groups])
        missed = [str(point.positives), str(point.misses), f"{point.frr_percent:.2f}" if point.positives else ""]
        alarmed = [f"{point.hours:.2f}", str(point.alarms), f"{point.fa_per_hour:.2f}" if point.hours else ""]
        grid.append([name, *missed, *alarmed])
    return Table(caption, grid, labels=1)


def side_by_side(
    field: str, systems: Sequence[tuple[str, Sequence[ByGroup]]], errors: Literal["misses", "alarms"]
) -> list[list[str]]:
    """A row for each group that can have such errors, and a column for each named system: the mean of its seeds."""
    first = systems[0][1][0]
    sizes = {group: point.positives if errors == "misses" else point.hours for group, point in first.items()}
    means = {
        group: [np.mean([getattr(seed[group], errors) for seed in seeds]) for _, seeds in systems]
        for group, size in sizes.items()
        if size
    }
    grid = [[field, "Positives" if errors == "misses" else "Negative hours", *(name for name, _ in systems)]]
    for name, groups in _rows({group: sum(counts) for group, counts in means.items()}):
        size = sum(sizes[group] for group in groups)
        totals = np.sum([means[group] for group in groups], axis=0)
        cells = [f"{total:.{int(len(seeds) > 1)}f}" for total, (_, seeds) in zip(totals, systems, strict=True)]
        grid.append([name, str(size) if errors == "misses" else f"{size:.2f}", *cells])
    return grid


def _rows(errors: Mapping[str, float]) -> list[tuple[str, list[str]]]:
    """Each row's name, and the groups that it holds."""
    if len(errors) <= FEW_GROUPS:
        return [(group, [group]) for group in errors]
    worst_first = sorted(errors, key=lambda group: -errors[group])
    rows = [(group, [group]) for group in worst_first if errors[group]]
    if faultless := worst_first[len(rows) :]:
        rows.append((f"{len(faultless)} without errors", faultless))
    return rows
