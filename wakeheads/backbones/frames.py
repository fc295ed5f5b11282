"""Backbone outputs for several clips, or for one piece of a long stream."""

from typing import NamedTuple

import numpy as np

# Columns of `Frames.segments`. Rows START:END of a segment exist, and anything outside them lies outside
# the utterance. Only FIRST:LAST are to be decided now; the rest is context. TIME is row START's frame.
START, FIRST, LAST, END, TIME, CLIP = range(6)


class Frames(NamedTuple):
    posteriors: np.ndarray  # (rows, keywords)
    hidden: np.ndarray  # (rows, padded H)
    segments: np.ndarray  # (segments, 6)

    def times(self, rows: np.ndarray, segment_of_row: np.ndarray) -> np.ndarray:
        """The frame within its utterance of each row."""
        return rows + (self.segments[:, TIME] - self.segments[:, START])[segment_of_row]


def whole_clips(counts: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """Segments for clips laid end to end."""
    ends = np.cumsum(counts)
    return np.stack([ends - counts, ends - counts, ends, ends, np.zeros_like(ends), clips], axis=1)


class Overlap:
    """Turns a stream's chunks into pieces in which each frame is decided once, with all its context."""

    def __init__(self, context: int, look_back: int, clip: int = 0) -> None:
        self.context = context
        self.overlap = context + look_back
        self.clip = clip
        self.frames = self.decided = 0
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    def push(self, posteriors: np.ndarray, hidden: np.ndarray, final: bool = False) -> Frames:
        self.frames += len(posteriors)
        if self._kept is not None:
            posteriors = np.concatenate((self._kept[0], posteriors))
            hidden = np.concatenate((self._kept[1], hidden))
        self._kept = posteriors[-self.overlap :], hidden[-self.overlap :]
        time, first = self.frames - len(posteriors), self.decided
        self.decided = self.frames if final else max(self.frames - self.context, 0)
        segment = (0, first - time, self.decided - time, len(posteriors), time, self.clip)
        return Frames(posteriors, hidden, np.array([segment]))
