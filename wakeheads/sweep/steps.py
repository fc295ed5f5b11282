"""Doing the steps of a plan that are due: pools, heads, thresholds, score files and tables."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np

from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import leaks
from wakeheads.errors import some_of
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import read_json
from wakeheads.formats.pools import Pool
from wakeheads.formats.work_folder import Step
from wakeheads.heads import Head, HeadChoice, PoolRule
from wakeheads.heads.files import load_head, save_head
from wakeheads.heads.problem import Problem
from wakeheads.parallel import thread_map
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.extract import PoolFile, extract_rows
from wakeheads.stages.load_pool import load_pool
from wakeheads.stages.score import ScoreFile, score_arrays
from wakeheads.stages.train_heads import pose_problem, train_heads
from wakeheads.sweep.dev import OnDev, score_on_dev
from wakeheads.sweep.plan import Plan
from wakeheads.sweep.results import Scored, write_results
from wakeheads.sweep.systems import FITTED, VERIFIED, PoolKind, System

log = logging.getLogger(__name__)

Key = TypeVar("Key")


@contextmanager
def timed(stage: str, due: int, total: int) -> Iterator[None]:
    started = time.perf_counter()
    yield
    log.info("%s: %d of %d in %.1f s", stage, due, total, time.perf_counter() - started)


def _due(steps: Mapping[Key, Step]) -> dict[Key, Step]:
    return {key: step for key, step in steps.items() if not step.done}


def _skipped(steps: Mapping[Key, Step]) -> list[str]:
    """A step that read audio keeps, as its result, the keys that it could not read."""
    return next(iter(steps.values())).result if steps else []


class Sweep:
    def __init__(self, plan: Plan, options: PassOptions) -> None:
        self.plan, self.options = plan, options
        self.recipe, self.backbone = plan.recipe, plan.backbone
        self.lists = {name: split.data for name, split in plan.splits.items()}
        self.window_shift = self.backbone.frames(self.recipe.window_shift)
        self._problems: dict[PoolKind, Problem] = {}

    def run(self, notes: Iterable[str]) -> None:
        """`notes` go under the tables."""
        self._extract("train")
        self._extract("dev")
        self._train()
        self._fit()
        self._verify()
        self._score_dev()
        self._set_thresholds()
        self._score()
        self._tabulate(notes)

    def _finish(self, steps: Iterable[Step], skipped: Iterable[str] = ()) -> None:
        keys = list(skipped)
        list(thread_map(lambda step: step.finish(keys), steps, self.options.num_workers))

    def _extract(self, split: str) -> None:
        recipe, frames = self.recipe, self.backbone.frames
        if not (due := _due(self.plan.pools[split])):
            return
        min_duration = frames(recipe.min_duration) if split == "train" else 0
        files = []
        for kind, step in due.items():
            rule = PoolRule(kind.gate, recipe.peaks_cap, min_duration)
            files.append(PoolFile(step.path, kind.keyword, rule, frames(kind.context), tuple(recipe.variants)))
        with timed(f"{split} pools", len(due), len(self.plan.pools[split])):
            self._finish(due.values(), extract_rows(self.backbone, self.lists[split], files, self.options))

    def _pool(self, split: str, kind: PoolKind) -> Pool:
        return load_pool(self.plan.pools[split][kind].path, self.backbone.frames(kind.context))

    def _problem(self, kind: PoolKind) -> Problem:
        if kind not in self._problems:
            train, dev = self._pool("train", kind), self._pool("dev", kind)
            budget, training = self.recipe.budgets[0], self.recipe.training
            self._problems[kind] = pose_problem(train, dev, self.lists["dev"], kind.keyword, budget, training)
        return self._problems[kind]

    def _train(self) -> None:
        steps = {system: step for system, step in self.plan.trained.items() if system.pool}
        if not (due := list(_due(steps))):
            return
        with timed("heads", len(due), len(steps)):
            wanted = [(self._problem(system.pool), system.choice) for system in due if system.pool]
            for place, head in train_heads(wanted, self.options.num_workers):
                save_head(steps[due[place]].path, head)
                steps[due[place]].finish()

    def _steps_of(self, choice: HeadChoice) -> dict[Keyword, Step]:
        return {system.keyword: step for system, step in self.plan.trained.items() if system.choice == choice}

    def _save(self, steps: Collection[Step], heads: Iterable[Head], skipped: Iterable[str]) -> None:
        for step, head in zip(steps, heads, strict=True):
            save_head(step.path, head)
        self._finish(steps, skipped)

    def _fit(self) -> None:
        steps = self._steps_of(FITTED)
        if not (due := _due(steps)):
            return
        from wakeheads.stages.fit import train_fitted  # SciPy's signal module is slow to import.

        with timed("fitted heads", len(due), len(steps)):
            heads, skipped = train_fitted(self.backbone, self.lists["train"], list(due), FITTED.seed, self.options)
            self._save(due.values(), heads, skipped)

    def _verify(self) -> None:
        steps, whisper = self._steps_of(VERIFIED), self.plan.whisper
        if not (whisper and (due := _due(steps))):
            return
        from wakeheads.stages.fit import train_verified

        with timed("verifiers", len(due), len(steps)):
            fitted = [(keyword, load_head(self._steps_of(FITTED)[keyword].path)) for keyword in due]
            train = self.lists["train"]
            heads, skipped = train_verified(self.backbone, train, fitted, whisper, VERIFIED.seed, self.options)
            self._save(due.values(), heads, skipped)

    @cached_property
    def _trained(self) -> dict[System, Head]:
        return {system: load_head(step.path) for system, step in self.plan.trained.items()}

    def _score_dev(self) -> None:
        systems, step = self.plan.systems, self.plan.on_dev
        if step.done:
            return
        with timed("dev thresholds", len(systems), len(systems)):
            dev = self.lists["dev"].without(_skipped(self.plan.pools["dev"]))
            pools = {kind.keyword: self._pool("dev", kind) for kind in self.plan.pools["dev"]}
            scorers = [(system.keyword, self._trained.get(system)) for system in systems]
            found = score_on_dev(self.backbone, dev, pools, scorers, self.window_shift, self.options, self.recipe.fits)
            write_file(step.path, msgspec.json.encode(found))
            step.finish()

    @cached_property
    def _on_dev(self) -> dict[System, OnDev]:
        return dict(zip(self.plan.systems, read_json(self.plan.on_dev.path, list[OnDev]), strict=True))

    def _set_thresholds(self) -> None:
        """A head's record of its dev figures is for the first budget too, whatever it was when the head was trained."""
        budget = self.recipe.budgets[0]
        for system, step in _due(self.plan.heads).items():
            head, on_dev = self._trained[system], self._on_dev[system]
            threshold = on_dev.tail.threshold(budget)
            if system.pool is None:
                args = head.record["args"] | {"fa_target": budget}
                head = replace(head, record=head.record | {"dev_frr": on_dev.frr(threshold.logit), "args": args})
            elif head.record["args"]["target_fa"] != budget:
                head = self._problem(system.pool).with_dev_figures(head)
            save_head(step.path, head.at(threshold, self.window_shift))
            step.finish()

    def _score(self) -> None:
        test = self.lists["test"]
        if not (due := _due(self.plan.scores)):
            return
        with timed("score files", len(due), len(self.plan.scores)):
            files = []
            for system, step in due.items():
                head = self._trained.get(system)
                # The tables read a baseline from its text. This gate keeps its every frame out of memory.
                files.append(ScoreFile(step.path, system.keyword, head, gate=None if head else 1.0))
            found, skipped = score_arrays(self.backbone, test, files, self.options)
            place_among_readable = np.cumsum([key not in skipped for key in test.keys]) - 1
            for step, candidates in zip(due.values(), found, strict=True):
                for name in step.outputs[1:]:
                    candidates._replace(clips=place_among_readable[candidates.clips]).save(step.folder / name)
            self._finish(due.values(), skipped)

    def _tabulate(self, notes: Iterable[str]) -> None:
        plan, test = self.plan, self.lists["test"]
        if plan.results.done:
            return
        with timed("tables", len(plan.systems), len(plan.systems)):
            unreadable = _skipped(plan.scores)
            write_results(
                plan.work.path,
                self.recipe,
                [self._scored(system) for system in plan.systems],
                {level: test.without(keys.union(unreadable)) for level, keys in plan.levels.items()},
                notes=[*filter(None, [self.recipe.note]), *notes, *self._notes_on_lists()],
                frame_seconds=self.backbone.frame_seconds,
                workers=self.options.num_workers,
            )
            plan.results.finish()

    def _scored(self, system: System) -> Scored:
        step, head, pool = self.plan.scores[system], self._trained.get(system), system.pool
        return Scored(
            name=system.stem if head else "baseline",
            keyword=system.keyword,
            variant=system.choice.variant,
            loss=system.choice.loss,
            seed=system.choice.seed if pool else None,
            context=pool.context if pool else None,
            pre_thresh=pool.gate if pool else None,
            gate=head.gate if head else None,
            score_file=step.path,
            candidates=step.folder / step.outputs[1] if head else None,
            tail=self._on_dev[system].tail,
        )

    def _notes_on_lists(self) -> list[str]:
        notes = leaks(self.lists["test"], {split: self.lists[split] for split in ("train", "dev")})
        plan = self.plan
        readers: dict[str, Mapping[Any, Step]] = {
            "train": plan.pools["train"] or plan.trained,
            "dev": plan.pools["dev"],
            "test": plan.scores,
        }
        for split, steps in readers.items():
            if keys := _skipped(steps):
                notes.append(f"{len(keys)} unreadable {split} clip(s) are left out: {some_of(keys)}")
        return notes
