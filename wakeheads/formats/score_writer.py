"""Writing many score files at once, from the results of a pass as they arrive."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.formats.atomic import atomic_file, naming
from wakeheads.formats.score_lines import LineFormatter
from wakeheads.parallel import worker_count

SCORES_PER_WRITE = 2**20  # Frames and held scores. Smaller writes cost more, and larger ones only memory.


class Scored(NamedTuple):
    """Some files' (files, frames) scores: at the frames in `positions`, or without those at all of them."""

    scores: np.ndarray
    positions: np.ndarray | None = None


class FileGroup(NamedTuple):
    """The files of one `Scored`, with None for a row that is not written."""

    keyword: str
    paths: list[Path | None]


class ScoredClips(NamedTuple):
    """Successive utterances, and a `Scored` for each group, whose positions count frames on through them."""

    keys: list[str]
    counts: np.ndarray
    found: list[Scored]


def join_scored(sizes: Sequence[int], found: Sequence[list[Scored]]) -> list[Scored]:
    """Each group's scores over successive stretches, of `sizes` frames."""
    offsets, joined = np.cumsum([0, *sizes[:-1]]), []
    for pieces in zip(*found, strict=True):
        shifted = [
            piece.positions + at for piece, at in zip(pieces, offsets, strict=True) if piece.positions is not None
        ]
        joined.append(Scored(np.hstack([piece.scores for piece in pieces]), np.hstack(shifted) if shifted else None))
    return joined


def write_scores(groups: Sequence[FileGroup], batches: Iterable[ScoredClips], workers: int = 0) -> None:
    """The files appear once the last batch is in."""
    with ExitStack() as stack:
        paths = [path for group in groups for path in group.paths if path]
        partials = {path: stack.enter_context(atomic_file(path)) for path in paths}
        # One pool for all batches: with `thread_map`, which starts threads for each, writing was slower.
        pool = stack.enter_context(ThreadPoolExecutor(worker_count(workers)))

        def append(job: tuple[Path, LineFormatter, np.ndarray | None, np.ndarray]) -> None:
            path, lines, positions, scores = job
            with naming(path), open(partials[path], "ab") as file:  # There may be more files than descriptors.
                file.write((lines.dense(scores) if positions is None else lines.sparse(positions, scores)).data)

        for keys, counts, found in _gathered(batches):
            keywords = {group.keyword for group in groups if any(group.paths)}
            formatters = {keyword: LineFormatter(keys, keyword, counts) for keyword in keywords}
            jobs = [
                (path, formatters[group.keyword], positions, own)
                for group, (scores, positions) in zip(groups, found, strict=True)
                for path, own in zip(group.paths, scores, strict=True)
                if path
            ]
            list(pool.map(append, jobs))


def _gathered(batches: Iterable[ScoredClips]) -> Iterable[ScoredClips]:
    waiting, size = [], 0
    for batch in chain(batches, [None]):
        if batch:
            waiting.append(batch)
            size += batch.counts.sum() + sum(scored.scores.size for scored in batch.found)
        if waiting and (size >= SCORES_PER_WRITE or not batch):
            keys, counts, found = zip(*waiting, strict=True)
            yield ScoredClips(list(chain(*keys)), np.concatenate(counts), join_scored(list(map(np.sum, counts)), found))
            waiting, size = [], 0
