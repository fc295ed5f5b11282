"""Vetoes: small heads that each tell the keyword from one kind of near miss.

One linear head adds up evidence, so a word with three quarters of the keyword scores as high as the keyword said
by a stranger. A veto looks along one direction in which near misses differ from the keyword, and in which the
keyword's own copies hardly vary. So it is deaf to the voice, the pace and the room.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy

from wakeheads.heads.verifier.steps_head import StepsHead

FEWEST_IN_KIND = 3
MOST_AXES = 200
DAMPING = 0.5  # An axis on which the keyword's copies have the variance v counts 1 / (1 + DAMPING * v) in a veto.
STEEPNESS = 3.0  # The logit that a veto takes for each unit past its edge.


def vetoed(head: StepsHead, vetoes: Sequence[StepsHead], stretches: np.ndarray) -> np.ndarray:
    """The head's logits. At each shift, it loses as much as its lowest veto lies under 0."""
    by_shift = head.by_shift(stretches)
    lowest = np.min([np.zeros_like(by_shift), *(veto.by_shift(stretches) for veto in vetoes)], axis=0)
    return (by_shift + lowest).max(axis=1)


@dataclass(frozen=True)
class Spread:
    """The mean of the keyword's (n, steps, width) windows, and the principal axes along which they vary."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, keywords: np.ndarray) -> "Spread":
        """From the windows' products with each other, since they are fewer than the values in each."""
        mean = keywords.mean(axis=0)
        centred = (keywords - mean).reshape(len(keywords), mean.size)
        largest = (max(len(keywords) - MOST_AXES, 0), len(keywords) - 1)
        squares, mixtures = linalg.eigh(centred @ centred.T, subset_by_index=largest)
        return cls(mean, _unit(mixtures.T @ centred), squares.clip(min=0) / len(keywords))

    def kinds(self, near: np.ndarray, count: int) -> list[np.ndarray]:
        """The windows of near misses in at most so many groups, each of which differs from the keyword alike."""
        if not count or len(near) < FEWEST_IN_KIND:
            return []
        kinds = hierarchy.fcluster(hierarchy.ward(self._differences(near)), count, "maxclust")
        return [near[kinds == kind] for kind in np.flatnonzero(np.bincount(kinds) >= FEWEST_IN_KIND)]

    def veto(self, near: np.ndarray, leeway: float, shifts: int) -> StepsHead:
        """Its edge lies `leeway` from the keyword's mean, where 1 is the length of one step's standardised state."""
        direction = _unit(self._damped(self._differences(near).mean(axis=0))).reshape(self.mean.shape)
        edge = (direction * self.mean).sum() + leeway * self.mean.shape[1] ** 0.5
        return StepsHead(-STEEPNESS * direction, STEEPNESS * float(edge), shifts)

    def _differences(self, near: np.ndarray) -> np.ndarray:
        return _unit(self._damped((near - self.mean).reshape(len(near), self.mean.size)))

    def _damped(self, rows: np.ndarray) -> np.ndarray:
        """By the root of the damping, since a veto applies it twice."""
        taken = 1 - (1 + DAMPING * self.variances) ** -0.5
        return rows - (rows @ self.axes.T * taken) @ self.axes


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
