"""A sweep's figures for programs to read: the summary file and the CSV."""

from wakeheads.formats.markup import csv_table, spreadsheet_text
from wakeheads.metrics import OperatingPoint
from wakeheads.metrics.uncertainty import Misses
from wakeheads.stages.compare import Assessment
from wakeheads.sweep.report.findings import BASELINE, Findings, Scored


def summary(findings: Findings) -> str:
    """Each system's name and the evaluator's last line, with tags for whatever else tells the lines apart."""
    lines = []
    for finding in findings.each:
        for (level, budget), assessment in finding.assessments.items():
            parts = [_name(finding.system)]
            if len(findings.words) > 1 or len(findings.levels) > 1:
                parts.append(f"[kw{finding.system.keyword.column}:{level}]")
            if len(findings.budgets) > 1:
                parts.append(f"[fa_target:{budget:g}]")
            lines.append("  ".join([*parts, str(assessment.paper)]) + "\n")
    return "".join(lines)


def as_csv(findings: Findings) -> str:
    records = [
        _record(finding.system, level, assessment)
        for finding in findings.each
        for (level, _), assessment in finding.assessments.items()
    ]
    return csv_table(records)


def _name(system: Scored) -> str:
    return BASELINE if system.variant == BASELINE else system.name


def _record(system: Scored, level: str, found: Assessment) -> dict[str, object]:
    """The first release's columns keep their places."""
    assert found.in_use
    picked = found.in_use.picked
    return {
        "name": spreadsheet_text(_name(system)),
        "keyword": spreadsheet_text(str(system.keyword)),
        "level": level.replace("-", "no"),  # A spreadsheet would read -bad as a formula.
        "variant": spreadsheet_text(system.variant),
        "loss": spreadsheet_text(system.loss),
        "seed": system.seed if system.loss else None,
        "positives": found.paper.positives,
        "hours": f"{found.paper.hours:.6f}",
        **_counts("", found.paper),
        **_interval("", found.paper_misses),
        **_counts("tight_", found.tight),
        **_counts("dev_picked_", found.in_use.point),
        "context": system.context,
        "pre_thresh": system.pre_thresh,
        "fa_target": found.fa_target,
        **_interval("tight_", found.misses),
        "dev_picked_logit": f"{picked.logit:.9g}",
        "expected_fa_per_hour": f"{picked.fa_per_hour:.6f}",
        "expected_fa_low": f"{picked.low:.6f}",
        "expected_fa_high": f"{picked.high:.6f}",
    }


def _counts(prefix: str, point: OperatingPoint) -> dict[str, object]:
    return {
        f"{prefix}threshold": f"{point.threshold:.6f}",
        f"{prefix}false_alarms": point.alarms,
        f"{prefix}fa_per_hour": f"{point.fa_per_hour:.6f}",
        f"{prefix}misses": point.misses,
        f"{prefix}frr_percent": f"{point.frr_percent:.4f}",
    }


def _interval(prefix: str, misses: Misses) -> dict[str, object]:
    low, high = misses.interval()
    return {f"{prefix}frr_low": f"{100 * low:.4f}", f"{prefix}frr_high": f"{100 * high:.4f}"}
