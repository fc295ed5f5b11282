"""Where to look: the test rule, which never reads a label, and the training pool's rule, which does."""

from typing import NamedTuple

import numpy as np

from wakeheads.backbones.frames import CLIP, END, FIRST, LAST, START, TIME, Frames
from wakeheads.compiled import kernel

DEFAULT_GATE = 0.1


@kernel
def find_peaks(posteriors: np.ndarray, segments: np.ndarray, column: int, gate: float) -> tuple[np.ndarray, np.ndarray]:
    """The test rule: rows at or over the gate and no lower than each neighbour they have; their segments."""
    rows, owners, count = np.empty(len(posteriors), np.int64), np.empty(len(posteriors), np.int64), 0
    for owner in range(len(segments)):
        start, end = segments[owner, START], segments[owner, END]
        for row in range(segments[owner, FIRST], segments[owner, LAST]):
            p = posteriors[row, column]
            if (
                p >= np.float32(gate)
                and p >= posteriors[max(row - 1, start), column]
                and p >= posteriors[min(row + 1, end - 1), column]
            ):
                rows[count], owners[count], count = row, owner, count + 1
    return rows[:count], owners[:count]


@kernel
def _first_maxima(posteriors: np.ndarray, segments: np.ndarray, column: int, earliest: np.ndarray) -> np.ndarray:
    """Each segment's first highest row from frame `earliest` on, or its utterance's last; else -1."""
    best = np.empty(len(segments), np.int64)
    for owner in range(len(segments)):
        lowest = min(segments[owner, START] + earliest[owner] - segments[owner, TIME], segments[owner, END] - 1)
        best[owner] = -1
        for row in range(max(lowest, segments[owner, FIRST]), segments[owner, LAST]):
            if best[owner] < 0 or posteriors[row, column] > posteriors[best[owner], column]:
                best[owner] = row
    return best


class Picks(NamedTuple):
    """Pool candidates. One that is not a peak is an argmax: a keyword's frame, or a fallback."""

    clips: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    is_peak: np.ndarray


class PoolRule(NamedTuple):
    gate: float = DEFAULT_GATE
    peaks_cap: int = 20
    min_duration: int = 0

    def pick(self, frames: Frames, column: int, is_keyword: np.ndarray) -> tuple[Picks, np.ndarray, np.ndarray]:
        """This piece's candidates, their rows and their segments. `is_keyword` has an entry per segment."""
        posteriors, _, segments = frames
        rows, owners = find_peaks(posteriors, segments, column, self.gate)
        inner = ~is_keyword[owners] & (rows > segments[owners, START]) & (rows < segments[owners, END] - 1)
        maxima = _first_maxima(posteriors, segments, column, is_keyword * self.min_duration)
        (have_maximum,) = np.nonzero(maxima >= 0)
        rows, owners = np.append(rows[inner], maxima[have_maximum]), np.append(owners[inner], have_maximum)
        is_peak = np.arange(len(rows)) < inner.sum()
        picks = Picks(segments[owners, CLIP], frames.times(rows, owners), posteriors[rows, column], is_peak)
        best = self.best(picks)
        return Picks(*(values[best] for values in picks)), rows[best], owners[best]

    def best(self, picks: Picks) -> np.ndarray:
        """Which to keep, in order: each clip's highest peaks up to the cap, or else its one argmax."""
        order = np.lexsort((picks.times, -picks.scores, ~picks.is_peak, picks.clips))
        clips = picks.clips[order]
        rank = np.arange(len(order)) - np.searchsorted(clips, clips)
        return order[rank < np.where(picks.is_peak[order], self.peaks_cap, 1)]
