"""What a head sees of a candidate at frame t: statistics of the window h[t-K … t+K], joined into a variant.

A statistic takes n windows `h`, (n, 2K+1, H), and their peaks' posteriors `p`, (n, 1), and gives (n, size).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from wakeheads.errors import InputError

Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]

DEFAULT_CONTEXT = 15


def thirds(h: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = h.shape[1] // 3
    return h[:, :n], h[:, n:-n], h[:, -n:]


STATISTICS: dict[str, Statistic] = {
    "mean": lambda h, p: h.mean(axis=1),
    "peak": lambda h, p: p,
    "centre": lambda h, p: h[:, h.shape[1] // 2],
    "max": lambda h, p: h.max(axis=1),
    "std": lambda h, p: h.std(axis=1),
    "early": lambda h, p: thirds(h)[0].mean(axis=1),
    "middle": lambda h, p: thirds(h)[1].mean(axis=1),
    "late": lambda h, p: thirds(h)[2].mean(axis=1),
}

VARIANTS: dict[str, tuple[str, ...]] = {
    "anchor": ("centre",),
    "v1": ("mean",),
    "v2": ("mean", "centre", "peak"),
    "v2.5": ("early", "middle", "late"),
    "v3": ("early", "middle", "late", "centre", "max", "std", "peak"),
}

PAPER_STATISTICS = tuple(STATISTICS)
PAPER_VARIANTS = tuple(VARIANTS)


@dataclass(frozen=True)
class Features:
    """A variant at a context K. Calling it on windows and their peaks gives (n, D)."""

    variant: str
    context: int
    statistics: dict[str, Statistic] = field(hash=False, repr=False)

    @classmethod
    def of(cls, variant: str, context: int = DEFAULT_CONTEXT) -> "Features":
        if variant not in VARIANTS:
            raise InputError(f"{variant!r} is not a variant; choose from {', '.join(VARIANTS)}, or add it")
        if context < 1:
            raise InputError(f"the context is {context}; a window needs at least 1 frame on each side")
        return cls(variant, context, {name: STATISTICS[name] for name in VARIANTS[variant]})

    @property
    def look_back(self) -> int:
        """The window's frames before the peak. It has `context` after."""
        return self.context

    def __call__(self, h: np.ndarray, p: np.ndarray) -> np.ndarray:
        return np.concatenate([statistic(h, p) for statistic in self.statistics.values()], axis=1)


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
    return np.concatenate(
        [
            features(cut_windows(hidden, some, features.look_back, features.context, 0, len(p)), p[some, None])
            for some in np.array_split(times.astype(np.int64), len(times) // 256 + 1)
        ]
    )
