"""The window of hidden states around each candidate."""

import numpy as np

from wakeheads.heads.features import DEFAULT_CONTEXT, PAPER_STATISTICS, Features
from wakeheads.heads.probes import probe

WINDOWS_AT_ONCE = 256


def cut_windows(
    hidden: np.ndarray, times: np.ndarray, before: int, after: int, start: np.ndarray | int, end: np.ndarray | int
) -> np.ndarray:
    """(n, before+1+after, H): the frames around each time, with zeros outside its utterance `start:end`."""
    frames = times + np.arange(-before, after + 1)[:, None]
    h = hidden.take(frames, axis=0, mode="clip")
    h[(frames < start) | (frames >= end)] = 0
    h.flags.writeable = False  # Every statistic reads the same windows.
    return h.swapaxes(0, 1)  # Time stays outermost in memory, where NumPy pools over it fastest.


def window_features(
    hidden: np.ndarray, p: np.ndarray, times: np.ndarray, variant: str | Features = "v3", context: int = DEFAULT_CONTEXT
) -> np.ndarray:
    """(n, D) features of one utterance's candidates, from its (T, H) hidden states and (T,) posteriors.

    `variant` is a name in `VARIANTS`, or a head's own `features`, which bring their context.
    """
    features = Features.of(variant, context) if isinstance(variant, str) else variant
    hidden, p, times = np.ascontiguousarray(hidden, np.float32), np.asarray(p, np.float32), np.asarray(times)
    if hidden.ndim != 2 or p.shape != hidden.shape[:1]:
        raise ValueError(f"hidden and p must have shapes (T, H) and (T,), not {hidden.shape} and {p.shape}")
    if times.ndim != 1 or not np.isin(times, np.arange(len(p))).all() or times.dtype == bool:
        raise ValueError(f"times must be a list of frame indices from 0 to {len(p) - 1}")
    for name, statistic in features.statistics.items():
        if name not in PAPER_STATISTICS:
            probe(name, statistic, features.context, hidden.shape[1])
    parts = []
    for some in np.array_split(times.astype(np.int64), len(times) // WINDOWS_AT_ONCE + 1):
        h = cut_windows(hidden, some, features.look_back, features.context, start=0, end=len(p))
        parts.append(features(h, p[some, None]))
    return np.concatenate(parts)
