"""A per-frame keyword score from phoneme logits and the keyword's pronunciations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wakeheads.compiled import kernel

BLANK = 0


class Trellis(NamedTuple):
    """CTC states. State s emits `labels[s]` and follows itself or any of `sources[bounds[s]:bounds[s + 1]]`.

    State 0 is the opening blank, and a path may stop where `ends` is set.
    """

    labels: np.ndarray
    ends: np.ndarray
    bounds: np.ndarray
    sources: np.ndarray

    def check(self, symbols: int) -> None:
        """Kernels index by these arrays unchecked, so one that comes from a file must pass this."""
        labels, ends, bounds, sources = self
        if not (
            labels.ndim == sources.ndim == 1
            and ends.shape == labels.shape == bounds[1:].shape
            and 0 <= labels.min() <= labels.max() < symbols
            and 0 <= sources.min() <= sources.max() < len(labels)
            and 0 <= bounds.min() <= bounds.max() <= len(sources)
        ):
            raise ValueError("a keyword's graph is damaged")


class TextKeywords:
    """A frame's score is for the likeliest path that starts anywhere and is in its last phoneme now.

    The path's probability is taken to the power of 1 / its number of phonemes. Dividing by frames instead
    would let any long run of blanks hide a wrong phoneme.
    """

    def __init__(self, trellises: Sequence[Trellis]) -> None:
        self.trellises, self.outputs = list(trellises), len(trellises)

    def new_state(self) -> list[np.ndarray]:
        return [np.full((len(trellis.labels), 2), -np.inf) for trellis in self.trellises]

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: list[np.ndarray]) -> np.ndarray:
        """Scores of clips laid end to end. The first continues `state`, which the last leaves updated."""
        log_probs = _log_softmax(logits)
        return np.stack(
            [_scores(log_probs, counts, *trellis, own) for trellis, own in zip(self.trellises, state, strict=True)],
            axis=1,
        )


@kernel
def _log_softmax(logits: np.ndarray) -> np.ndarray:
    out = np.empty_like(logits)
    for t in range(len(logits)):
        top, total = logits[t].max(), np.float32(0)
        for value in logits[t]:
            total += np.exp(value - top)
        log_total = np.log(total)
        for v in range(logits.shape[1]):
            out[t, v] = logits[t, v] - top - log_total
    return out


@kernel
def _scores(
    log_probs: np.ndarray,
    counts: np.ndarray,
    labels: np.ndarray,
    ends: np.ndarray,
    bounds: np.ndarray,
    sources: np.ndarray,
    paths: np.ndarray,
) -> np.ndarray:
    """`paths` holds each state's best log-probability and the phonemes on that path."""
    scores, fresh, t = np.zeros(len(log_probs), np.float32), np.empty_like(paths), 0
    for clip, count in enumerate(counts):
        for s in range(len(labels) if clip else 0):
            paths[s, 0] = -np.inf
        for _ in range(count):
            paths[0, 0] = paths[0, 1] = 0
            for s in range(len(labels)):
                best, phonemes = paths[s, 0], paths[s, 1]
                for i in range(bounds[s], bounds[s + 1]):
                    if paths[sources[i], 0] > best:
                        best, phonemes = paths[sources[i], 0], paths[sources[i], 1] + (labels[s] != BLANK)
                fresh[s, 0], fresh[s, 1] = best + log_probs[t, labels[s]], phonemes
            for s in range(len(labels)):
                paths[s, 0], paths[s, 1] = fresh[s, 0], fresh[s, 1]
                if ends[s] and labels[s] != BLANK and paths[s, 0] > -np.inf:
                    scores[t] = max(scores[t], np.exp(paths[s, 0] / paths[s, 1]))
            t += 1
    return scores
