"""A per-frame keyword score from phoneme logits and the keyword's pronunciations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wakeheads.compiled import kernel

BLANK = 0
LOG_PROB, PHONEMES = range(2)  # What is kept of each state's best path.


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
        self.trellises = list(trellises)
        self.outputs = len(trellises)

    def new_state(self) -> list[np.ndarray]:
        return [np.full((len(trellis.labels), 2), -np.inf) for trellis in self.trellises]

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: list[np.ndarray]) -> np.ndarray:
        """Scores of clips laid end to end. The first continues `state`, which the last leaves updated."""
        log_probs = _log_softmax(logits)
        scores = np.empty((len(logits), self.outputs), np.float32)
        for column, trellis in enumerate(self.trellises):
            scores[:, column] = _scores(log_probs, counts, *trellis, state[column])
        return scores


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
    scores = np.zeros(len(log_probs), np.float32)
    extended = np.empty_like(paths)
    states = len(labels)
    t = 0
    for clip, count in enumerate(counts):
        if clip:
            for s in range(states):
                paths[s, LOG_PROB] = -np.inf
        for _ in range(count):
            paths[0, LOG_PROB] = paths[0, PHONEMES] = 0  # A path may start at any frame.
            for s in range(states):
                best, phonemes = paths[s, LOG_PROB], paths[s, PHONEMES]
                for i in range(bounds[s], bounds[s + 1]):
                    if paths[sources[i], LOG_PROB] > best:
                        best = paths[sources[i], LOG_PROB]
                        phonemes = paths[sources[i], PHONEMES] + (labels[s] != BLANK)
                extended[s, LOG_PROB] = best + log_probs[t, labels[s]]
                extended[s, PHONEMES] = phonemes
            for s in range(states):
                log_prob = paths[s, LOG_PROB] = extended[s, LOG_PROB]
                phonemes = paths[s, PHONEMES] = extended[s, PHONEMES]
                if ends[s] and labels[s] != BLANK and log_prob > -np.inf:
                    scores[t] = max(scores[t], np.exp(log_prob / phonemes))
            t += 1
    return scores
