"""The streaming detector: the offline front end, network, candidate rule and features, a chunk at a time."""

import copy
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.compiled import NO_SAMPLES
from wakeheads.backbones.frames import Overlap
from wakeheads.bundled import bundled
from wakeheads.constants import INT16_STEP, MAX_FLOAT_SAMPLE, WINDOW_SHIFT
from wakeheads.formats.scores import ONE, to_millionths
from wakeheads.heads.batches import candidates_in, logits_at, span_of
from wakeheads.metrics import to_scores
from wakeheads.stream.detector_file import read_detector

BLOCK_SAMPLES = 2**19  # A longer chunk is taken in blocks, so that memory does not follow its size.


class Detection(NamedTuple):
    """`time` is the start of the peak's frame, in seconds since the stream began."""

    keyword: str
    time: float
    score: float
    head: str


class Detector:
    """Detects an exported file's keywords in one mono stream at `sample_rate`.

    Without `path` it is the bundled detector. `threshold` replaces every head's own. After an alarm,
    a head is silent for `window_shift` frames, as in the evaluator.
    """

    def __init__(
        self, path: str | os.PathLike | None = None, threshold: float | None = None, window_shift: int = WINDOW_SHIFT
    ) -> None:
        self._engine, self._heads = read_detector(Path(path or bundled("checkpoints") / "demo" / "detector.onnx"))
        self._stacks = [[head.as_head(self._engine.hidden_dim)] for head in self._heads]
        self._thresholds = [
            max(round((head.threshold if threshold is None else threshold) * ONE), 1) for head in self._heads
        ]
        self._window_shift, self._settings = window_shift, self._engine.settings
        self.sample_rate = self._settings.sample_rate
        self.keywords = list(dict.fromkeys(head.keyword for head in self._heads))
        self._warm_up()

    def _warm_up(self) -> None:
        """Load or compile every kernel now, and not while live audio waits."""
        self.reset()
        self._advance(np.zeros(self._settings.window_samples, np.float32))
        self.reset()

    def reset(self) -> None:
        """Forget the stream so far."""
        self._advance = self._engine.stream()
        self._overlap = Overlap(*span_of(stack[0].features for stack in self._stacks))
        self._free_from = [0] * len(self._heads)

    def new_stream(self) -> "Detector":
        """A detector for another stream, sharing this one's weights."""
        other = copy.copy(self)
        other.reset()
        return other

    def process(self, samples: np.ndarray | bytes) -> list[Detection]:
        """Takes int16 samples, their bytes, or floats in ±1. A peak is reported once its look-ahead has come."""
        samples = np.frombuffer(samples, "<i2") if isinstance(samples, bytes | bytearray) else np.asarray(samples)
        if samples.ndim != 1:
            raise ValueError(f"samples must be one channel, of shape (n,), not {samples.shape}")
        if samples.dtype != np.int16 and len(samples):
            _check_range(samples)
        found = []
        for start in range(0, len(samples), BLOCK_SAMPLES):
            block = samples[start : start + BLOCK_SAMPLES].astype(np.float32)
            found += self._detect(block * INT16_STEP if samples.dtype.kind == "i" else block, final=False)
        return found

    def flush(self) -> list[Detection]:
        """End the stream: decide its last frames, and be ready for a new one."""
        found = self._detect(NO_SAMPLES, final=True)
        self.reset()
        return found

    def _detect(self, samples: np.ndarray, final: bool) -> list[Detection]:
        posteriors, hidden = self._advance(samples)
        if not len(posteriors) and not final:
            return []
        frames, found = self._overlap.push(posteriors, hidden, final), []
        for i, head in enumerate(self._heads):
            at = candidates_in(frames, head.column, head.gate)
            scores = to_millionths(to_scores(logits_at(frames, at, self._stacks[i])[0])).tolist()
            if max(scores, default=0) >= self._thresholds[i]:
                for time, score in zip(at.times.tolist(), scores, strict=True):
                    if score >= self._thresholds[i] and time >= self._free_from[i]:
                        self._free_from[i] = time + self._window_shift
                        seconds = time * self._settings.hop_samples / self.sample_rate
                        found.append(Detection(head.keyword, seconds, score / ONE, head.name))
        return sorted(found, key=lambda detection: detection.time)


def _check_range(samples: np.ndarray) -> None:
    limit = {"f": MAX_FLOAT_SAMPLE, "i": 2**15}.get(samples.dtype.kind)
    if limit is None or not np.abs(samples).max() <= limit:
        raise ValueError(f"samples must be int16, or finite floats in ±1; these are {samples.dtype}, of another range")
