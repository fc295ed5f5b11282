"""One keyword's head, improved round by round.

A clip counts as its best-scoring peak, as it does in the evaluation. Each round the current head picks
those peaks, and the hardest negatives, from a new copy of the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.frames import CLIP, Frames
from wakeheads.heads.candidates import find_peaks
from wakeheads.heads.features import peak_column, row_width, variant_columns, window_rows
from wakeheads.heads.fit.logistic import solve
from wakeheads.heads.head import Head, HeadStack
from wakeheads.heads.trainer import mean_and_std

CONTEXT = 15
HISTORY = (-150, -105, -76, -53, -35, -17, -8, 0, 8, 16)  # Finer near the peak, where timing varies least.
MAX_PARAMETERS = 2000
SD_OFFSET = 1e-3
LARGEST_LOGIT = 10.0  # Past about 13, scores would tie at 1.000000.


@dataclass(frozen=True)
class Method:
    """The same for every keyword and backbone. The last three exist to measure what they are worth."""

    gate: float = 1e-4
    decay: float = 5e-3
    negative_cost: float = 4.0
    clean_cost: float = 3.0
    loss_cap: float = 6.0
    posterior_power: float = 0.5
    peaks_per_clip: int = 3
    negatives_per_copy: int = 1000
    look_back: bool = True
    mine: bool = True
    bags: bool = True


class Bags(NamedTuple):
    """Some peaks of some clips, with the score of the head that picked them."""

    rows: np.ndarray
    clips: np.ndarray
    scores: np.ndarray


def top_of_each(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-scores, groups))
    return order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < count]


def untrained_head(hidden_dim: int, method: Method) -> Head:
    """It ranks peaks as the backbone does. A wider backbone gets fewer stretches of history."""
    blocks = (MAX_PARAMETERS - 4) // hidden_dim
    variant, spare = ("fit", blocks - 6) if blocks > 6 else ("fit-small", blocks - 2)
    edges = min(spare + 1, len(HISTORY)) if spare > 0 and method.look_back else 0
    history = tuple(HISTORY[round(place)] for place in np.linspace(0, len(HISTORY) - 1, edges))
    columns = variant_columns(variant, hidden_dim, len(history[1:]))
    zeros, peak_only = np.zeros(len(columns), np.float32), (columns == peak_column(hidden_dim)).astype(np.float32)
    return Head(variant, CONTEXT, hidden_dim, peak_only, 0.0, zeros, zeros + 1, gate=method.gate, history=history)


class Learner:
    def __init__(self, column: int, hidden_dim: int, is_positive: np.ndarray, method: Method) -> None:
        self.column, self.is_positive, self.method = column, is_positive, method
        self.head = untrained_head(hidden_dim, method)
        self._by_posterior = self._stack = HeadStack([self.head])
        self._is_log_peak = self.head.columns == peak_column(hidden_dim) + 1
        self._parameters = np.zeros(row_width(hidden_dim, self.head.window.stretches) + 1)
        self._copies: list[tuple[Bags, float]] = []
        self._positives, self._largest_logit = 0, 0.0

    def pick(self, frames: Frames) -> Bags:
        """Each clip's best peaks by the head, and its highest one. Safe to call from several threads."""
        rows, owners = find_peaks(frames.posteriors, frames.segments, self.column, self.method.gate)
        stack = self._stack if self.method.mine else self._by_posterior
        scores = stack.candidate_logits(frames, self.column, rows, owners)[0]
        kept = top_of_each(owners, frames.posteriors[rows, self.column], 1)
        if self.method.bags:
            kept = np.union1d(top_of_each(owners, scores, self.method.peaks_per_clip), kept)
        features = window_rows(frames, self.column, rows[kept], owners[kept], stack.window)
        return Bags(features, frames.segments[owners[kept], CLIP], scores[kept])

    def add(self, picked: Sequence[Bags], clips: np.ndarray, is_clean: bool) -> None:
        """Keep one copy's positives and its hardest negatives."""
        bags = Bags(*map(np.concatenate, zip(*picked, strict=True)))
        best = top_of_each(bags.clips, bags.scores, 1)
        negatives = best[~self.is_positive[bags.clips[best]]]
        hardest = negatives[np.argsort(-bags.scores[negatives], kind="stable")[: self.method.negatives_per_copy]]
        kept = self.is_positive[bags.clips] | np.isin(bags.clips, bags.clips[hardest])
        self._copies.append((Bags(*(values[kept] for values in bags)), self.method.clean_cost if is_clean else 1))
        self._positives += int(self.is_positive[clips].sum())

    def refit(self) -> bool:
        """False if one class has no peak at all."""
        method, columns = self.method, self.head.columns
        best = [top_of_each(bags.clips, self._stack.logits(bags.rows)[0], 1) for bags, _ in self._copies]
        chosen = list(zip(self._copies, best, strict=True))
        is_positive = self.is_positive[np.concatenate([bags.clips[own] for (bags, _), own in chosen])]
        if is_positive.all() or not is_positive.any():
            return False
        x = np.concatenate([bags.rows[own] for (bags, _), own in chosen])
        x.flags.writeable = False  # As a mapped pool is, so that no kernel is compiled twice.
        mu, sd = (statistic.astype(np.float32) for statistic in mean_and_std(x, np.arange(len(x))))
        sd += SD_OFFSET
        scale = np.zeros_like(sd)
        scale[columns] = ~self._is_log_peak / sd[columns]  # That one's weight is not learnt; see `finished`.
        costs = np.concatenate([np.full(len(own), cost) for (_, cost), own in chosen]) / self._positives
        costs[~is_positive] *= method.negative_cost
        self._parameters = solve(x, mu, scale, is_positive, costs, method.decay, method.loss_cap, self._parameters)
        weight, bias = self._parameters[columns].astype(np.float32), float(np.float32(self._parameters[-1]))
        self.head = replace(self.head, weight=weight, bias=bias, mu=mu[columns], sd=sd[columns])
        self._stack = HeadStack([self.head])
        self._largest_logit = float(self._stack.logits(x).max())
        return True

    def finished(self) -> Head:
        """The head's odds times a power of the backbone's posterior, scaled to stay clear of ties.

        Augmented keywords often have tiny posteriors, so training learns to ignore the backbone. Then an
        odd negative can outscore real keywords; the product gives the backbone its veto back.
        """
        head, powers = self.head, np.float32(self.method.posterior_power) * self._is_log_peak
        weight, bias = head.weight + powers * head.sd, head.bias + float((powers * head.mu).sum())
        scale = LARGEST_LOGIT / max(self._largest_logit, LARGEST_LOGIT)
        return replace(head, weight=weight * scale, bias=float(np.float32(bias * scale)))
