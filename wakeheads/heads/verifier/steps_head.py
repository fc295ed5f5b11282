"""A linear head on the last few steps of a network's states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.heads.fit.logistic import solve

LOSS_CAP = 6.0  # Conditions ruin some keywords, and those must not pull the boundary.


@dataclass(frozen=True)
class StepsHead:
    """logit = the sum of weight * window + bias, for a (steps, width) window with its oldest step first.

    With several `shifts` the window may also end some steps earlier, and the best one counts.
    """

    weight: np.ndarray
    bias: float
    shifts: int = 1

    @classmethod
    def template(cls, positives: np.ndarray, shifts: int = 1) -> "StepsHead":
        """Before any negative is known, the positives' mean is the best guess, as states have a mean of 0."""
        first = shifts // 2
        mean = positives.mean(axis=0)[first : first + positives.shape[1] - shifts + 1]
        return cls(mean / np.linalg.norm(mean), 0.0, shifts)

    @classmethod
    def mean_of(cls, heads: Sequence["StepsHead"]) -> "StepsHead":
        weight, bias = np.mean([head.weight for head in heads], axis=0), np.mean([head.bias for head in heads])
        return cls(weight, float(bias), heads[0].shifts)

    @property
    def steps(self) -> int:
        return len(self.weight)

    @property
    def span(self) -> int:
        """The steps that all its shifts cover."""
        return self.steps + self.shifts - 1

    def __call__(self, stretches: np.ndarray) -> np.ndarray:
        """The logits of (n, span or more, width) stretches, by their last steps."""
        return self.by_shift(stretches).max(axis=1)

    def best_windows(self, stretches: np.ndarray) -> np.ndarray:
        """(n, steps, width): the window of each stretch that gives its logit."""
        return self.windows(stretches, np.arange(len(stretches)), self.by_shift(stretches).argmax(axis=1))

    def windows(self, stretches: np.ndarray, chosen: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(len(chosen), steps, width): the window of each chosen stretch at its shift."""
        ends = stretches.shape[1] - shifts
        return stretches[chosen[:, None], ends[:, None] + np.arange(-self.steps, 0)]

    def by_shift(self, stretches: np.ndarray) -> np.ndarray:
        """(n, shifts) logits."""
        ends = (stretches.shape[1] - shift for shift in range(self.shifts))
        sums = [np.einsum("nsw,sw->n", stretches[:, end - self.steps : end], self.weight) for end in ends]
        return np.stack(sums, axis=1) + np.float32(self.bias)

    def along(self, states: np.ndarray, stride: int = 1) -> np.ndarray:
        """The logit at each of (frames, width) states, from the steps that end there. A step is `stride` frames."""
        by_step = states @ self.weight.T
        unshifted = by_step[:, -1] + np.float32(self.bias)
        for back in range(1, self.steps):
            unshifted[back * stride :] += by_step[: -back * stride, -1 - back]
        logits = unshifted.copy()
        for late in range(stride, self.shifts * stride, stride):
            np.maximum(logits[late:], unshifted[:-late], out=logits[late:])
        return logits

    def shifted_weights(self, steps: int) -> np.ndarray:
        """(shifts, steps, width): each shift's weights for a stretch of so many steps."""
        margins = ((steps - self.steps - shift, shift) for shift in range(self.shifts))
        return np.stack([np.pad(self.weight, (margin, (0, 0))) for margin in margins])

    def refitted(self, positives: np.ndarray, negatives: np.ndarray, decay: float) -> "StepsHead":
        """Logistic regression from this head on, on each stretch's best window."""
        windows = [self.best_windows(stretches) for stretches in (positives, negatives)]
        rows = np.concatenate(windows, dtype=np.float32).reshape(-1, self.weight.size)
        parameters = solve(
            rows,
            centre=np.zeros(self.weight.size, np.float32),
            scale=np.ones(self.weight.size, np.float32),
            is_positive=np.arange(len(rows)) < len(positives),
            costs=np.full(len(rows), 1 / len(positives)),
            decay=decay,
            cap=LOSS_CAP,
            start=np.append(self.weight, self.bias).astype(np.float64),
        )
        weight = parameters[:-1].reshape(self.weight.shape).astype(np.float32)
        return StepsHead(weight, float(parameters[-1]), self.shifts)


def windows_at(states: np.ndarray, ends: np.ndarray, steps: int, stride: int = 1) -> np.ndarray:
    """(len(ends), steps, width) windows that end at these frames. The first frame stands for earlier ones."""
    return states[np.maximum(ends[:, None] + stride * np.arange(1 - steps, 1), 0)]
