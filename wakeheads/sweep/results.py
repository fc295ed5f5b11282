"""A sweep's last step: every figure, equal to an evaluation of the written score files, and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError, some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.markup import as_latex, as_markdown
from wakeheads.formats.scores import DECIMALS, ONE, CandidateScores
from wakeheads.frontend.timing import to_frames
from wakeheads.metrics import OperatingPoint, Trials, to_scores
from wakeheads.metrics.resampling import depth_for
from wakeheads.parallel import progress, thread_map
from wakeheads.stages.clean_lists import removed_keys
from wakeheads.stages.compare import Assessor, InUse
from wakeheads.stages.evaluate import ScoredFile, Truth, written_threshold
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.report import records, sentences, tables
from wakeheads.sweep.report.findings import BASELINE, FULL, Finding, Findings, Row, Scored

__all__ = ["FULL", "REPORT_FILES", "Scored", "cleaning_levels", "output_files", "short_table", "write_results"]

OVERVIEW = "overview.md"
REPORT_FILES = ("report.html", "det.png", "det.pdf", "worst_misses.txt", "worst_false_alarms.txt")


def output_files(recipe: Recipe) -> list[str]:
    """The names that `write_results` writes, the tables in Markdown first."""
    names = ["results.md", "results.tex", "results.csv", f"summary_{recipe.name}_heads.txt", OVERVIEW]
    return [*names, *REPORT_FILES] if recipe.report else names


def short_table(folder: Path) -> str:
    """All keywords together, from a finished sweep's folder."""
    return (folder / OVERVIEW).read_text("utf-8")


def cleaning_levels(recipe: Recipe, test: DataList) -> dict[str, set[str]]:
    """The keys that each level leaves out."""
    removed = removed_keys(test, recipe.audit_lists) if recipe.audit_lists else {}
    return {FULL: set(), **{f"-{level}": keys for level, keys in removed.items()}}


def write_results(
    folder: Path,
    recipe: Recipe,
    systems: Sequence[Scored],
    lists: Mapping[str, DataList],
    *,
    notes: Sequence[str],
    frame_seconds: float,
    workers: int,
) -> str:
    """Returns the tables as Markdown. `lists` has the test list at each cleaning level, the full one first."""
    findings = _evaluate(recipe, systems, lists, frame_seconds, workers)
    curves = _chosen_curves(findings, recipe.curves)
    notes = [*notes, *sentences.notes_on(findings)]
    grids = [*tables.paper_tables(findings), *tables.statistics_tables(findings)]
    for field in recipe.fields:
        grids += tables.group_tables(findings, field)
    markdown = as_markdown(grids, notes)
    write_file(folder / "results.md", markdown)
    write_file(
        folder / "results.tex", as_latex([grid._replace(name=f"{recipe.name}-{grid.name}") for grid in grids], notes)
    )
    write_file(folder / "results.csv", records.as_csv(findings))
    write_file(folder / f"summary_{recipe.name}_heads.txt", records.summary(findings))
    write_file(folder / OVERVIEW, as_markdown([tables.overview(findings)], notes))
    if recipe.report:
        from wakeheads.sweep.report.page import write_report  # Matplotlib is slow to import.

        write_report(
            folder,
            findings,
            title=recipe.name,
            curves=curves,
            fields=recipe.fields,
            notes=notes,
            test=lists[FULL],
            frame_seconds=frame_seconds,
        )
    return markdown


def _evaluate(
    recipe: Recipe, systems: Sequence[Scored], lists: Mapping[str, DataList], frame_seconds: float, workers: int
) -> Findings:
    def prepare(keyword: Keyword) -> _KeywordEvaluation:
        return _KeywordEvaluation(keyword, recipe, lists, frame_seconds)

    keywords = list(dict.fromkeys(system.keyword for system in systems))
    evaluations = dict(zip(keywords, thread_map(prepare, keywords, workers), strict=True))
    found = []
    with progress("evaluate", len(systems), "file") as bar:
        for finding in thread_map(lambda system: evaluations[system.keyword].of(system), systems, workers):
            found.append(finding)
            bar.update()
    return Findings(found, list(lists), recipe.budgets)


