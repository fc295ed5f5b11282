"""The alarm walk: a frame at or over the threshold is an alarm, and the next `window_shift` - 1 frames cannot be.

A frame of any clip has one position, with clips so far apart that one walk serves them all.
"""

from bisect import bisect_left

import numpy as np

CLIP_STRIDE = 2**32


def positions_of(clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return clips.astype(np.int64) * CLIP_STRIDE + frames


def clips_at(positions: np.ndarray) -> np.ndarray:
    return positions // CLIP_STRIDE


def find_alarms(frames: np.ndarray, window_shift: int, free_from: int = 0, most: int | None = None) -> list[int]:
    """Which of the rising `frames`, all at or over the threshold, are alarms: their indices.

    No frame before `free_from` is one, which lets a stream go on from its last alarm. The walk ends at `most`.
    """
    times = np.ascontiguousarray(frames, np.int64).data
    alarms: list[int] = []
    at, end = bisect_left(times, free_from), len(times)
    while at < end and len(alarms) != most:
        alarms.append(at)
        at = bisect_left(times, times[at] + window_shift, at, min(at + window_shift, end))
    return alarms


def highest_over_budget(positions: np.ndarray, scores: np.ndarray, budget: int, window_shift: int) -> float | None:
    """The highest threshold that gives more than `budget` alarms, or None if none does.

    The count never rises with the threshold, so halving finds it.
    """
    enough = (budget + 1) * window_shift  # So many frames cannot be within the budget.
    if len(scores) > enough:
        top = scores >= np.partition(scores, -enough)[-enough]
        positions, scores = positions[top], scores[top]

    def is_within_budget(threshold: float) -> bool:
        return len(find_alarms(positions[scores >= threshold], window_shift, most=budget + 1)) <= budget

    levels = np.unique(scores)
    first_within = bisect_left(levels, True, key=is_within_budget)
    return float(levels[first_within - 1]) if first_within else None
