"""A score file and a list, to the trials that every figure is computed from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np

from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.keywords import NEED_DICTIONARY, Keyword, positives
from wakeheads.data.lists import DataList, contradicts
from wakeheads.errors import InputError, some_of
from wakeheads.formats.scores import DECIMALS, ONE, ScoreLines, cut_short, read_scores
from wakeheads.metrics import Trials, negative_hours, to_logits, to_scores
from wakeheads.metrics.stats_file import SteppedAlarms
from wakeheads.metrics.tally import Tally
from wakeheads.metrics.walk import positions_of

FRAME_SECONDS, WINDOW_SECONDS = 0.01, 0.025


@dataclass(frozen=True)
class Truth:
    """What a list says about one keyword."""

    data: DataList
    keyword: Keyword
    is_positive: np.ndarray
    seconds: np.ndarray

    @classmethod
    def of(cls, data: DataList, keyword: Keyword) -> "Truth":
        seconds = np.array([utterance.duration for utterance in data.utterances], np.float64)
        if np.isnan(seconds).any():
            from wakeheads.data.audio import durations  # Only then are the audio libraries worth loading.

            seconds = durations(data)
        truth = cls(data, keyword, positives(data, keyword), seconds)
        if not truth.hours:
            raise InputError(f"{data.path}: its negatives last 0 s in all; correct their `duration`")
        return truth

    @property
    def hours(self) -> float:
        return negative_hours(self.seconds, self.is_positive)

    @cached_property
    def places(self) -> dict[str, int]:
        return {utterance.key: place for place, utterance in enumerate(self.data.utterances)}

    def trials(
        self,
        clips: np.ndarray,
        frames: np.ndarray,
        scores: np.ndarray,
        window_shift: int = WINDOW_SHIFT,
        decimals: int | None = None,
    ) -> Trials:
        """From each candidate's place in the list, its frame, and its score or logit."""
        return Trials.from_candidates(
            clips,
            frames,
            scores,
            is_positive=self.is_positive,
            seconds=self.seconds,
            window_shift=window_shift,
            decimals=decimals,
        )


@dataclass(frozen=True)
class ScoredFile:
    """A score file, the seconds from one of its frames to the next, and the frames to jump after an alarm."""

    path: Path
    frame_seconds: float = FRAME_SECONDS
    window_shift: int = WINDOW_SHIFT

    def trials(
        self,
        truths: Sequence[Truth],
        depth: int,
        lowest_threshold: float = math.inf,
        stepped: SteppedAlarms | None = None,
    ) -> list[Trials]:
        """Read it once for several lists of one keyword. `stepped` is given the first list's negatives.

        The trials are exact up to `depth` alarms, and at any threshold from `lowest_threshold` up.
        """
        readers = [_ListReader(self, truth, depth, lowest_threshold) for truth in truths]
        readers[0].stepped = stepped
        words: set[str] = set()
        for lines in read_scores(self.path):
            words.update(lines.keywords)
            for reader in readers:
                reader.add(lines)
        keyword = truths[0].keyword
        if not words:
            raise InputError(f"{self.path}: has no lines; score the list again")
        if not any(keyword.matches(word) for word in words):
            cause = f"has no scores for {keyword}, but for {some_of(sorted(words))}"
            raise InputError(f"{self.path}: {cause}; correct the keyword, or {NEED_DICTIONARY}")
        return [reader.finish() for reader in readers]


def written_threshold(logit: float) -> float:
    """The lowest score of a file whose logit reaches this one. It is over 1 if none does."""
    if logit > to_logits(1.0):
        return (ONE + 1) / ONE
    return max(math.ceil(round(float(to_scores(logit)) * ONE, 6)), 1) / ONE


class _ListReader:
    """Matches a score file's lines to one list, and checks them against it."""

    def __init__(self, file: ScoredFile, truth: Truth, depth: int, lowest_threshold: float) -> None:
        self.file, self.truth = file, truth
        self.stepped: SteppedAlarms | None = None
        self.seen = np.zeros(len(truth.data), bool)
        nothing = np.zeros(0)
        self.tally = Tally(
            truth.trials(nothing, nothing, nothing, file.window_shift, DECIMALS), depth, lowest_threshold
        )

    def add(self, lines: ScoreLines) -> None:
        places = self._first_sightings(lines)
        used = places >= 0
        self._check_lengths(lines, places, used)
        self.seen[places[used]] = True
        self.tally.add_peaks(places[used], lines.peaks[used] / ONE)

        floor = round(self.tally.floor * ONE)
        if self.stepped:
            floor = min(floor, int(self.stepped.lowest_threshold * ONE) - 1)
        is_negative = used & ~self.truth.is_positive[places]
        line, frames, millionths = lines.above(floor)
        wanted = is_negative[line]
        line, frames, scores = line[wanted], frames[wanted], millionths[wanted] / ONE
        self.tally.add_negatives(places[line], frames, scores)
        if self.stepped:
            self.stepped.add(positions_of(line, frames), scores, lines.counts[is_negative])

    def _first_sightings(self, lines: ScoreLines) -> np.ndarray:
        """Each line's place in the list, or -1. As in wekws, the first line for a key and keyword wins."""
        places = np.fromiter(map(self.truth.places.get, lines.keys, repeat(-1)), np.int64)
        if others := {word for word in set(lines.keywords) if not self.truth.keyword.matches(word)}:
            places[[word in others for word in lines.keywords]] = -1
        first = np.zeros(len(places), bool)
        first[np.unique(places, return_index=True)[1]] = True
        return np.where(first & ~self.seen[places], places, -1)

    def _check_lengths(self, lines: ScoreLines, places: np.ndarray, used: np.ndarray) -> None:
        path, data = self.file.path, self.truth.data
        stated, covered = self.truth.seconds[places], lines.counts * self.file.frame_seconds
        coarseness = max(self.file.frame_seconds - FRAME_SECONDS, 0)  # Longer frames meet a clip's ends less closely.
        if lines.unterminated and used[-1] and covered[-1] < stated[-1] - WINDOW_SECONDS - coarseness - 1e-6:
            raise cut_short(path, lines.numbers[-1])
        heard = covered + WINDOW_SECONDS - FRAME_SECONDS
        nearest = np.clip(stated, heard - coarseness, heard + 2 * coarseness)
        at_odds = np.flatnonzero(used & contradicts(stated, nearest))
        if len(at_odds):
            line = at_odds[0]
            found = f"{lines.counts[line]} scores cover {covered[line]:.2f} s"
            cause = f"{found}, but the `duration` at {data.where(data.utterances[places[line]])} is {stated[line]:g}"
            remedy = "correct the duration (it is in seconds), score again, or give --frame_shift"
            raise InputError(f"{path}:{lines.numbers[line]}: {cause}; {remedy}")

    def finish(self) -> Trials:
        data = self.truth.data
        if missing := [data.utterances[place].key for place in np.flatnonzero(~self.seen)]:
            cause = f"has no {self.truth.keyword} line for {len(missing)} key(s) of {data.path}: {some_of(missing)}"
            remedy = "score this list again if the file is truncated, or pass --skip_unreadable if scoring did"
            raise InputError(f"{self.file.path}: {cause}; {remedy}")
        return self.tally.trials()
