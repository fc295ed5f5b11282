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
