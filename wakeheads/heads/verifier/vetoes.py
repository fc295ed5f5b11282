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


def train_vetoes(keywords: np.ndarray, near: np.ndarray, count: int, leeway: float, shifts: int) -> list[StepsHead]:
    """At most `count`, from (n, steps, width) windows.

    A veto's edge lies `leeway` from the keyword's mean, where 1 is the length of one step's standardised state.
    """
    if not count or len(near) < FEWEST_IN_KIND:
        return []
    spread = _Spread.of(keywords.reshape(len(keywords), -1))
    differences = _unit(spread.damped(near.reshape(len(near), -1) - spread.mean))
    kinds = hierarchy.fcluster(hierarchy.ward(differences), count, "maxclust")
    edge = leeway * keywords.shape[2] ** 0.5
    vetoes = []
    for kind in np.flatnonzero(np.bincount(kinds) >= FEWEST_IN_KIND):
        direction = _unit(spread.damped(differences[kinds == kind].mean(axis=0)))
        weight = -STEEPNESS * direction.reshape(keywords.shape[1:])
        vetoes.append(StepsHead(weight, float(STEEPNESS * (edge + direction @ spread.mean)), shifts))
    return vetoes


@dataclass(frozen=True)
class _Spread:
    """The mean of some rows, and the principal axes along which they vary."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "_Spread":
        """From the rows' products with each other, since there are fewer rows than columns."""
        mean = rows.mean(axis=0)
        centred = rows - mean
        largest = (max(len(rows) - MOST_AXES, 0), len(rows) - 1)
        squares, mixtures = linalg.eigh(centred @ centred.T, subset_by_index=largest)
        return cls(mean, _unit(mixtures.T @ centred), squares.clip(min=0) / len(rows))

    def damped(self, rows: np.ndarray) -> np.ndarray:
        """By the root of the damping, which is applied twice: to find the kinds, and then to weigh them."""
        taken = 1 - (1 + DAMPING * self.variances) ** -0.5
        return rows - (rows @ self.axes.T * taken) @ self.axes


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
