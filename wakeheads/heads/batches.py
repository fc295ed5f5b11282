"""The same candidates and features, for the `Frames` of many clips at once or of a piece of a stream."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.frames import CLIP, END, START, Frames
from wakeheads.heads.candidates import find_candidates
from wakeheads.heads.features import Features
from wakeheads.heads.head import Head
from wakeheads.heads.windows import cut_windows

FLOATS_AT_ONCE = 2**19  # Of windows, which then stay in cache while each statistic reads them.


class Candidates(NamedTuple):
    """Each one's row of the `Frames`, its segment there, its clip, its frame in that clip, and its posterior."""

    rows: np.ndarray
    segments: np.ndarray
    clips: np.ndarray
    times: np.ndarray
    peaks: np.ndarray

    @classmethod
    def at(cls, frames: Frames, column: int, rows: np.ndarray, segments: np.ndarray) -> "Candidates":
        clips, times = frames.segments[segments, CLIP], frames.times(rows, segments)
        return cls(rows, segments, clips, times, frames.posteriors[rows, column])

    @classmethod
    def by_segment(cls, frames: Frames, column: int, rows: Sequence[np.ndarray]) -> "Candidates":
        segments = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        return cls.at(frames, column, np.concatenate(rows), segments)

    def only(self, chosen: np.ndarray | slice) -> "Candidates":
        return Candidates(*(values[chosen] for values in self))


def candidates_in(frames: Frames, column: int, gate: float) -> Candidates:
    """The test rule, for the frames that are to be decided now."""
    p, found = np.ascontiguousarray(frames.posteriors[:, column]), []
    highs = np.flatnonzero(p >= gate)
    counts = np.diff(highs.searchsorted(frames.segments[:, [START, END]]))[:, 0]
    for count, (start, first, last, end, _, _) in zip(counts.tolist(), frames.segments.tolist(), strict=True):
        rows = start + find_candidates(p[start:end], gate) if count else highs[:0]  # Most clips never reach the gate.
        found.append(rows if (first, last) == (start, end) else rows[(rows >= first) & (rows < last)])
    return Candidates.by_segment(frames, column, found)


def span_of(features: Iterable[Features | None]) -> tuple[int, int]:
    """The frames after and before a peak that it takes to find it and to fill all its windows."""
    spans = [(1, 1), *((own.context, own.look_back) for own in features if own)]
    return max(after for after, _ in spans), max(before for _, before in spans)


def windows_at(frames: Frames, candidates: Candidates, before: int, after: int, hidden_dim: int) -> np.ndarray:
    start, end = frames.segments[candidates.segments, START], frames.segments[candidates.segments, END]
    return cut_windows(frames.hidden, candidates.rows, before, after, start, end)[:, :, : hidden_dim or None]


def windows_in_parts(
    frames: Frames, candidates: Candidates, before: int, after: int, hidden_dim: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The `h` and `p` of a few candidates at a time, so that memory does not follow their number."""
    step = max(FLOATS_AT_ONCE // ((before + 1 + after) * frames.hidden.shape[1]), 1)
    for first in range(0, len(candidates.rows), step):
        some = candidates.only(slice(first, first + step))
        yield windows_at(frames, some, before, after, hidden_dim), some.peaks[:, None]


def logits_at(frames: Frames, candidates: Candidates, heads: Sequence[Head]) -> np.ndarray:
    """(heads, candidates). Heads share the windows and the features that they have in common."""
    by_window: dict[tuple[int, int, int], dict[Features, list[int]]] = {}
    for place, head in enumerate(heads):
        features = head.known_features()
        window = (features.look_back, features.context, head.hidden_dim)
        by_window.setdefault(window, {}).setdefault(features, []).append(place)

    logits = np.empty((len(heads), len(candidates.rows)), np.float32)
    for (before, after, hidden_dim), by_features in by_window.items():
        done = 0
        for h, p in windows_in_parts(frames, candidates, before, after, hidden_dim):
            for features, places in by_features.items():
                x = features(h, p)
                for place in places:
                    logits[place, done : done + len(x)] = heads[place].logits(x)
            done += len(h)
    return logits
