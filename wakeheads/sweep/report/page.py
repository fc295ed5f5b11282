"""Putting the self-contained HTML report together."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from wakeheads.data.lists import DataList
from wakeheads.formats.atomic import write_file
from wakeheads.metrics import OperatingPoint
from wakeheads.stages.clean_lists import LEVELS
from wakeheads.sweep.report import det, sentences, tables
from wakeheads.sweep.report.clips import Clip, describe_clips, worst
from wakeheads.sweep.report.findings import FULL, Findings, Row

MARKS = dict(zip(LEVELS, ("wrong label or broken audio", "hardly intelligible", "very hard to make out"), strict=True))


class Audit(NamedTuple):
    """One keyword's worst errors, by their kind."""

    word: str
    point: OperatingPoint
    errors: dict[str, list[Clip]]


def write_report(
    folder: Path,
    findings: Findings,
    *,
    title: str,
    curves: Sequence[Row],
    fields: Sequence[str],
    notes: Sequence[str],
    test: DataList,
    frame_seconds: float,
) -> None:
    """Writes the page, the DET plot of the chosen `curves`, and the keys of the worst errors."""
    lines = det.lines_of(findings, curves)
    panels = det.det_panels(findings, lines)
    det.plot_det(panels, folder / "det")

    audited = findings.rows[-1]  # By its place in the recipe, and not by its test result.
    audits = [_audit(findings, audited, word, test, frame_seconds) for word in findings.words]
    for kind in ("misses", "false alarms"):
        keys = dict.fromkeys(clip.key for audit in audits for clip in audit.errors[kind])
        write_file(folder / f"worst_{kind.replace(' ', '_')}.txt", "".join(f"{key}\n" for key in keys))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        title=title,
        verdict=sentences.verdict(findings),
        notes=notes,
        overview=tables.overview(findings),
        paper_tables=tables.paper_tables(findings),
        statistics_tables=tables.statistics_tables(findings),
        group_tables={field: tables.group_tables(findings, field) for field in fields},
        gate_table=tables.gate_table(findings),
        lines=lines,
        panels=panels,
        det_explanation=det.EXPLANATION,
        audited=findings.name(audited),
        budget=findings.budgets[0],
        audits=audits,
        marks=MARKS,
        list_identity=hashlib.sha256("\n".join(sorted(test.keys)).encode()).hexdigest()[:16],
    )
    write_file(folder / "report.html", page)


def _audit(findings: Findings, row: Row, word: str, test: DataList, frame_seconds: float) -> Audit:
    baseline, head = findings.seeds(findings.baseline, word)[0], findings.seeds(row, word)[0]
    point = head.assessments[FULL, findings.budgets[0]].tight
    misses, alarms = worst(head.trials, point.threshold)
    clips = describe_clips(test, misses + alarms, baseline.system.score_file, head.system.score_file, frame_seconds)
    errors = {"misses": [clips[place] for place in misses], "false alarms": [clips[place] for place in alarms]}
    return Audit(word, point, errors)
