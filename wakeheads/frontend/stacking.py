"""wekws's `context_expansion` and `frame_skip`: neighbouring frames side by side, and only every few kept."""

import numpy as np

from wakeheads.frontend.settings import FeatureSettings


def stacked_frames(settings: FeatureSettings, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For clips of `counts` analysis frames laid end to end: the frames of each row, and each clip's rows.

    A clip's first frame stands in for those before it. A row that would reach past its end is dropped.
    """
    row_counts = settings.stacked_counts(counts)
    clip_starts = np.repeat(np.cumsum(counts) - counts, row_counts)
    times = np.arange(row_counts.sum()) - np.repeat(np.cumsum(row_counts) - row_counts, row_counts)
    return clip_starts[:, None] + _frames_of(settings, times), row_counts


def _frames_of(settings: FeatureSettings, times: np.ndarray) -> np.ndarray:
    lags = np.arange(-settings.left_context, settings.right_context + 1)
    return np.maximum(times[:, None] * settings.frame_skip + lags, 0)


def side_by_side(settings: FeatureSettings, features: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Rows made of the given (rows, lags) frames. Each warp's frames stay together."""
    warps = features.shape[1] // settings.frame_dim
    by_warp = features[frames].reshape(*frames.shape, warps, settings.frame_dim).swapaxes(1, 2)
    return np.ascontiguousarray(by_warp).reshape(len(frames), warps * settings.dim)


class StreamStacker:
    """Stacks one stream's frames as they come."""

    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        self._frames = self._rows = 0
        self._kept: list[np.ndarray] = []

    def push(self, features: np.ndarray) -> np.ndarray:
        settings = self.settings
        self._frames += len(features)
        recent = np.concatenate([*self._kept, features])
        self._kept = [recent[-settings.stack_size :]]
        times = np.arange(self._rows, settings.stacked_counts(np.array(self._frames)))
        self._rows += len(times)
        first_recent = self._frames - len(recent)
        return side_by_side(settings, recent, _frames_of(settings, times) - first_recent)
