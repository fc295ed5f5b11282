"""wekws's `context_expansion` and `frame_skip`: neighbouring frames side by side, and only every few kept."""

from functools import lru_cache, partial

import numpy as np

from wakeheads.frontend.settings import FeatureSettings


def stacked_frames(settings: FeatureSettings, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For clips of `counts` analysis frames laid end to end: the frames of each row, and each clip's rows.

    A clip's first frame stands in for those before it. A row that would reach past its end is dropped.
    """
    row_counts = settings.stacked_counts(counts)
    clip_starts = np.repeat(np.cumsum(counts) - counts, row_counts)
    times = np.arange(row_counts.sum()) - np.repeat(np.cumsum(row_counts) - row_counts, row_counts)
    lags = np.arange(-settings.left_context, settings.right_context + 1)
    frames = np.maximum(times[:, None] * settings.frame_skip + lags, 0)
    return clip_starts[:, None] + frames, row_counts


def side_by_side(settings: FeatureSettings, features: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Rows made of the given (rows, lags) frames. Each warp's frames stay together."""
    warps = features.shape[1] // settings.frame_dim
    rows = features.take(frames, axis=0)
    if warps > 1:
        rows = rows.reshape(*frames.shape, warps, settings.frame_dim).swapaxes(1, 2)
    return rows.reshape(len(frames), frames.shape[1] * features.shape[1])


class StreamStacker:
    """Stacks one stream's frames as they come."""

    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        self._frames_of = lru_cache(maxsize=4)(partial(_frames_of_rows, settings))  # Live chunks are all alike.
        self._kept: np.ndarray | None = None
        self._next = 0  # Where the next row begins, counted from the first kept frame.

    def push(self, features: np.ndarray) -> np.ndarray:
        settings = self.settings
        if self._kept is None and len(features):
            self._kept = features[:1].repeat(settings.left_context, axis=0)
        recent = features if self._kept is None else np.concatenate((self._kept, features))
        frames = self._frames_of(self._next, len(recent))
        self._next += len(frames) * settings.frame_skip
        if len(recent):
            done = min(self._next, len(recent))
            self._kept = recent[done:]
            self._next -= done
        return side_by_side(settings, recent, frames)


def _frames_of_rows(settings: FeatureSettings, first: int, count: int) -> np.ndarray:
    """(rows, lags) among `count` frames, from `first` on."""
    starts = np.arange(first, count - settings.stack_size + 1, settings.frame_skip)
    return starts[:, None] + np.arange(settings.stack_size)
