"""One pass of the backbone over a list, on local threads or a Dask cluster."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from wakeheads.backbones.engines.interface import Engine
from wakeheads.backbones.frames import Frames, Overlap, whole_clips
from wakeheads.data.audio import (
    BadAudio,
    NothingReadable,
    Source,
    UnreadableAudio,
    describe,
    find_unreadable,
    read_blocks,
    report_skipped,
    source_of,
)
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError
from wakeheads.parallel import progress, thread_map, worker_count

TASK_CLIPS, TASK_SECONDS = 256, 600.0
TASKS_PER_WORKER, SHORTEST_TASK_SECONDS = 6, 30.0  # A short list is cut finer, to keep every core busy.
TASK_BATCH_SIZE = 64  # Larger batches make tasks grow in step.
UNKNOWN_SECONDS = 10.0  # What a clip without a duration counts as.
BATCH_SECONDS_PER_CLIP = 2.5  # Long clips make a batch end early, so that it stays in cache.
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class PassOptions:
    """None of these changes a result, except by what `skip_unreadable` leaves out."""

    batch_size: int = 16
    num_workers: int = 0
    scheduler: str | None = None
    skip_unreadable: bool = False


class Collector(Protocol[Result]):
    """What a stage takes from the frames. It runs in the workers; clips are numbered as in the list."""

    @property
    def span(self) -> tuple[int, int]:
        """The frames that it needs after and before each one that it decides."""

    def collect(self, frames: Frames) -> Any: ...

    def combine(self, collected: list[Any], frame_counts: dict[int, int]) -> Result:
        """One task's result, from its pieces in order and its readable clips."""


class Work(NamedTuple):
    """What is the same for every task."""

    engine: Engine
    collector: Collector
    batch_size: int


class Task(NamedTuple):
    """Successive clips for one worker. If they are much of the list, a long one is spread over `threads`."""

    sources: dict[int, Source]
    threads: int = 1


class TaskResult(NamedTuple):
    combined: Any  # The collector's result, or None if nothing was readable.
    clips: int
    problems: dict[int, str]


def run_task(work: Work, task: Task) -> TaskResult:
    batcher = _Batcher(work, task.threads)
    problems = {}
    for clip, source in task.sources.items():
        try:
            batcher.add(clip, source)
        except BadAudio as reason:
            problems[clip] = str(reason)
    batcher.flush()
    combined = work.collector.combine(batcher.collected, batcher.frame_counts) if batcher.collected else None
    return TaskResult(combined, len(task.sources), problems)


class _Batcher:
    """Takes short clips through the backbone in batches, and long ones in pieces."""

    def __init__(self, work: Work, threads: int) -> None:
        self.engine, self.collector, self.batch_size = work
        self.threads = threads
        self.collected: list[Any] = []
        self.frame_counts: dict[int, int] = {}
        self._waiting: dict[int, np.ndarray] = {}

    def add(self, clip: int, source: Source) -> None:
        blocks = read_blocks(source, self.engine.sample_rate)
        first = list(islice(blocks, 2))
        if len(first) > 1 and (outputs := self.engine.in_blocks(chain(first, blocks), self.threads)):
            self.flush()
            self._add_long(clip, outputs)
            return
        self._waiting[clip] = first[0] if len(first) == 1 else np.concatenate([*first, *blocks])
        most_samples = self.batch_size * BATCH_SECONDS_PER_CLIP * self.engine.sample_rate
        if len(self._waiting) >= self.batch_size or sum(map(len, self._waiting.values())) > most_samples:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            posteriors, hidden, counts = self.engine.batch(list(self._waiting.values()))
            segments = whole_clips(counts, np.array(list(self._waiting)))
            self.collected.append(self._collect(Frames(posteriors, hidden, segments)))
            self.frame_counts.update(zip(self._waiting, counts.tolist(), strict=True))
            self._waiting = {}

    def _add_long(self, clip: int, outputs: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        overlap = Overlap(*self.collector.span, clip)

        def pieces() -> Iterator[Frames]:
            for posteriors, hidden in outputs:
                yield overlap.push(posteriors, hidden)
            yield overlap.push(posteriors[:0], hidden[:0], final=True)

        self.collected += list(thread_map(self._collect, pieces(), self.threads))  # Nothing, if the audio is bad.
        self.frame_counts[clip] = overlap.frames

    def _collect(self, frames: Frames) -> Any:
        if len(frames.posteriors) and not 0 <= frames.posteriors.min() <= frames.posteriors.max() <= 1:
            raise InputError("the backbone gives posteriors that are NaN or outside 0 to 1; check the checkpoint")
        return self.collector.collect(frames)


class BackbonePass(Generic[Result]):
    """Iterate for the tasks' results in list order. Afterwards `skipped` describes what was left out, by key."""

    def __init__(
        self, engine: Engine, data: DataList, collector: Collector[Result], options: PassOptions, title: str
    ) -> None:
        self.work = Work(engine, collector, options.batch_size)
        self.channel = engine.channel
        self.data = data
        self.options = options
        self.title = title
        self.skipped: dict[str, str] = {}

    def __iter__(self) -> Iterator[Result]:
        data, options = self.data, self.options
        with progress(self.title, len(data), "clip") as bar, closing(self._outcomes()) as outcomes:
            for result, count, problems in outcomes:
                for clip, reason in problems.items():
                    self.skipped[data.utterances[clip].key] = describe(data, data.utterances[clip], reason)
                if self.skipped and not options.skip_unreadable:
                    break
                if result is not None:
                    yield result
                bar.update(count)
        if self.skipped and not options.skip_unreadable:
            others = find_unreadable(data, options.num_workers, self.channel)
            raise UnreadableAudio(list((self.skipped | others).values()))
        if len(self.skipped) == len(data):
            raise NothingReadable(self.skipped)
        report_skipped(list(self.skipped.values()))

    def _outcomes(self) -> Any:
        if self.options.scheduler:
            from wakeheads.stages.cluster import cluster_map

            return cluster_map(self.options.scheduler, run_task, self.work, self._tasks())
        return thread_map(partial(run_task, self.work), self._tasks(), self.options.num_workers)

    def _tasks(self) -> Iterator[Task]:
        options = self.options
        workers = worker_count(options.num_workers)
        durations = [utterance.duration or UNKNOWN_SECONDS for utterance in self.data.utterances]
        seconds_per_worker = sum(durations) / workers
        scale = max(options.batch_size / TASK_BATCH_SIZE, 1)
        longest = scale * min(TASK_SECONDS, max(seconds_per_worker / TASKS_PER_WORKER, SHORTEST_TASK_SECONDS))
        sources: dict[int, Source] = {}
        seconds = 0.0
        for clip, utterance in enumerate(self.data.utterances):
            source = source_of(self.data, utterance, self.channel)
            sources[clip] = source.anywhere() if options.scheduler else source
            seconds += durations[clip]
            if len(sources) >= TASK_CLIPS * scale or seconds >= longest or clip == len(self.data) - 1:
                threads = min(math.ceil(2 * seconds / seconds_per_worker), workers)
                yield Task(sources, threads=1 if options.scheduler else threads)
                sources, seconds = {}, 0.0
