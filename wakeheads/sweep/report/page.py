"""Putting the report together."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from wakeheads.data.lists import DataList
from wakeheads.formats.atomic import write_file
from wakeheads.formats.markup import Table
from wakeheads.formats.scores import ONE
from wakeheads.metrics.operating_points import OperatingPoint, Trials
from wakeheads.stages.clean_lists import LEVELS
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.report.clips import Clip, describe_clips, worst
from wakeheads.sweep.report.det import plot_det

AUDITED_HEADS = ("fit", "v3 ce", "v3 hinge")  # By preference, and not by test result; else the last.


class Shown(NamedTuple):
    """One score file. A keyword's baseline comes before its heads."""

    keyword: str
    name: str
    scores: Path
    trials: Trials


class Audit(NamedTuple):
    keyword: str
    head: str
    point: OperatingPoint
    lists: dict[str, list[Clip]]

    @property
    def threshold(self) -> float:
        return self.point.threshold / ONE


def write_report(
    folder: Path,
    recipe: Recipe,
    tables: Sequence[Table],
    notes: Sequence[str],
    shown: Sequence[Shown],
    test: DataList,
    frame_seconds: float,
) -> None:
    by_keyword: dict[str, dict[str, Shown]] = {}
    for entry in shown:
        by_keyword.setdefault(entry.keyword.strip("<>"), {})[entry.name] = entry
    curves = {keyword: {name: entry.trials for name, entry in heads.items()} for keyword, heads in by_keyword.items()}
    det = base64.b64encode(plot_det(curves, recipe.fa_target, folder / "det")).decode()

    gate, audits = [["Keyword", "Positives", f"Never reach {recipe.pre_thresh:g}", "Lowest possible FRR %"]], []
    for keyword, heads in by_keyword.items():
        baseline = heads["baseline"].trials
        lost = int((baseline.peaks[baseline.is_positive] / ONE < recipe.pre_thresh).sum())
        positives = baseline.is_positive.sum()
        gate.append([keyword, str(positives), str(lost), f"{100 * lost / positives:.2f}"])
        head = next((heads[name] for name in AUDITED_HEADS if name in heads), list(heads.values())[-1])
        point = head.trials.paper(recipe.fa_target)
        misses, alarms = worst(head.trials, point.threshold)
        clips = describe_clips(test, misses + alarms, heads["baseline"].scores, head.scores, frame_seconds)
        lists = {"misses": [clips[place] for place in misses], "false alarms": [clips[place] for place in alarms]}
        audits.append(Audit(keyword, head.name, point, lists))
    for kind in ("misses", "false alarms"):
        keys = dict.fromkeys(clip.key for audit in audits for clip in audit.lists[kind])
        write_file(folder / f"worst_{kind.replace(' ', '_')}.txt", "".join(f"{key}\n" for key in keys))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wakeheads.sweep.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    gate_table = Table("Keyword clips that the gate rejects before any of the paper's heads sees them", gate, 1)
    parts = {"tables": tables, "notes": notes, "det": det, "gate": gate_table, "audits": audits, "levels": LEVELS}
    write_file(folder / "report.html", templates.get_template("report.html").render(recipe=recipe, **parts))
