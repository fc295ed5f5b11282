"""Vetoes: small heads that each tell the keyword from one kind of near miss.

One linear head adds up evidence, so a word with three quarters of the keyword scores as high as the keyword said
by a stranger. A veto looks only at what differs, and both its classes come from the same voices.
"""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans2

from wakeheads.heads.verifier.steps_head import StepsHead

FEWEST_IN_KIND = 8


def vetoed(head: StepsHead, vetoes: Sequence[StepsHead], stretches: np.ndarray) -> np.ndarray:
    """The head's logits. At each shift, it loses as much as its lowest veto lies under 0."""
    by_shift = head.by_shift(stretches)
    lowest = np.min([np.zeros_like(by_shift), *(veto.by_shift(stretches) for veto in vetoes)], axis=0)
    return (by_shift + lowest).max(axis=1)


def kinds_of(near: np.ndarray, keywords: np.ndarray, head: StepsHead, count: int) -> list[np.ndarray]:
    """Masks that group near misses' windows by the steps in which they lack the keyword's evidence."""
    count = min(count, len(near) // FEWEST_IN_KIND)
    if not count:
        return []
    lack = np.einsum("nsw,sw->ns", keywords.mean(axis=0) - near, head.weight).astype(np.float64)
    lack /= np.linalg.norm(lack, axis=1, keepdims=True)
    _, kinds = kmeans2(lack, count, minit="++", seed=0)
    return [kinds == kind for kind in range(count) if np.count_nonzero(kinds == kind) >= FEWEST_IN_KIND]


def train_veto(keywords: np.ndarray, near: np.ndarray, shifts: int, decay: float, strength: float) -> StepsHead:
    """On (n, steps, width) windows."""
    veto = StepsHead(np.zeros_like(keywords[0]), 0.0).refitted(keywords, near, decay)
    return StepsHead(strength * veto.weight, strength * veto.bias, shifts)
