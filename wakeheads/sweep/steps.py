"""From audio to score files, doing only the steps whose inputs have changed."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from wakeheads.backbones.loader import Backbone
from wakeheads.data.keywords import Keyword, positives
from wakeheads.data.lists import leaks
from wakeheads.errors import some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import read_json
from wakeheads.formats.work_folder import Step, WorkFolder, fingerprint
from wakeheads.heads import HeadChoice
from wakeheads.heads.candidates import PoolRule
from wakeheads.heads.files import save_head
from wakeheads.heads.head import Head
from wakeheads.metrics import to_scores
from wakeheads.parallel import thread_map
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.extract import PoolFile, extract_rows
from wakeheads.stages.load_pool import load_pool
from wakeheads.stages.score import ScoreFile, score
from wakeheads.stages.train_heads import pose_problem, train_heads
from wakeheads.sweep.data import Split
from wakeheads.sweep.dev_thresholds import dev_thresholds
from wakeheads.sweep.recipe import Recipe

log = logging.getLogger(__name__)

METHOD_VERSION = 1  # Raise it when a release changes what any step computes.
FOLDERS = ("pools", "heads", "scores")
BASELINE, FITTED = HeadChoice("baseline", "", 0), HeadChoice("fit", "", 1)


@dataclass
class System:
    """A row of the results: a keyword's baseline, one of the paper's heads, or the fitted head."""

    keyword: Keyword
    choice: HeadChoice
    stem: str
    head: Step = field(init=False)
    scores: Step = field(init=False)
    dev_threshold: int = 0

    @property
    def weights(self) -> str | None:
        """What its scores depend on; a head's file also holds figures that they do not."""
        return None if self.choice == BASELINE else self.head.result["weights"]

    @property
    def head_path(self) -> Path | None:
        return None if self.choice == BASELINE else self.head.path


@contextmanager
def timed(stage: str, todo: Sequence[object], steps: Sequence[object]) -> Iterator[None]:
    started = time.perf_counter()
    yield
    log.info("%s: %d of %d in %.1f s", stage, len(todo), len(steps), time.perf_counter() - started)


