"""What a fitted head sees: the paper's statistics, compressed, and the hidden states that led up to the peak."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wakeheads.constants import MAX_CONTEXT
from wakeheads.heads.features import STATISTICS, Features

FITTED_VARIANTS = {
    "fit": ("early", "middle", "late", "centre", "max", "std"),
    "fit-small": ("mean", "centre"),  # For very wide backbones.
}


@dataclass(frozen=True)
class FittedFeatures(Features):
    """`history` has the rising edges of stretches to average, in frames from the peak."""

    history: tuple[int, ...] = ()

    @classmethod
    def over(cls, variant: str, context: int, history: Sequence[int]) -> "FittedFeatures":
        edges = tuple(map(int, history))
        if any(early >= late for early, late in pairwise((-MAX_CONTEXT - 1, *edges, context + 2))):
            raise ValueError(f"its history does not rise from -{MAX_CONTEXT} or later to {context + 1} or earlier")
        return cls(variant, context, {name: STATISTICS[name] for name in FITTED_VARIANTS[variant]}, edges)

    @property
    def look_back(self) -> int:
        return -min((-self.context, *self.history))

    def __call__(self, h: np.ndarray, p: np.ndarray) -> np.ndarray:
        peak = self.look_back
        near = super().__call__(h[:, peak - self.context :], p)
        log_p = np.log(np.clip(p, 1e-12, 1))
        logit = log_p - np.log(np.clip(1 - p, 1e-7, 1))
        stretches = [h[:, peak + early : peak + late].mean(axis=1) for early, late in pairwise(self.history)]
        return np.concatenate([np.sign(near) * np.sqrt(np.abs(near)), logit, log_p, *stretches], axis=1)

    def logit_column(self, hidden_dim: int) -> int:
        """Where the posterior's logit is. Its logarithm comes next."""
        return len(self.statistics) * hidden_dim
