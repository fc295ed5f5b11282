"""Extract, train, score and evaluate, doing only the steps whose inputs have changed."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from wakeheads.backbones.loader import Backbone, load_backbone
from wakeheads.errors import InputError, some_of
from wakeheads.heads.candidates import PoolRule
from wakeheads.heads.files import save_head
from wakeheads.heads.trainer import HeadChoice
from wakeheads.io.atomic import write_file
from wakeheads.io.audio import UnreadableAudio, find_unreadable
from wakeheads.io.keywords import NEED_DICTIONARY, Dictionary, Keyword, canonical, positives, read_dictionary
from wakeheads.io.work_folder import Step, WorkFolder, file_digest, fingerprint, open_work_folder
from wakeheads.markup import markdown_text
from wakeheads.metrics.operating_points import caveats
from wakeheads.parallel import progress, thread_map
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.clean_lists import removed_keys
from wakeheads.stages.evaluate import Tally, Truth, read_trials
from wakeheads.stages.extract import extract_rows
from wakeheads.stages.load_pool import load_pool
from wakeheads.stages.score import ScoreFile, score
from wakeheads.stages.train_heads import pose_problem, train_heads
from wakeheads.sweep import tables
from wakeheads.sweep.data import LISTS, Split, leaks, prepare_lists, read_splits
from wakeheads.sweep.recipe import Recipe

log = logging.getLogger(__name__)

METHOD_VERSION = 1  # Raise it when a release changes what any step computes.


@dataclass
class System:
    """A row of the results: a head, or a keyword's baseline."""

    keyword: Keyword
    name: str
    choice: HeadChoice | None = None
    head: Step | None = None


def run_sweep(
    recipe: Recipe,
    work_dir: Path,
    lists: Path | None = None,
    corpus: Path | None = None,
    options: PassOptions = PassOptions(),  # noqa: B008  # It is frozen.
    wekws: Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
) -> str:
    """Returns the tables as Markdown. Give `lists` or `corpus`."""
    if recipe.checkpoint is None or not recipe.checkpoint.is_file():
        missing = f"{recipe.checkpoint}: no such checkpoint" if recipe.checkpoint else "the recipe has no checkpoint"
        raise InputError(f"{missing}; pass --checkpoint, or see checkpoints/README.md")
    backbone = load_backbone(recipe.checkpoint, recipe.config, recipe.dictionary, wekws, gpu, pin_memory)
    sources = [file_digest(path) for path in sorted(wekws.glob("wekws/model/**/*.py"))] if wekws else []
    names = ["pools", "heads", "scores", *_table_files(recipe), *[LISTS] * bool(corpus)]
    with open_work_folder(work_dir, f"the sweep {recipe.name}", names) as work:
        notes = [recipe.note] * bool(recipe.note)
        if corpus:
            lists, left_out = prepare_lists(work, corpus, options.skip_unreadable)
            notes += [f"{left_out} unreadable clip(s) of the corpus are left out"] * bool(left_out)
        assert lists
        splits = read_splits(lists)
        backbone = replace(backbone, dictionary=_dictionary(recipe, backbone, lists))
        try:
            return Sweep(recipe, backbone, splits, work, options, sources, notes).run()
        except UnreadableAudio:
            found = (find_unreadable(split.data, options.num_workers) for split in splits.values())
            if problems := [problem for split_problems in found for problem in split_problems.values()]:
                raise UnreadableAudio(problems) from None
            raise


def _table_files(recipe: Recipe) -> list[str]:
    return ["results.md", "results.tex", "results.csv", f"summary_{recipe.name}_heads.txt"]


def _dictionary(recipe: Recipe, backbone: Backbone, lists: Path) -> Dictionary:
    """A recipe that lists its keywords needs no file, and is not held to a stray ./dict."""
    if recipe.keywords and not recipe.dictionary:
        beside = backbone.path.parent / "dict"
        columns = {str(canonical(name)): column for name, column in recipe.keywords.items()}
        return read_dictionary(beside) if beside.is_dir() else Dictionary(columns)
    if backbone.dictionary.path:
        return backbone.dictionary
    if (lists / "dict").is_dir() and backbone.engine.outputs == 1:
        return read_dictionary(lists / "dict")
    raise InputError(f"{backbone.path}: its keywords are not known; list them in the recipe, or {NEED_DICTIONARY}")


