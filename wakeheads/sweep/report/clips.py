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
from wakeheads.metrics.operating_points import Trials

CLIPS_SHOWN = 8
SECONDS_SHOWN = 4.0
RATE = 16_000


@dataclass(frozen=True)
class Clip:
    """An excerpt around the peak. The scores are per frame, from 0 to 1; `audio` is FLAC in base64."""

    key: str
    label: str
    peak: float
    start: float
    seconds: float
    posterior: list[float]
    head: list[float]
    audio: str


def worst(trials: Trials, threshold: int) -> tuple[list[int], list[int]]:
    """Places in the list: the lowest-scoring misses and the highest-scoring false alarms."""
    rising, accepted = np.argsort(trials.peaks, kind="stable"), trials.peaks >= threshold
    misses, alarms = rising[(trials.is_positive & ~accepted)[rising]], rising[(~trials.is_positive & accepted)[rising]]
    return misses[:CLIPS_SHOWN].tolist(), alarms[::-1][:CLIPS_SHOWN].tolist()


def _lines(path: Path, keys: Collection[str]) -> dict[str, np.ndarray]:
    return {key: lines.dense(i) / ONE for lines in read_scores(path) for i, key in enumerate(lines.keys) if key in keys}


def describe_clips(
    data: DataList, places: list[int], baseline: Path, head: Path, frame_seconds: float
) -> dict[int, Clip]:
    keys = {data.utterances[place].key for place in places}
    frames = round(SECONDS_SHOWN / frame_seconds)
    clips = {}
    posteriors, scores = _lines(baseline, keys), _lines(head, keys)
    for place in places:
        utterance, flac = data.utterances[place], io.BytesIO()
        posterior, own = posteriors[utterance.key], scores[utterance.key]
        first = max(min(int((own if own.any() else posterior).argmax()) - frames * 2 // 3, len(own) - frames), 0)
        samples = read_excerpt(
            source_of(data, utterance), RATE, round(first * frame_seconds * RATE), int(SECONDS_SHOWN * RATE)
        )
        soundfile.write(flac, samples.clip(-1, 1), RATE, format="FLAC")
        curves = (values[first : first + frames].round(3).tolist() for values in (posterior, own))
        times = (first * frame_seconds, len(samples) / RATE)
        clips[place] = Clip(
            utterance.key,
            str(utterance.txt),
            own.max(),
            *times,
            next(curves),
            next(curves),
            base64.b64encode(flac.getvalue()).decode(),
        )
    return clips