@dataclass
class Sweep:
    """`model_code` stands for a wekws checkout's source. `notes` collects what the tables must say."""

    recipe: Recipe
    backbone: Backbone
    splits: dict[str, Split]
    work: WorkFolder
    options: PassOptions
    model_code: list[str]
    notes: list[str]

    def __post_init__(self) -> None:
        recipe, backbone, splits = self.recipe, self.backbone, self.splits
        self.model = fingerprint(METHOD_VERSION, backbone.digest, backbone.front_end, self.model_code)
        self.notes += leaks(splits["test"].data, {name: splits[name].data for name in ("train", "dev")})
        named = recipe.keywords or backbone.dictionary.columns
        self.keywords = [backbone.dictionary.output(name, at, backbone.engine.outputs) for name, at in named.items()]
        self.systems = [system for keyword in self.keywords for system in self._systems(keyword)]
        for split in splits.values():  # Fail now rather than after the backbone passes.
            for keyword in self.keywords:
                positives(split.data, keyword)

    def _systems(self, keyword: Keyword) -> Iterator[System]:
        prefix = self.recipe.name + (f"_kw{keyword.column}" if len(self.keywords) > 1 else "")
        yield System(keyword, BASELINE, f"{prefix}_baseline")
        for choice in self.recipe.choices():
            yield System(
                keyword, choice, f"{prefix}_{choice.variant.replace('.', '')}_{choice.loss}_full_seed{choice.seed}"
            )
        if self.recipe.fit:
            yield System(keyword, FITTED, f"{prefix}_fit")

    def run(self) -> None:
        pools = {split: self._extract(split) for split in ("train", "dev")}
        self._train([system for system in self.systems if system.choice not in (BASELINE, FITTED)], pools)
        self._fit([system for system in self.systems if system.choice == FITTED])
        self._score()
        self._pick_thresholds([system for system in self.systems if system.choice != FITTED], pools["dev"])

    def _is_due(self, step: Step) -> bool:
        """A step that skipped audio counts as done only while skipping is allowed."""
        return not step.done or (bool(step.result["skipped"]) and not self.options.skip_unreadable)

    def _finish(self, steps: Iterable[Step], skipped: Iterable[str]) -> None:
        list(thread_map(lambda step: step.finish({"skipped": list(skipped)}), steps, self.options.num_workers))

    def _note_skipped(self, split: str, step: Step) -> None:
        if keys := step.result["skipped"]:
            self.notes.append(f"{len(keys)} unreadable {split} clip(s) are left out: {some_of(keys)}")

    def _extract(self, name: str) -> dict[Keyword, Step]:
        recipe, split = self.recipe, self.splits[name]
        rule = PoolRule(recipe.pre_thresh, recipe.peaks_cap, recipe.min_duration if name == "train" else 0)
        inputs = (self.model, split.audio, split.labels, rule, recipe.context)
        steps = {k: self.work.step([f"pools/kw{k.column}_{name}.pool"], k, *inputs) for k in self.keywords}
        if todo := {keyword: step for keyword, step in steps.items() if self._is_due(step)}:
            with timed(f"{name} pools", list(todo), list(steps)):
                outputs = [PoolFile(step.path, keyword, rule, recipe.context) for keyword, step in todo.items()]
                skipped = extract_rows(self.backbone, split.data, outputs, self.options)
                self._finish(todo.values(), skipped)
        self._note_skipped(name, steps[self.keywords[0]])
        return steps

    def _save(self, system: System, head: Head, skipped: Sequence[str] = ()) -> None:
        save_head(system.head.path, head)
        threshold = round(1e6 * float(to_scores(head.threshold or 0)))
        system.head.finish({"weights": head.digest(), "threshold": threshold, "skipped": skipped})

    def _train(self, systems: list[System], pools: dict[str, dict[Keyword, Step]]) -> None:
        recipe, dev = self.recipe, self.splits["dev"]
        for system in systems:
            digests = [steps[system.keyword].digest for steps in pools.values()]
            inputs = (METHOD_VERSION, digests, dev.durations, system.choice, recipe.training, recipe.fa_target)
            system.head = self.work.step([f"heads/{system.stem}.pt"], *inputs)
        if todo := [system for system in systems if not system.head.done]:
            with timed("heads", todo, systems):
                problems = {}
                for keyword in dict.fromkeys(system.keyword for system in todo):
                    train, held_out = (load_pool(steps[keyword].path, recipe.context) for steps in pools.values())
                    problems[keyword] = pose_problem(
                        train, held_out, dev.data, keyword, recipe.fa_target, recipe.training
                    )
                wanted = [(problems[system.keyword], system.choice) for system in todo]
                for place, head in train_heads(wanted, self.options.num_workers):
                    self._save(todo[place], head)

    def _fit(self, systems: list[System]) -> None:
        recipe, train, dev = self.recipe, self.splits["train"], self.splits["dev"]
        data = (train.audio, train.labels, dev.audio, dev.labels, dev.durations, self.backbone.dictionary.columns)
        for system in systems:
            inputs = (METHOD_VERSION, self.model, data, system.keyword, recipe.fa_target, recipe.window_shift)
            system.head = self.work.step([f"heads/{system.stem}.pt"], *inputs)
        if todo := [system for system in systems if self._is_due(system.head)]:
            from wakeheads.stages.fit import fit_heads  # SciPy's signal module is slow to import.

            with timed("fitted heads", todo, systems):
                settings = (recipe.fa_target, FITTED.seed, self.options, recipe.window_shift)
                fitted, skipped = fit_heads(self.backbone, train.data, dev.data, [s.keyword for s in todo], *settings)
                for system, (head, _, _) in zip(todo, fitted, strict=True):
                    self._save(system, head, skipped)
        for system in systems:
            system.dev_threshold = system.head.result["threshold"]

    def _score(self) -> None:
        test, gate = self.splits["test"], self.recipe.pre_thresh
        for system in self.systems:
            own_gate = None if system.choice in (BASELINE, FITTED) else gate
            inputs = (self.model, test.audio, system.keyword, self.backbone.dictionary.spelling(system.keyword))
            system.scores = self.work.step([f"scores/{system.stem}.score"], *inputs, system.weights, own_gate)
        if todo := [system for system in self.systems if self._is_due(system.scores)]:
            with timed("score files", todo, self.systems):
                files = [ScoreFile(system.scores.path, system.keyword, system.head_path) for system in todo]
                skipped = score(self.backbone, test.data, files, self.options)
                self._finish([system.scores for system in todo], skipped)
        self._note_skipped("test", self.systems[0].scores)

    def _pick_thresholds(self, systems: list[System], pools: dict[Keyword, Step]) -> None:
        recipe, dev = self.recipe, self.splits["dev"]
        scored = [(system.stem, system.weights) for system in systems]
        settings = (recipe.fa_target, recipe.window_shift, recipe.pre_thresh)
        inputs = (self.model, dev.audio, dev.durations, [step.digest for step in pools.values()], scored, settings)
        step = self.work.step(["scores/dev_thresholds.json"], *inputs)
        if not step.done:
            with timed("dev thresholds", systems, systems):
                data = dev.data.without(pools[self.keywords[0]].result["skipped"])
                loaded = {keyword: load_pool(pool.path, recipe.context) for keyword, pool in pools.items()}
                found = dev_thresholds(
                    self.backbone, data, loaded, [(s.keyword, s.head_path) for s in systems], recipe, self.options
                )
                write_file(step.path, msgspec.json.encode(dict(zip((s.stem for s in systems), found, strict=True))))
                step.finish()
        thresholds = read_json(step.path, dict[str, int])
        for system in systems:
            system.dev_threshold = thresholds[system.stem]
