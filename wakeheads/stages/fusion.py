"""Scores averaged over the 21 vocal-tract warps, computed only around candidates."""

import math
from collections.abc import Iterator

import numpy as np

from wakeheads.backbones.engines.interface import Engine, FeatureEngine
from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.data.audio import Source, read_excerpt
from wakeheads.errors import InputError
from wakeheads.formats.scores import to_millionths
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import ALPHAS, warp_set
from wakeheads.heads.features import Window
from wakeheads.heads.head import HeadStack

LOWEST_FUSED = 0.01  # A fitted head's gate is far lower; those under this keep their score.
MOST_FRAMES = 1000  # Candidates that share an excerpt span no more, which bounds memory.


class Fuser:
    def __init__(self, engine: Engine, sources: list[Source]) -> None:
        if not isinstance(engine, FeatureEngine):
            raise InputError("a backbone with a front end of its own cannot be warped; score it without fusion")
        self.engine = engine
        self.sources = sources
        self.front_end = FrontEnd(engine.settings, warp_set("kaldi", engine.settings))
        self.reach = engine.reach + math.ceil(engine.settings.left_context / engine.settings.frame_skip)

    def scores(self, clip: int, times: np.ndarray, column: int, heads: HeadStack | None) -> np.ndarray:
        """(heads, times) in millionths; without heads, one row of posteriors."""
        window, found = heads.window if heads else Window(0), []
        for run in _runs(times, self.reach + window.look_back + window.context):
            first = max(run[0] - window.look_back - self.reach, 0)
            frames = self._warped(clip, first, run[-1] + window.context)
            length = len(frames.posteriors) // len(ALPHAS)
            owners = np.repeat(np.arange(len(ALPHAS)), len(run))
            rows = owners * length + np.tile(np.minimum(run - first, length - 1), len(ALPHAS))
            scores = (
                sigmoid(heads.candidate_logits(frames, column, rows, owners))
                if heads
                else frames.posteriors[rows, column]
            )
            found.append(scores.reshape(-1, len(ALPHAS), len(run)).mean(axis=1, dtype=np.float64))
        return to_millionths(np.concatenate(found, axis=1))

    def _warped(self, clip: int, first: int, last: int) -> Frames:
        """Frames `first` to `last`, or to the clip's end, with each warp as a clip of its own."""
        settings, source = self.engine.settings, self.sources[clip]
        skip = first * settings.frame_skip * settings.hop_samples
        size = settings.samples_for(last - first + 1)
        features = self.front_end.batch([read_excerpt(source, settings.sample_rate, skip, size)])[0]
        by_warp = features.reshape(len(features), len(ALPHAS), -1).transpose(1, 0, 2).reshape(-1, settings.dim)
        counts = np.full(len(ALPHAS), len(features))
        return Frames(
            *self.engine.from_features(np.ascontiguousarray(by_warp), counts), whole_clips(counts, counts * 0)
        )


def _runs(times: np.ndarray, gap: int) -> Iterator[np.ndarray]:
    for run in np.split(times, np.flatnonzero(np.diff(times) > gap) + 1):
        yield from np.split(run, np.flatnonzero(np.diff((run - run[0]) // MOST_FRAMES)) + 1)