class _KeywordEvaluation:
    """Judges one keyword's systems at every cleaning level and budget."""

    def __init__(self, keyword: Keyword, recipe: Recipe, lists: Mapping[str, DataList], frame_seconds: float) -> None:
        self.budgets, self.frame_seconds = recipe.budgets, frame_seconds
        self.window_shift = to_frames(recipe.window_shift, frame_seconds)
        self.truths = {level: Truth.of(data, keyword) for level, data in lists.items()}
        self.assessors = {
            level: Assessor(truth, recipe.fields if level == FULL else ()) for level, truth in self.truths.items()
        }
        all_keys = lists[FULL].keys
        self.kept = {level: np.array([key in truth.places for key in all_keys]) for level, truth in self.truths.items()}
        self.depth = depth_for(max(self.budgets), self.truths[FULL].hours)

    def of(self, system: Scored) -> Finding:
        picked = {budget: system.tail.threshold(budget) for budget in self.budgets}
        logits = [threshold.logit for threshold in picked.values()]
        if system.candidates:
            trials, points = self._from_arrays(system.candidates, logits)
        else:
            trials, points = self._from_text(system.score_file, logits)
        assessments = {}
        for level, assessor in self.assessors.items():
            for budget, point in zip(self.budgets, points[level], strict=True):
                assessments[level, budget] = assessor.assess(trials[level], budget, InUse(picked[budget], point))
        return Finding(system, trials[FULL].top(self.depth), assessments)

    def _from_arrays(
        self, path: Path, thresholds: Sequence[float]
    ) -> tuple[dict[str, Trials], dict[str, list[OperatingPoint]]]:
        """By level: the written scores' trials, and the counts at some logits, made as a detector makes them."""
        clips, frames, logits, millionths = CandidateScores.load(path)
        written = self.truths[FULL].trials(clips, frames, millionths / ONE, self.window_shift, DECIMALS)
        live = self.truths[FULL].trials(clips, frames, logits, self.window_shift)
        trials, points = {}, {}
        for level, kept in self.kept.items():
            trials[level] = written.only(kept).top(self.depth)
            own = live.only(kept)
            points[level] = [replace(own.at(logit), threshold=float(to_scores(logit))) for logit in thresholds]
        return trials, points

    def _from_text(
        self, path: Path, thresholds: Sequence[float]
    ) -> tuple[dict[str, Trials], dict[str, list[OperatingPoint]]]:
        scores = [written_threshold(logit) for logit in thresholds]
        file = ScoredFile(path, self.frame_seconds, self.window_shift)
        found = file.trials(list(self.truths.values()), self.depth, min(scores))
        trials = dict(zip(self.truths, found, strict=True))
        return trials, {level: [own.at(score) for score in scores] for level, own in trials.items()}


def _chosen_curves(findings: Findings, names: Sequence[str]) -> list[Row]:
    """A name is a variant, a variant and its loss, or a curve's whole label.

    Without any: the baseline, the recipe's last variant, and the heads that are no variant of the paper's.
    """
    if not names:
        last_variant = next((row.variant for row in reversed(findings.rows) if row.loss), BASELINE)
        return [row for row in findings.rows if not row.loss or row.variant == last_variant]
    chosen = []
    for name in names:
        wanted = " ".join(name.casefold().split())
        rows = [row for row in findings.rows if wanted in map(str.casefold, _names_of(findings, row))]
        if not rows:
            known = some_of([findings.name(row) for row in findings.rows], "; ")
            raise InputError(
                f"the recipe's `curves` names {name!r}, which is no row of the tables; choose from {known}"
            )
        chosen += rows
    return chosen


def _names_of(findings: Findings, row: Row) -> tuple[str, ...]:
    return row.variant, f"{row.variant} {row.loss}", findings.name(row)
