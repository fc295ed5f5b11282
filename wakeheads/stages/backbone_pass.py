"""One pass of the backbone over a list, on local threads or a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from wakeheads.backbones.engines.interface import NO_SAMPLES, Engine, Stream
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


@dataclass
class _Task:
    """Successive clips that one worker takes through the backbone."""

    engine: Engine
    collector: Collector
    collected: list[Any] = field(default_factory=list)
    frame_counts: dict[int, int] = field(default_factory=dict)
    waiting: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, clip: int, source: Source, batch_size: int) -> None:
        blocks = read_blocks(source, self.engine.sample_rate)
        first = list(islice(blocks, 2))
        if len(first) > 1 and (stream := self.engine.stream()):
            self.flush()
            self._add_long(clip, chain(first, blocks), stream)
            return
        self.waiting[clip] = first[0] if len(first) == 1 else np.concatenate([*first, *blocks])
        most_samples = batch_size * BATCH_SECONDS_PER_CLIP * self.engine.sample_rate
        if len(self.waiting) >= batch_size or sum(map(len, self.waiting.values())) > most_samples:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            posteriors, hidden, counts = self.engine.batch(list(self.waiting.values()))
            segments = whole_clips(counts, np.array(list(self.waiting)))
            self.collected.append(self._collect(Frames(posteriors, hidden, segments)))
            self.frame_counts.update(zip(self.waiting, counts.tolist(), strict=True))
            self.waiting = {}

    def _add_long(self, clip: int, blocks: Iterator[np.ndarray], stream: Stream) -> None:
        overlap = Overlap(*self.collector.span, clip)
        pieces = [self._collect(overlap.push(*stream(block))) for block in blocks]
        self.collected += [*pieces, self._collect(overlap.push(*stream(NO_SAMPLES), final=True))]
        self.frame_counts[clip] = overlap.frames

    def _collect(self, frames: Frames) -> Any:
        if len(frames.posteriors) and not 0 <= frames.posteriors.min() <= frames.posteriors.max() <= 1:
            raise InputError("the backbone gives posteriors that are NaN or outside 0 to 1; check the checkpoint")
        return self.collector.collect(frames)


def run_task(job: tuple[Engine, Collector, int], sources: dict[int, Source]) -> tuple[Any, int, dict[int, str]]:
    """The collector's result (None if nothing was readable), the number of clips, and what was wrong with any."""
    engine, collector, batch_size = job
    task, problems = _Task(engine, collector), {}
    for clip, source in sources.items():
        try:
            task.add(clip, source, batch_size)
        except BadAudio as reason:
            problems[clip] = str(reason)
    task.flush()
    return collector.combine(task.collected, task.frame_counts) if task.collected else None, len(sources), problems


class BackbonePass(Generic[Result]):
    """Iterate for the tasks' results in list order. Afterwards `skipped` describes what was left out, by key."""

    def __init__(
        self, engine: Engine, data: DataList, collector: Collector[Result], options: PassOptions, title: str
    ) -> None:
        self.job = (engine, collector, options.batch_size)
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

            return cluster_map(self.options.scheduler, run_task, self.job, self._tasks())
        return thread_map(lambda sources: run_task(self.job, sources), self._tasks(), self.options.num_workers)

    def _tasks(self) -> Iterator[dict[int, Source]]:
        scale = max(self.options.batch_size / TASK_BATCH_SIZE, 1)
        durations = [utterance.duration or UNKNOWN_SECONDS for utterance in self.data.utterances]
        share = sum(durations) / (TASKS_PER_WORKER * worker_count(self.options.num_workers))
        longest = min(TASK_SECONDS, max(share, SHORTEST_TASK_SECONDS)) * scale
        task: dict[int, Source] = {}
        seconds = 0.0
        for clip, utterance in enumerate(self.data.utterances):
            source = source_of(self.data, utterance, self.channel)
            task[clip] = source.anywhere() if self.options.scheduler else source
            seconds += durations[clip]
            if len(task) >= TASK_CLIPS * scale or seconds >= longest or clip == len(self.data) - 1:
                yield task
                task, seconds = {}, 0.0
