"""A sweep's last step: every figure, computed from the written score files, and the report."""

from collections.abc import Sequence

from wakeheads.data.lists import DataList
from wakeheads.errors import some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.markup import latex_table, markdown_table, markdown_text
from wakeheads.metrics.operating_points import Trials, caveats
from wakeheads.parallel import progress, thread_map
from wakeheads.stages.clean_lists import removed_keys
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.old_judge import Judge
from wakeheads.sweep import tables
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.steps import BASELINE, FITTED, METHOD_VERSION, Sweep, System, timed

REPORT_FILES = ("report.html", "det.png", "det.pdf", "worst_misses.txt", "worst_false_alarms.txt")


def table_files(recipe: Recipe) -> list[str]:
    return ["results.md", "results.tex", "results.csv", f"summary_{recipe.name}_heads.txt"]


def cleaning_levels(recipe: Recipe, test: DataList) -> dict[str, set[str]]:
    removed = removed_keys(test, recipe.audit_lists) if recipe.audit_lists else {}
    return {tables.FULL: set(), **{f"-{level}": keys for level, keys in removed.items()}}


def write_results(sweep: Sweep, levels: dict[str, set[str]]) -> str:
    """Returns the tables as Markdown."""
    recipe, test, systems = sweep.recipe, sweep.splits["test"], sweep.systems
    scored = [(system.stem, system.scores.digest, system.dev_threshold) for system in systems]
    truth = (
        test.audio,
        test.labels,
        test.durations,
        test.speakers,
        {level: sorted(keys) for level, keys in levels.items()},
    )
    settings = (METHOD_VERSION, recipe.fa_target, recipe.window_shift, recipe.pre_thresh, sweep.notes)
    step = sweep.work.step([*table_files(recipe), *REPORT_FILES * recipe.report], scored, truth, settings)
    if not step.done:
        lists = {
            level: test.data.without(keys.union(systems[0].scores.result["skipped"])) for level, keys in levels.items()
        }
        with timed("evaluations", systems, systems):
            results, curves = _evaluate(sweep, lists)
        grids, notes = tables.grids(results, recipe.fa_target), [*sweep.notes, *_caveats(results, recipe.fa_target)]
        markdown = [markdown_table(caption, grid, labels) for caption, grid, labels, *_ in grids]
        texts = [
            "\n".join([*markdown, *(f"Note: {markdown_text(note)}\n" for note in notes)]),
            "\n".join(latex_table(*table[:3], notes) for table in grids),
            tables.as_csv(results),
            tables.summary(results),
        ]
        for name, text in zip(step.outputs, texts, strict=False):
            write_file(sweep.work.path / name, text)
        if recipe.report:
            from wakeheads.sweep.report.page import Shown, write_report  # Matplotlib is slow to import.

            shown = [
                Shown(str(s.keyword), f"{s.choice.variant} {s.choice.loss}".strip(), s.scores.path, t)
                for s, t in curves
            ]
            with timed("report", [step], [step]):
                write_report(
                    sweep.work.path, recipe, grids, notes, shown, lists[tables.FULL], sweep.backbone.frame_seconds
                )
        step.finish()
    return step.path.read_text("utf-8")


def _evaluate(sweep: Sweep, lists: dict[str, DataList]) -> tuple[list[tables.Result], list[tuple[System, Trials]]]:
    """All results, and the full list's trials for the first seed of each head."""
    recipe, workers = sweep.recipe, sweep.options.num_workers
    counting = (recipe.fa_target, recipe.window_shift, sweep.backbone.frame_seconds)
    made = thread_map(
        lambda k: Judge([Truth.of(data, k) for data in lists.values()], *counting), sweep.keywords, workers
    )
    judges, results, curves = dict(zip(sweep.keywords, made, strict=True)), [], []
    assessed = thread_map(lambda s: judges[s.keyword].assess(s.scores.path, s.dev_threshold), sweep.systems, workers)
    with progress("evaluate", len(sweep.systems), "file") as bar:
        for system, (assessments, trials) in zip(sweep.systems, assessed, strict=True):
            name = "baseline" if system.choice == BASELINE else system.stem
            for level, assessment in zip(lists, assessments, strict=True):
                results.append(tables.Result(name, system.keyword, level, system.choice, assessment))
            if system.choice in (BASELINE, FITTED) or system.choice.seed == recipe.seeds[0]:
                curves.append((system, trials))
            bar.update()
    return results, curves


def _caveats(results: Sequence[tables.Result], fa_target: float) -> list[str]:
    """Each caveat once, with the keywords and heads that it concerns."""
    concerned: dict[str, dict[str, set[str]]] = {}
    for result in results:
        for note in caveats(result.assessment.paper, fa_target):
            concerned.setdefault(note, {}).setdefault(result.word, set()).add(" ".join(result.head).strip())
    heads, notes = len({result.head for result in results}), []
    for note, by_word in concerned.items():
        names = [word if len(own) == heads else f"{word}: {', '.join(sorted(own))}" for word, own in by_word.items()]
        notes.append(f"{note} ({some_of(names, '; ')})")
    return notes
