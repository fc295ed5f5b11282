"""What a sweep says in words: its verdict, and the notes under its tables."""

from wakeheads.errors import some_of
from wakeheads.metrics.points import TIE_AT_ONE, too_few_hours, two_digits
from wakeheads.stages.compare import pooled
from wakeheads.sweep.report.findings import Findings

SIGNIFICANT = 0.05


def alarms_an_hour(budget: str) -> str:
    return f"{budget} false alarm{'' if budget == '1' else 's'} an hour"


def verdict(findings: Findings) -> str:
    """The best head against the baseline, for all keywords together and the first budget."""
    budget = findings.budgets[0]
    misses = {row: pooled(findings.assessments(row, findings.words, budget)) for row in findings.rows}
    baseline = misses.pop(findings.baseline)
    hours = sorted(findings.seeds(findings.baseline, word)[0].trials.hours for word in findings.words)
    span = " to ".join(dict.fromkeys(two_digits(value) for value in (hours[0], hours[-1])))
    opening = f"At {alarms_an_hour(f'{budget:g}')} over {span} hours of negatives,"
    clips = f"of {len(baseline.missed)} keyword clips"
    if not misses:
        low, high = baseline.interval()
        return f"{opening} the baseline misses {baseline.frr:.1%} {clips} (95% interval {low:.1%} to {high:.1%})."
    row = min(misses, key=lambda row: misses[row].frr)
    best = misses[row]
    who = f"the best of {len(misses)} heads" if len(misses) > 1 else "the one head"
    gain, p_value = baseline.frr - best.frr, best.p_value(baseline)
    low, high = best.gain_interval(baseline)
    if gain <= 0:
        meaning = "so the baseline is not beaten"
    else:
        meaning = "which is more than chance" if p_value < SIGNIFICANT else "which could be chance"
        if p_value < SIGNIFICANT <= p_value * len(misses):
            meaning = "which could be chance among so many heads"
    return (
        f"{opening} {who}, {findings.name(row)}, misses {best.frr:.1%} {clips} where the baseline misses"
        f" {baseline.frr:.1%}: a gain of {100 * gain:.1f} points (95% interval {100 * low:.1f} to {100 * high:.1f},"
        f" p = {p_value:.2g}), {meaning}."
    )


def notes_on(findings: Findings) -> list[str]:
    """Each caveat once, with the keywords or heads that it concerns."""
    return [*_notes_on_hours(findings), *_notes_on_ties(findings)]


def _notes_on_hours(findings: Findings) -> list[str]:
    """Keywords differ a little in their hours of negatives, and a note gives the fewest."""
    on_test, on_dev = {}, {}
    for word in findings.words:
        [baseline] = findings.seeds(findings.baseline, word)
        on_test[word] = min(assessment.tight.hours for assessment in baseline.assessments.values())
        on_dev[word] = baseline.system.tail.hours
    notes = []
    for where, hours in (("", on_test), ("on dev, ", on_dev)):
        for budget in findings.budgets:
            if words := [word for word in findings.words if too_few_hours(budget, hours[word])]:
                notes.append(f"{where}{too_few_hours(budget, min(hours.values()))} ({some_of(words)})")
    return notes


def _notes_on_ties(findings: Findings) -> list[str]:
    tied = [
        f"{finding.system.word}: {findings.name(finding.system.row)}"
        for finding in findings.each
        if any(assessment.paper.threshold >= 1 for assessment in finding.assessments.values())
    ]
    return [f"{TIE_AT_ONE} ({some_of(list(dict.fromkeys(tied)), '; ')})"] if tied else []
