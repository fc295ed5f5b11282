"""The streaming detector: candidates, thresholds, and the rest after an alarm."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from wakeheads.backbones.engines.interface import NO_SAMPLES
from wakeheads.bundled import bundled
from wakeheads.data.keywords import canonical
from wakeheads.errors import InputError
from wakeheads.frontend.samples import as_floats
from wakeheads.frontend.timing import to_frames
from wakeheads.metrics import to_scores
from wakeheads.stream.candidates import Candidate, CandidateStream
from wakeheads.stream.contents import DetectorFile, KeywordHead
from wakeheads.stream.detector_file import logit_threshold
from wakeheads.stream.models import Models

BLOCK_SAMPLES = 2**19  # A longer chunk is taken in blocks, so that memory does not follow its size.
MAX_CHANNELS = 32

Source = str | os.PathLike | DetectorFile
Samples = np.ndarray | bytes | bytearray
Sensitivity = float | Mapping[str, float]


class Detection(NamedTuple):
    """`time` is the start of the peak's frame, in seconds since the stream began."""

    keyword: str
    time: float
    score: float
    head: str


class Detector:
    """Detects the keywords of one or more detector files in one stream at `sample_rate`.

    Without `path` it is the bundled detector. `sensitivity` is the false alarms an hour to allow each keyword: one
    number, or a number for each keyword that is to differ from its file. `threshold` instead gives all heads one
    score to reach. `window_shift` replaces the time that a head rests after an alarm, in steps of 10 ms.
    """

    def __init__(
        self,
        path: Source | Sequence[Source] | None = None,
        threshold: float | None = None,
        window_shift: int | None = None,
        *,
        sensitivity: Sensitivity | None = None,
    ) -> None:
        self._models = Models(_sources(path))
        self.sample_rate = self._models.sample_rate
        self.heads = list(self._models.heads)
        self.keywords = list(dict.fromkeys(head.keyword for head in self.heads))
        self._settings = {head: own.engine.settings for own in self._models.encoders for head in own.columns}
        if threshold is not None and sensitivity is not None:
            raise InputError("a threshold and a sensitivity each replace the other; give one of them")
        if threshold is not None:
            self.heads = [replace(head, threshold=logit_threshold(threshold)) for head in self.heads]
        if sensitivity is not None:
            self.set_sensitivity(sensitivity)
        if window_shift is not None:
            for number, settings in self._settings.items():
                frames = max(to_frames(window_shift, settings.frame_seconds), 1)
                self.heads[number] = replace(self.heads[number], window_shift=frames)
        # Load or compile every kernel now, and not while live audio waits.
        CandidateStream(self._models).push(np.zeros(self.sample_rate // 4, np.float32))
        self.reset()

    def set_sensitivity(self, sensitivity: Sensitivity) -> None:
        """Allow each keyword, or each that is named, so many false alarms an hour from now on."""
        known = {canonical(keyword) for keyword in self.keywords}
        if isinstance(sensitivity, Mapping):
            rates = {canonical(keyword): rate for keyword, rate in sensitivity.items()}
        else:
            rates = dict.fromkeys(known, sensitivity)
        if unknown := rates.keys() - known:
            raise InputError(f"the detector has no keyword {unknown.pop()}; it has {', '.join(self.keywords)}")
        self.heads = [_at_rate(head, rates.get(canonical(head.keyword))) for head in self.heads]

    def reset(self) -> None:
        """Forget the stream so far."""
        self._channels: list[CandidateStream] = []
        self._spare_byte = b""
        self._free_from = [0] * len(self.heads)

    def new_stream(self) -> "Detector":
        """A detector for another stream, sharing this one's weights. Each may run on a thread of its own."""
        other = copy.copy(self)
        other.reset()
        return other

    def process(self, samples: Samples) -> list[Detection]:
        """Takes int16 or floats in ±1, of shape (n,) or (n, channels); or mono int16's bytes, cut anywhere.

        A word is heard on any channel. It is reported once the head has had all the audio that it looks at.
        """
        return self._detections(self.candidates(samples))

    def flush(self) -> list[Detection]:
        """End the stream: decide its last frames, and be ready for a new one."""
        found = self._detections(self.last_candidates())
        self.reset()
        return found

    def _detections(self, candidates: list[Candidate]) -> list[Detection]:
        if not candidates:
            return []
        return sorted(map(self.describe, self.alarms(candidates)), key=lambda detection: detection.time)

    def candidates(self, samples: Samples) -> list[Candidate]:
        """The first half of `process`: all that might fire at some threshold, in the order of their decisions."""
        samples, found = self._by_channel(samples), []
        if not len(samples):
            return []
        if not self._channels:
            self._channels = [CandidateStream(self._models, channel) for channel in range(samples.shape[1])]
        if samples.shape[1] != len(self._channels):
            raise ValueError(f"samples must be of {len(self._channels)} channel(s), as the stream's were so far")
        for start in range(0, len(samples), BLOCK_SAMPLES):
            blocks = [as_floats(samples[start : start + BLOCK_SAMPLES, i]) for i in range(samples.shape[1])]
            for stream, block in zip(self._channels, blocks, strict=True):
                found += stream.push(block)
        return sorted(found)

    def last_candidates(self) -> list[Candidate]:
        """The first half of `flush`."""
        streams, self._channels = self._channels, []
        return sorted(found for stream in streams for found in stream.push(NO_SAMPLES, final=True))

    def alarms(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """The second half: those that reach their head's threshold while it is not resting."""
        fired = []
        for candidate in candidates:
            head = self.heads[candidate.head]
            if candidate.logit >= np.float32(head.threshold) and candidate.frame >= self._free_from[candidate.head]:
                self._free_from[candidate.head] = candidate.frame + head.window_shift
                fired.append(candidate)
        return fired

    def frame_samples(self, head: int) -> int:
        """The samples from one frame to the next, for the head in that place."""
        return self._settings[head].frame_skip * self._settings[head].hop_samples

    def describe(self, candidate: Candidate) -> Detection:
        head = self.heads[candidate.head]
        seconds = candidate.frame * self.frame_samples(candidate.head) / self.sample_rate
        return Detection(head.keyword, seconds, round(float(to_scores(candidate.logit)), 6), head.name)

    def _by_channel(self, samples: Samples) -> np.ndarray:
        if isinstance(samples, bytes | bytearray):
            data = self._spare_byte + samples
            self._spare_byte = data[len(data) // 2 * 2 :]
            samples = np.frombuffer(data, "<i2", len(data) // 2)
        samples = np.asarray(samples)
        if samples.ndim == 1:
            return samples[:, None]
        if samples.ndim != 2 or not 1 <= samples.shape[1] <= MAX_CHANNELS:
            shapes = f"(n,) or (n, channels), with up to {MAX_CHANNELS} channels"
            raise ValueError(f"samples must be of shape {shapes}, not {samples.shape}")
        return samples


def _at_rate(head: KeywordHead, fa_per_hour: float | None) -> KeywordHead:
    if fa_per_hour is None:
        return head
    if head.tail is None:
        cause = f"the head {head.name} does not record how its false alarms follow its threshold"
        raise InputError(f"{cause}; train it again, or give a threshold in place of a sensitivity")
    return replace(head, threshold=head.tail.logit_at(fa_per_hour))


def _sources(path: Source | Sequence[Source] | None) -> list[Path | DetectorFile]:
    """A file that is named twice is taken once."""
    if path is None:
        return [bundled("checkpoints") / "demo" / "detector.onnx"]
    sources: dict[object, Path | DetectorFile] = {}
    for source in [path] if isinstance(path, str | os.PathLike | DetectorFile) else path:
        if isinstance(source, DetectorFile):
            sources[id(source)] = source
        else:
            sources[Path(source).resolve()] = Path(source)
    return list(sources.values())
