"""Scores averaged over the 21 vocal-tract warps, computed only around candidates."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from wakeheads.backbones.engines.interface import Engine, FeatureEngine
from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.data.audio import Source, read_excerpt
from wakeheads.errors import InputError
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import ALPHAS, warp_set
from wakeheads.heads import Head
from wakeheads.heads.batches import Candidates, logits_at, span_of
from wakeheads.metrics import to_scores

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

    def scores(self, clip: int, times: np.ndarray, column: int, heads: Sequence[Head]) -> np.ndarray:
        """(heads, times) scores in 0 to 1; without heads, one row of posteriors."""
        after, before = span_of(head.features for head in heads)
        found = []
        for run in _runs(times, self.reach + before + after):
            first = max(run[0] - before - self.reach, 0)
            frames = self._warped(clip, first, run[-1] + after)
            length = len(frames.posteriors) // len(ALPHAS)
            warps = np.repeat(np.arange(len(ALPHAS)), len(run))
            rows = warps * length + np.tile(np.minimum(run - first, length - 1), len(ALPHAS))
            candidates = Candidates.at(frames, column, rows, warps)
            scores = to_scores(logits_at(frames, candidates, heads)) if heads else candidates.peaks
            found.append(scores.reshape(-1, len(ALPHAS), len(run)).mean(axis=1, dtype=np.float64))
        return np.concatenate(found, axis=1)

    def _warped(self, clip: int, first: int, last: int) -> Frames:
        """Frames `first` to `last`, or to the clip's end, with each warp as a clip of its own."""
        settings, source = self.engine.settings, self.sources[clip]
        skip = first * settings.frame_skip * settings.hop_samples
        size = settings.samples_for(last - first + 1)
        features = self.front_end.batch([read_excerpt(source, settings.sample_rate, skip, size)])[0]
        by_warp = features.reshape(len(features), len(ALPHAS), -1).transpose(1, 0, 2).reshape(-1, settings.dim)
        counts = np.full(len(ALPHAS), len(features))
        posteriors, hidden = self.engine.from_features(np.ascontiguousarray(by_warp), counts)
        return Frames(posteriors, hidden, whole_clips(counts, np.full(len(ALPHAS), clip)))


def _runs(times: np.ndarray, gap: int) -> Iterator[np.ndarray]:
    for run in np.split(times, np.flatnonzero(np.diff(times) > gap) + 1):
        yield from np.split(run, np.flatnonzero(np.diff((run - run[0]) // MOST_FRAMES)) + 1)