@contextmanager
def _timed(stage: str, todo: Sequence[object], total: int) -> Iterator[None]:
    started = time.perf_counter()
    yield
    log.info("%s: %d of %d in %.1f s", stage, len(todo), total, time.perf_counter() - started)


class Sweep:
    def __init__(
        self,
        recipe: Recipe,
        backbone: Backbone,
        splits: dict[str, Split],
        work: WorkFolder,
        options: PassOptions,
        sources: list[str],
        notes: list[str],
    ) -> None:
        self.recipe, self.backbone, self.splits, self.work, self.options = (recipe, backbone, splits, work, options)
        self.model = fingerprint(METHOD_VERSION, backbone.digest, backbone.front_end, sources)
        self.notes = notes + leaks(splits["test"].data, {name: splits[name].data for name in ("train", "dev")})
        named = recipe.keywords or backbone.dictionary.columns
        self.keywords = [
            backbone.dictionary.output(name, column, backbone.engine.outputs) for name, column in named.items()
        ]

    def run(self) -> str:
        recipe, test = self.recipe, self.splits["test"].data
        for split in self.splits.values():  # Fail now rather than after the backbone passes.
            for keyword in self.keywords:
                positives(split.data, keyword)
        removed = removed_keys(test, recipe.audit_lists) if recipe.audit_lists else {}
        levels = {tables.FULL: set[str](), **{f"-{level}": keys for level, keys in removed.items()}}

        systems = [system for keyword in self.keywords for system in self._systems(keyword)]
        if recipe.choices():
            pools = {split: self._extract(split) for split in ("train", "dev")}
            self._train([system for system in systems if system.choice], pools)
        return self._evaluate(systems, self._score(systems), levels)

    def _prefix(self, keyword: Keyword) -> str:
        return self.recipe.name + (f"_kw{keyword.column}" if len(self.keywords) > 1 else "")

    def _systems(self, keyword: Keyword) -> Iterator[System]:
        yield System(keyword, "baseline")
        for choice in self.recipe.choices():
            name = f"{self._prefix(keyword)}_{choice.variant.replace('.', '')}_{choice.loss}_full_seed{choice.seed}"
            yield System(keyword, name, choice)

    def _pending(self, steps: Sequence[Step]) -> list[Step]:
        """A step that skipped audio counts as done only while skipping is allowed."""
        return [step for step in steps if not step.done or (step.result and not self.options.skip_unreadable)]

    def _note_skipped(self, split: str, step: Step) -> None:
        if step.result:
            self.notes.append(f"{len(step.result)} unreadable {split} clip(s) are left out: {some_of(step.result)}")

    def _finish(self, steps: Sequence[Step], skipped: dict[str, str]) -> None:
        list(thread_map(lambda step: step.finish(list(skipped)), steps, self.options.num_workers))

    def _extract(self, name: str) -> dict[Keyword, Step]:
        recipe, split = self.recipe, self.splits[name]
        rule = PoolRule(recipe.pre_thresh, recipe.peaks_cap, recipe.min_duration if name == "train" else 0)
        inputs = (self.model, split.audio, split.labels, rule, recipe.context)
        steps = {k: self.work.step([f"pools/kw{k.column}_{name}.pool"], k, *inputs) for k in self.keywords}
        if todo := self._pending(list(steps.values())):
            with _timed(f"{name} pools", todo, len(steps)):
                outputs = {keyword: step.path for keyword, step in steps.items() if step in todo}
                self._finish(todo, extract_rows(self.backbone, split.data, outputs, rule, recipe.context, self.options))
        self._note_skipped(name, steps[self.keywords[0]])
        return steps

    def _train(self, systems: list[System], pools: dict[str, dict[Keyword, Step]]) -> None:
        recipe, dev = self.recipe, self.splits["dev"]
        for system in systems:
            digests = [steps[system.keyword].digest for steps in pools.values()]
            inputs = (METHOD_VERSION, digests, dev.annotations, system.choice, recipe.training, recipe.fa_target)
            system.head = self.work.step([f"heads/{system.name}.pt"], *inputs)
        todo = [(s.keyword, s.choice, s.head) for s in systems if s.choice and s.head and not s.head.done]
        if not todo:
            return
        with _timed("heads", todo, len(systems)):
            problems = {}
            for keyword in dict.fromkeys(keyword for keyword, _, _ in todo):
                train_pool, dev_pool = (load_pool(steps[keyword].path, recipe.context) for steps in pools.values())
                problems[keyword] = pose_problem(
                    train_pool, dev_pool, dev.data, keyword, recipe.fa_target, recipe.training
                )
            wanted = [(problems[keyword], choice) for keyword, choice, _ in todo]
            for place, head in train_heads(wanted, self.options.num_workers):
                step = todo[place][2]
                save_head(step.path, head)
                # Scores depend on these alone, and not on the dev figure that the file also holds.
                step.finish(
                    fingerprint(
                        head.variant, head.context, head.bias, [a.tolist() for a in (head.weight, head.mu, head.sd)]
                    )
                )

    def _score(self, systems: list[System]) -> list[Step]:
        test, steps, files = self.splits["test"], [], {}
        for system in systems:
            keyword, head = system.keyword, system.head
            name = system.name if head else f"{self._prefix(keyword)}_baseline"
            inputs = (self.model, test.audio, keyword, self.backbone.dictionary.spelling(keyword))
            steps.append(
                self.work.step([f"scores/{name}.score"], *inputs, head and (head.result, self.recipe.pre_thresh))
            )
            files[steps[-1].path] = ScoreFile(steps[-1].path, keyword, head.path if head else None)
        if todo := self._pending(steps):
            with _timed("score files", todo, len(steps)):
                wanted = [files[step.path] for step in todo]
                self._finish(todo, score(self.backbone, test.data, wanted, self.options, self.recipe.pre_thresh))
        self._note_skipped("test", steps[0])
        return steps

    def _evaluate(self, systems: list[System], scores: list[Step], levels: dict[str, set[str]]) -> str:
        recipe, test = self.recipe, self.splits["test"]
        scored = [(system.name, step.digest) for system, step in zip(systems, scores, strict=True)]
        settings = (recipe.fa_target, recipe.window_shift, {level: sorted(keys) for level, keys in levels.items()})
        step = self.work.step(_table_files(recipe), METHOD_VERSION, scored, test.annotations, settings, self.notes)
        if step.done:
            return step.path.read_text("utf-8")
        lists = {level: test.data.without(keys.union(scores[0].result)) for level, keys in levels.items()}
        truths = {keyword: [Truth.of(data, keyword) for data in lists.values()] for keyword in self.keywords}
        frame_seconds = self.backbone.engine.settings.frame_shift / 1000

        def evaluate(pair: tuple[System, Step]) -> list[tables.Result]:
            system, scored = pair
            keyword = system.keyword
            tallies = [Tally(truth, recipe.fa_target, recipe.window_shift, frame_seconds) for truth in truths[keyword]]
            variant, loss, seed = system.choice or (system.name, "", None)
            points = [(t.paper(recipe.fa_target), t.tight(recipe.fa_target)) for t in read_trials(scored.path, tallies)]
            bar.update()
            return [
                tables.Result(system.name, str(keyword), keyword.column or 0, level, variant, loss, seed, *both)
                for level, both in zip(levels, points, strict=True)
            ]

        with _timed("evaluations", scores, len(scores)), progress("evaluate", len(scores), "file") as bar:
            pairs = zip(systems, scores, strict=True)
            results = [result for found in thread_map(evaluate, pairs, self.options.num_workers) for result in found]
        notes = [*self.notes, *_caveats(results, recipe.fa_target)]
        texts = [
            tables.as_markdown(results, recipe.fa_target, [markdown_text(note) for note in notes]),
            tables.as_latex(results, recipe.fa_target, notes),
            tables.as_csv(results),
            tables.summary(results),
        ]
        for name, text in zip(step.outputs, texts, strict=True):
            write_file(self.work.path / name, text)
        step.finish()
        return texts[0]


def _caveats(results: Sequence[tables.Result], fa_target: float) -> list[str]:
    """Each caveat once, with the rows that it concerns unless it concerns all."""
    concerned: dict[str, dict[str, None]] = {}
    for result in results:
        for note in caveats(result.paper, fa_target):
            concerned.setdefault(note, {})[f"{result.keyword.strip('<>')} {result.variant} {result.loss}".strip()] = (
                None
            )
    rows = len({(result.variant, result.loss) for result in results})
    return [
        note if "hours" in note and len(names) >= rows else f"{note} ({some_of(list(names))})"
        for note, names in concerned.items()
    ]
