"""A score file and a list, to the trials that every figure is computed from."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.keywords import NEED_DICTIONARY
from wakeheads.data.lists import contradicts
from wakeheads.errors import InputError, some_of
from wakeheads.formats.scores import ScoreLines, cut_short, read_scores
from wakeheads.metrics.alarms import AlarmsAt, TopAlarms
from wakeheads.metrics.operating_points import Trials

FRAME_SECONDS, WINDOW_SECONDS = 0.01, 0.025
Truth = object


class Tally:
    """Takes in a score file's lines for one list. Exact up to `depth` alarms, and at `watch`'s thresholds."""

    def __init__(
        self,
        truth: Truth,
        depth: int,
        shift: int = WINDOW_SHIFT,
        frame_seconds: float = FRAME_SECONDS,
        watch: AlarmsAt | None = None,
    ) -> None:
        self.truth, self.frame_seconds, self.watch = truth, frame_seconds, watch
        self.top = TopAlarms(depth, shift)
        self.starts = np.full(len(truth.data), -1)
        self.peaks = np.zeros(len(truth.data), np.int32)
        self._next_start = 0

    def add(self, path: Path, lines: ScoreLines) -> None:
        places = self._first_sightings(lines)
        used = places >= 0
        self._check_lengths(path, lines, places, used)
        spans = np.where(used, lines.counts + self.top.shift, 0)
        starts = self._next_start + np.cumsum(spans) - spans
        self._next_start += int(spans.sum())
        self.starts[places[used]] = starts[used]
        self.peaks[places[used]] = lines.peaks[used]

        negative = used & ~self.truth.is_positive[places]
        owners, frames, scores = lines.above(min(self.top.floor, self.watch.floor) if self.watch else self.top.floor)
        wanted = negative[owners]
        positions, scores = (starts[owners] + frames)[wanted], scores[wanted]
        self.top.add(positions, scores)
        if self.watch:
            self.watch.add(positions, scores, lines.counts[negative])

    def _first_sightings(self, lines: ScoreLines) -> np.ndarray:
        """Each line's place in the list, or -1. As in wekws, the first line for a key and keyword wins."""
        places = np.fromiter(map(self.truth.places.get, lines.keys, repeat(-1)), np.int64)
        if others := {word for word in set(lines.keywords) if not self.truth.keyword.matches(word)}:
            places[[word in others for word in lines.keywords]] = -1
        first = np.zeros(len(places), bool)
        first[np.unique(places, return_index=True)[1]] = True
        return np.where(first & (self.starts[places] < 0), places, -1)

    def _check_lengths(self, path: Path, lines: ScoreLines, places: np.ndarray, used: np.ndarray) -> None:
        stated, covered = self.truth.seconds[places], lines.counts * self.frame_seconds
        if lines.unterminated and used[-1] and covered[-1] < stated[-1] - WINDOW_SECONDS - 1e-6:
            raise cut_short(path, lines.numbers[-1])
        for line in np.flatnonzero(used & contradicts(stated, covered + WINDOW_SECONDS - self.frame_seconds))[:1]:
            utterance = self.truth.data.utterances[places[line]]
            found = f"{lines.counts[line]} scores cover {covered[line]:.2f} s"
            cause = f"{found}, but the `duration` at {self.truth.data.where(utterance)} is {stated[line]:g}"
            remedy = "correct the duration (it is in seconds), score again, or give --frame_shift"
            raise InputError(f"{path}:{lines.numbers[line]}: {cause}; {remedy}")

    def finish(self, path: Path) -> Trials:
        truth = self.truth
        if missing := [truth.data.utterances[place].key for place in np.flatnonzero(self.starts < 0)]:
            cause = f"has no {truth.keyword} line for {len(missing)} key(s) of {truth.data.path}: {some_of(missing)}"
            remedy = "score this list again if the file is truncated, or pass --skip_unreadable if scoring did"
            raise InputError(f"{path}: {cause}; {remedy}")
        frames = self.top.frames()
        return Trials(
            truth.is_positive, truth.seconds, self.peaks, self.starts, *frames, self.top.floor, self.top.shift
        )


def read_trials(path: Path, tallies: Sequence[Tally]) -> list[Trials]:
    """Read the file once for several lists of one keyword."""
    keywords: set[str] = set()
    for lines in read_scores(path):
        keywords.update(lines.keywords)
        for tally in tallies:
            tally.add(path, lines)
    keyword = tallies[0].truth.keyword
    if not any(keyword.matches(word) for word in keywords):
        found = some_of(sorted(keywords)) or "no lines"
        raise InputError(f"{path}: has no scores for {keyword}, but {found}; correct the keyword, or {NEED_DICTIONARY}")
    return [tally.finish(path) for tally in tallies]
