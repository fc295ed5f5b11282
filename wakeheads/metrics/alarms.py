"""Counting alarms: a frame at or over the threshold is one alarm, and the walk then jumps ahead.

Only nonzero frames are looked at. Their positions lie on one axis, with utterances a jump apart, so
that one walk serves them all.
"""

import numpy as np

from wakeheads.compiled import kernel


@kernel
def count_alarms(positions: np.ndarray, scores: np.ndarray, threshold: int, shift: int, stop: int) -> int:
    """Alarms at a positive threshold, counted up to `stop`."""
    count = free_from = 0
    for i in range(len(scores)):
        if scores[i] >= threshold and positions[i] >= free_from:
            count, free_from = count + 1, positions[i] + shift
            if count == stop:
                break
    return count


@kernel
def _add_alarms(
    positions: np.ndarray, scores: np.ndarray, thresholds: np.ndarray, shift: int, counts: np.ndarray
) -> None:
    """Add the alarms at each of some rising, positive thresholds. Overwrites the first two arrays."""
    size = len(scores)
    for j, threshold in enumerate(thresholds):
        kept = free_from = 0
        for i in range(size):
            positions[kept], scores[kept] = positions[i], scores[i]
            if scores[i] >= threshold:
                if positions[i] >= free_from:
                    counts[j], free_from = counts[j] + 1, positions[i] + shift
                kept += 1
        size = kept


@kernel
def alarm_onsets(positions: np.ndarray, scores: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """For each alarm, the highest threshold at which it is there, and a position in its utterance.

    The walk finds as many frames a jump apart as there can be. So a stretch has its k-th alarm from the
    highest minimum of any k such frames downwards.
    """
    onsets, places, count = np.empty(len(scores), np.int32), np.empty(len(scores), np.int64), 0
    fewer, best, start = np.empty(len(scores) + 1, np.int32), np.empty(len(scores) + 1, np.int32), 0
    for end in range(1, len(scores) + 1):
        if end < len(scores) and positions[end] - positions[end - 1] < shift:
            continue
        for i in range(start, end + 1):
            best[i] = 2**30
        while True:
            fewer, best = best, fewer
            best[start], before = 0, start  # best[i] is over the frames before i.
            for i in range(start, end):
                while positions[before] <= positions[i] - shift:
                    before += 1
                best[i + 1] = max(best[i], min(scores[i], fewer[before]))
            if not best[end]:
                break
            onsets[count], places[count], count = best[end], positions[start], count + 1
        start = end
    return onsets[:count], places[:count]


class AlarmsAt:
    """Alarm counts at some rising thresholds, in memory that does not grow."""

    def __init__(self, thresholds: np.ndarray, shift: int) -> None:
        self.thresholds = thresholds
        self.shift = shift
        self.counts = np.zeros(len(thresholds), np.int64)

    def add(self, positions: np.ndarray, scores: np.ndarray, frame_counts: np.ndarray) -> None:
        skip = int(self.thresholds[0] == 0)
        self.counts[:skip] += (-(-frame_counts // self.shift)).sum()  # At 0, zeros count too.
        _add_alarms(positions.copy(), scores.copy(), self.thresholds[skip:], self.shift, self.counts[skip:])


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
        if self._unpruned > 2**16 + len(self._parts[0][1]):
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
        if count_alarms(positions, scores, middle, shift, budget + 1) > budget:
            over = middle
        else:
            within = middle
    return over
