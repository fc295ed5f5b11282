"""The worst misses and false alarms, each with its audio and its scores."""

import base64
import io
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from wakeheads.data.audio import read_excerpt, source_of
from wakeheads.data.lists import DataList
from wakeheads.formats.scores import ONE, read_scores
from wakeheads.metrics import Trials

CLIPS_SHOWN = 8
SECONDS_SHOWN = 4.0
SHARE_BEFORE_PEAK = 2 / 3  # A peak comes at the word's end.
RATE = 16_000


@dataclass(frozen=True)
class Clip:
    """An excerpt around the peak. Times are seconds into the clip; `audio` is FLAC in base64.

    `posterior` and `head` have a time and a score for each frame, and for each frame that the head scored.
    `peak_time` is the posterior's if the head scored none.
    """

    key: str
    label: str
    score: float
    peak_time: float
    start: float
    seconds: float
    posterior: list[tuple[float, float]]
    head: list[tuple[float, float]]
    audio: str

    @property
    def ticks(self) -> list[float]:
        step = 0.25 if self.seconds < 1.2 else 0.5 if self.seconds < 2.5 else 1.0
        return (step * np.arange(np.ceil(self.start / step), (self.start + self.seconds) / step)).tolist()

    def across(self, time: float) -> float:
        """From 0 at the excerpt's start to 1 at its end."""
        return (time - self.start) / self.seconds if self.seconds else 0.0


def worst(trials: Trials, threshold: float) -> tuple[list[int], list[int]]:
    """Places in the list: the lowest-scoring misses and the highest-scoring false alarms."""
    rising = np.argsort(trials.peaks, kind="stable")
    is_positive, fires = trials.is_positive[rising], trials.peaks[rising] >= threshold
    misses, alarms = rising[is_positive & ~fires], rising[~is_positive & fires][::-1]
    return misses[:CLIPS_SHOWN].tolist(), alarms[:CLIPS_SHOWN].tolist()


def describe_clips(
    data: DataList, places: list[int], baseline: Path, head: Path, frame_seconds: float
) -> dict[int, Clip]:
    """By place in the list. `baseline` and `head` are score files."""
    keys = {data.utterances[place].key for place in places}
    posteriors, head_scores = _lines(baseline, keys), _lines(head, keys)
    frames_shown, clips = round(SECONDS_SHOWN / frame_seconds), {}
    for place in places:
        utterance = data.utterances[place]
        posterior, scores = posteriors[utterance.key], head_scores[utterance.key]
        peak = int((scores if scores.any() else posterior).argmax())
        first = max(min(peak - int(frames_shown * SHARE_BEFORE_PEAK), len(scores) - frames_shown), 0)
        frames = range(first, min(first + frames_shown, len(scores)))
        start = first * frame_seconds
        samples = read_excerpt(
            source_of(data, utterance, channel=None), RATE, round(start * RATE), int(SECONDS_SHOWN * RATE)
        )
        clips[place] = Clip(
            key=utterance.key,
            label=str(utterance.txt),
            score=scores.max(),
            peak_time=peak * frame_seconds,
            start=start,
            seconds=len(samples) / RATE,
            posterior=[(frame * frame_seconds, posterior[frame]) for frame in frames],
            head=[(frame * frame_seconds, scores[frame]) for frame in frames if scores[frame]],
            audio=_as_flac(samples),
        )
    return clips


def _lines(path: Path, keys: Collection[str]) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for lines in read_scores(path):
        found |= {key: lines.dense(line) / ONE for line, key in enumerate(lines.keys) if key in keys}
    return found


def _as_flac(samples: np.ndarray) -> str:
    """All channels are mixed, so that the one that the backbone heard is among them."""
    flac = io.BytesIO()
    soundfile.write(flac, samples.mean(axis=1).clip(-1, 1), RATE, format="FLAC")
    return base64.b64encode(flac.getvalue()).decode()
