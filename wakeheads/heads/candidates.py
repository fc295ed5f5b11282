"""Where to look. `p` is one keyword's posterior at each of an utterance's T frames."""

from typing import NamedTuple

import numpy as np

DEFAULT_GATE = 0.1


def find_candidates(p: np.ndarray, gate: float = DEFAULT_GATE) -> np.ndarray:
    """The test rule: the frames at or over the gate that are no lower than each neighbour they have."""
    p = np.asarray(p)
    if p.ndim != 1:
        raise ValueError(f"p must be one keyword's posteriors, of shape (T,), not {p.shape}; take a column")
    is_peak = p >= float(gate)
    is_peak[1:] &= p[1:] >= p[:-1]
    is_peak[:-1] &= p[:-1] >= p[1:]
    return np.flatnonzero(is_peak)


class PoolRule(NamedTuple):
    """The training pool's rule, which unlike the test rule reads the label."""

    gate: float = DEFAULT_GATE
    peaks_cap: int = 20
    min_duration: int = 0

    def candidates(self, p: np.ndarray, is_keyword: bool) -> np.ndarray:
        """A keyword's highest frame; or another utterance's highest inner peaks, else its highest frame."""
        if not len(p):
            return np.zeros(0, np.int64)
        if is_keyword:
            start = min(self.min_duration, len(p) - 1)
            return np.array([start + p[start:].argmax()])
        if p.max() >= float(self.gate):
            peaks = find_candidates(p, self.gate)
            peaks = peaks[(peaks > 0) & (peaks < len(p) - 1)]
            if len(peaks):
                return peaks[np.argsort(-p[peaks], kind="stable")][: self.peaks_cap]
        return np.array([p.argmax()])
