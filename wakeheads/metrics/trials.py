"""The exact evaluator: what one detector's scores on a set of clips give at any threshold.

A keyword clip is missed if its highest score is under the threshold. The other clips, the negatives, give false
alarms by the walk of `walk.py`. Scores may be on any scale, logits included, and are compared in their own precision.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from wakeheads.constants import WINDOW_SHIFT
from wakeheads.metrics.points import OperatingPoint, alarm_budget
from wakeheads.metrics.walk import CLIP_STRIDE, clips_at, find_alarms, highest_over_budget, positions_of


@dataclass(frozen=True, eq=False)
class Trials:
    """Make one with `from_frames` or `from_candidates`.

    `is_positive`, `seconds` and `peaks` (the highest score) have an entry for each clip. `positions`, which rise, and
    `scores` are the negatives' frames over `floor`. If frames were dropped to save memory, `depth` is the largest
    budget of alarms that can still be answered, and a question past it is refused. `decimals` is set for scores
    that were rounded, as in a file, and thresholds then have as many.
    """

    is_positive: np.ndarray
    seconds: np.ndarray
    hours: float
    peaks: np.ndarray
    positions: np.ndarray
    scores: np.ndarray
    window_shift: int = WINDOW_SHIFT
    floor: float = -math.inf
    depth: int | None = None
    decimals: int | None = None

    @classmethod
    def from_candidates(
        cls,
        clips: ArrayLike,
        frames: ArrayLike,
        scores: ArrayLike,
        *,
        is_positive: ArrayLike,
        seconds: ArrayLike,
        window_shift: int = WINDOW_SHIFT,
        decimals: int | None = None,
    ) -> "Trials":
        """From each candidate's clip number, frame and score or logit, in any order. No other frame can fire.

        `is_positive` and `seconds` have an entry for each clip. With `decimals`, the scores are those of a score
        file: rounded to so many places, and never an alarm at 0.
        """
        clips, frames, scores = np.asarray(clips, np.int64), np.asarray(frames, np.int64), _as_scores(scores)
        is_positive, seconds = np.asarray(is_positive, bool), np.asarray(seconds, np.float64)
        if not clips.shape == frames.shape == scores.shape:
            raise ValueError("clips, frames and scores must each have one entry for each candidate")
        if is_positive.shape != seconds.shape or not (seconds >= 0).all():
            raise ValueError("is_positive and seconds must each have one entry for each clip, with no length below 0")
        if ((clips < 0) | (clips >= len(seconds)) | (frames < 0) | (frames >= CLIP_STRIDE // 2)).any():
            raise ValueError(f"clips must be numbered from 0 to {len(seconds) - 1}, and frames from 0")
        if window_shift < 1:
            raise ValueError(f"window_shift must be 1 frame or more, not {window_shift}")
        floor = -math.inf if decimals is None else 0.0
        peaks = np.full(len(seconds), floor, scores.dtype)
        np.maximum.at(peaks, clips, scores)
        may_alarm = ~is_positive[clips] & (scores > floor)
        positions = positions_of(clips[may_alarm], frames[may_alarm])
        order = np.argsort(positions, kind="stable")
        return cls(
            is_positive,
            seconds,
            hours=negative_hours(seconds, is_positive),
            peaks=peaks,
            positions=positions[order],
            scores=scores[may_alarm][order],
            window_shift=window_shift,
            floor=floor,
            decimals=decimals,
        )

    @classmethod
    def from_frames(
        cls,
        positives: Iterable[ArrayLike],
        negatives: Iterable[ArrayLike],
        hours: float,
        window_shift: int = WINDOW_SHIFT,
    ) -> "Trials":
        """From each clip's scores, one a frame, and the negatives' total length. Positives are numbered first.

        Where no score is below 0, a 0 marks a frame that cannot fire, as in a score file.
        """
        keywords = [_as_scores(clip) for clip in positives]
        clips = keywords + [_as_scores(clip) for clip in negatives]
        is_positive = np.arange(len(clips)) < len(keywords)
        negative_frames = np.where(is_positive, 0, [len(clip) for clip in clips])
        if not 0 < hours < math.inf or not negative_frames.any():
            raise ValueError("false alarms an hour need negatives, and their length in hours")
        floor = 0.0 if all(clip.min(initial=0) >= 0 for clip in clips) else -math.inf
        frames = [np.flatnonzero(clip > floor) for clip in clips]
        trials = cls.from_candidates(
            np.repeat(np.arange(len(clips)), [len(own) for own in frames]),
            np.concatenate(frames),
            np.concatenate([clip[own] for clip, own in zip(clips, frames, strict=True) if len(clip)]),
            is_positive=is_positive,
            seconds=negative_frames * (3600 * hours / negative_frames.sum()),
            window_shift=window_shift,
        )
        return replace(trials, hours=hours, floor=floor)

    def missed(self, threshold: float) -> np.ndarray:
        """For each keyword clip, whether it is missed."""
        peaks = self.peaks[self.is_positive]
        return (peaks < float(threshold)) | (peaks == -math.inf)

    def alarm_positions(self, threshold: float) -> np.ndarray:
        if math.isnan(threshold):
            raise ValueError("the threshold is NaN")
        if self.depth is not None and threshold <= self.floor:
            raise ValueError(f"these trials keep only the scores over {self.floor}, so they cannot judge {threshold}")
        reaching = self.positions[self.scores >= float(threshold)]
        return reaching[find_alarms(reaching, self.window_shift)]

    def at(self, threshold: float) -> OperatingPoint:
        """The counts at a given threshold."""
        missed = self.missed(threshold)
        alarms = len(self.alarm_positions(threshold))
        return OperatingPoint(float(threshold), alarms, self.hours, int(missed.sum()), len(missed))

    def tight(self, fa_per_hour: float = 1) -> OperatingPoint:
        """The lowest threshold within the budget, which has the fewest misses."""
        return self.at(self._tight_threshold(fa_per_hour))

    def paper(self, fa_per_hour: float = 1) -> OperatingPoint:
        """The paper's point: the lowest score of a negative that is within the budget, or else the tight point."""
        tight = self._tight_threshold(fa_per_hour)
        within = self.scores[self.scores >= tight]
        return self.at(within.min() if len(within) else tight)

    def _tight_threshold(self, fa_per_hour: float) -> float:
        budget = alarm_budget(fa_per_hour, self.hours)
        over = highest_over_budget(self.positions, self.scores, budget, self.window_shift)
        if over is None and self.depth is not None and budget > self.depth:
            raise ValueError(f"these trials keep too few of the negatives' scores to judge {fa_per_hour:g} FA/h")
        return self._just_over(self.floor if over is None else over)

    def _just_over(self, score: float) -> float:
        if self.decimals is not None:
            return round(score + 10.0**-self.decimals, self.decimals)
        return float(np.nextafter(self.scores.dtype.type(score), math.inf))

    def only(self, clips: ArrayLike) -> "Trials":
        """The trials of some clips, numbered anew. `clips` has True or False for each."""
        kept = np.asarray(clips, bool)
        owners = clips_at(self.positions)
        positions = self.positions - np.cumsum(~kept)[owners] * CLIP_STRIDE
        return replace(
            self,
            is_positive=self.is_positive[kept],
            seconds=self.seconds[kept],
            hours=negative_hours(self.seconds[kept], self.is_positive[kept]),
            peaks=self.peaks[kept],
            positions=positions[kept[owners]],
            scores=self.scores[kept[owners]],
            depth=None if self.depth is None else -1,  # The dropped frames may have been these clips', or not.
        )

    def top(self, depth: int, lowest_threshold: float = math.inf) -> "Trials":
        """Without the frames that matter neither within `depth` alarms nor at `lowest_threshold` and over."""
        floor = highest_over_budget(self.positions, self.scores, depth, self.window_shift)
        if floor is not None and floor >= lowest_threshold:
            under = self.scores[self.scores < lowest_threshold]
            floor = float(under.max()) if len(under) else None
        if floor is None:
            return self
        kept = self.scores > floor
        return replace(self, positions=self.positions[kept], scores=self.scores[kept], floor=floor, depth=depth)

    def rescaled(self, rising: Callable[[ArrayLike], np.ndarray]) -> "Trials":
        """With every score put through a rising function, such as `to_logits`."""
        floor = float(rising(self.floor)) if self.floor > -math.inf else self.floor
        return replace(self, peaks=rising(self.peaks), scores=rising(self.scores), floor=floor, decimals=None)

    @cached_property
    def onsets(self) -> tuple[np.ndarray, np.ndarray]:
        """For each false alarm, the highest threshold at which it is there, rising, and its clip."""
        from wakeheads.metrics.alarm_onsets import alarm_onsets  # A single operating point needs no Numba.

        onsets, positions = alarm_onsets(self.positions, self.scores.astype(np.float64), self.window_shift)
        order = np.argsort(onsets, kind="stable")
        return onsets[order], clips_at(positions[order])

    def det_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Each FA/h that occurs, rising, and the FRR of its tight point, from 0 to 1."""
        onsets, _ = self.onsets
        just_under = np.unique(np.append(onsets, self.floor))[::-1]
        alarms = len(onsets) - np.searchsorted(onsets, just_under, "right")
        peaks = np.sort(self.peaks[self.is_positive])
        return alarms / self.hours, np.searchsorted(peaks, just_under, "right") / len(peaks)


def frr_at_fa(
    positives: Iterable[ArrayLike],
    negatives: Iterable[ArrayLike],
    hours: float,
    fa_per_hour: float = 1,
    *,
    window_shift: int = WINDOW_SHIFT,
    paper: bool = False,
) -> OperatingPoint:
    """The fewest misses at no more than `fa_per_hour` false alarms an hour: the tight point.

    `positives` and `negatives` hold an array for each clip, with a score for each frame, and `hours` is the negatives'
    total length. After an alarm, the count jumps `window_shift` frames. `paper` gives the paper's point instead,
    whose threshold is raised to the next score of a negative.
    """
    trials = Trials.from_frames(positives, negatives, hours, window_shift)
    if not trials.is_positive.any():
        raise ValueError("a false-reject rate needs at least one positive")
    return trials.paper(fa_per_hour) if paper else trials.tight(fa_per_hour)


def by_group(trials: Trials, threshold: float, groups: Sequence[str]) -> dict[str, OperatingPoint]:
    """The counts of each group of clips at one threshold, in order of appearance. `groups` names each clip's."""
    if len(groups) != len(trials.seconds):
        raise ValueError(f"groups must have one name for each of the {len(trials.seconds)} clips")
    numbers = {name: number for number, name in enumerate(dict.fromkeys(groups))}
    group = np.array([numbers[name] for name in groups], np.int64)
    keywords, size = group[trials.is_positive], len(numbers)
    alarms = np.bincount(group[clips_at(trials.alarm_positions(threshold))], minlength=size)
    hours = np.bincount(group, np.where(trials.is_positive, 0, trials.seconds), size) / 3600
    misses = np.bincount(keywords[trials.missed(threshold)], minlength=size)
    positives = np.bincount(keywords, minlength=size)
    return {
        name: OperatingPoint(float(threshold), int(alarms[i]), float(hours[i]), int(misses[i]), int(positives[i]))
        for name, i in numbers.items()
    }


def negative_hours(seconds: np.ndarray, is_positive: np.ndarray) -> float:
    """Summed in list order, as compute_det.py does, so that the last digit agrees."""
    return float(np.cumsum(np.append(0.0, seconds[~is_positive]))[-1]) / 3600


def _as_scores(values: ArrayLike) -> np.ndarray:
    scores = np.asarray(values)
    if scores.dtype != np.float32:
        scores = scores.astype(np.float64)
    if scores.ndim != 1:
        raise ValueError(f"scores must be of shape (frames,), for one keyword of one clip, not {scores.shape}")
    if np.isnan(scores).any():
        raise ValueError("a score is NaN")
    return scores
