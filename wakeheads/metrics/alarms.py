"""Counting alarms: a frame at or over the threshold is one alarm, and the walk then jumps ahead.

Only nonzero frames are looked at. Their positions lie on one axis, with utterances a jump apart, so
that one walk serves them all.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

INTERPRETED_STEPS = 2**21  # Python walks this many frames in the time that Numba takes to start.


def count_alarms(positions: np.ndarray, shift: int, stop: int = -1) -> int:
    """Alarms among the frames that reach a threshold, counted up to `stop`."""
    frames, count, at = positions.data, 0, 0
    while at < len(frames) and count != stop:
        count, at = count + 1, bisect_left(frames, frames[at] + shift, at, min(at + shift, len(frames)))
    return count


def _add_alarms(positions: Any, scores: Any, thresholds: Any, shift: int, counts: np.ndarray) -> None:
    """Add the alarms at each of some rising, positive thresholds. Overwrites the first two sequences."""
    size = len(scores)
    for j, threshold in enumerate(thresholds):
        kept = free_from = alarms = 0
        for i in range(size):
            if scores[i] >= threshold:
                if positions[i] >= free_from:
                    alarms, free_from = alarms + 1, positions[i] + shift
                positions[kept], scores[kept], kept = positions[i], scores[i], kept + 1
        if not (size := kept):
            return
        counts[j] += alarms


@cache
def _compiled_add_alarms() -> Callable:
    from wakeheads.compiled import kernel

    return kernel(_add_alarms)


class AlarmsAt:
    """Alarm counts at some rising thresholds, in memory that does not grow. Scores to `floor` don't matter."""

    def __init__(self, thresholds: np.ndarray, shift: int) -> None:
        self.thresholds, self.shift = thresholds, shift
        self.counts = np.zeros(len(thresholds), np.int64)
        self.floor = int(thresholds[thresholds > 0].min(initial=2**30)) - 1
        self._steps = 0

    def add(self, positions: np.ndarray, scores: np.ndarray, frame_counts: np.ndarray) -> None:
        skip = int(self.thresholds[0] == 0)
        self.counts[:skip] += (-(-frame_counts // self.shift)).sum()  # At 0, zeros count too.
        above = scores > self.floor
        walk = (positions[above], scores[above], self.thresholds[skip:])
        if self._steps <= INTERPRETED_STEPS:
            self._steps += np.searchsorted(self.thresholds, walk[1], "right").sum()
        if self._steps <= INTERPRETED_STEPS:
            _add_alarms(walk[0].tolist(), walk[1].tolist(), walk[2].data, self.shift, self.counts[skip:])
        else:
            _compiled_add_alarms()(*walk, self.shift, self.counts[skip:])


class TopAlarms:
    """The negative frames that matter while at most `depth` alarms are allowed.

    `floor` is the highest threshold with more alarms than that, or 0. Frames at or under it are
    dropped as they arrive, which keeps memory flat.
    """

    def __init__(self, depth: int, shift: int) -> None:
        self.depth, self.shift, self.floor = depth, shift, 0
        self._parts = [(np.zeros(0, np.int64), np.zeros(0, np.int32))]
        self._unpruned = 0

    def add(self, positions: np.ndarray, scores: np.ndarray) -> None:
        """Whole utterances, at positions a jump past all earlier ones."""
        above = scores > self.floor
        self._parts.append((positions[above], scores[above]))
        self._unpruned += len(self._parts[-1][1])
        if self._unpruned > 2**12 + len(self._parts[0][1]):
            self.frames()

    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions and scores of all frames over `floor`."""
        if len(self._parts) > 1:
            positions, scores = (np.concatenate(arrays) for arrays in zip(*self._parts, strict=True))
            self.floor = highest_over_budget(positions, scores, self.depth, self.shift, self.floor)
            above = scores > self.floor
            self._parts, self._unpruned = [(positions[above], scores[above])], 0
        return self._parts[0]


def highest_over_budget(positions: np.ndarray, scores: np.ndarray, budget: int, shift: int, floor: int) -> int:
    """The highest threshold with over `budget` alarms, at least `floor`. The count never rises with it."""
    over, within = floor, int(scores.max(initial=floor)) + 1
    while within - over > 1:
        middle = (over + within) // 2
        reach = scores >= middle
        if count_alarms(positions[reach], shift, budget + 1) > budget:
            over, positions, scores = middle, positions[reach], scores[reach]
        else:
            within = middle
    return over
