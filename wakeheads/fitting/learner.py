"""One keyword's head, improved round by round.

A clip counts as its best-scoring peak, as it does in the evaluation. Each round the current head picks
those peaks, and the hardest negatives, from a new copy of the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wakeheads.compiled.vector import pad_columns, padded
from wakeheads.fitting.logistic import solve
from wakeheads.heads.candidates import find_peaks
from wakeheads.heads.features import peak_column, variant_columns, window_rows
from wakeheads.heads.head import Head, HeadStack
from wakeheads.heads.trainer import mean_and_std
from wakeheads.inference.frames import CLIP, Frames

CONTEXT = 15
MAX_PARAMETERS = 2000
SD_OFFSET = 1e-3
LARGEST_LOGIT = 10.0  # Past about 13, scores would tie at 1.000000.


@dataclass(frozen=True)
class Method:
    """The same for every keyword and backbone. The last three exist to measure what they are worth."""

    gate: float = 1e-4
    decay: float = 1e-3
    negative_cost: float = 2.0
    loss_cap: float = 3.0
    posterior_power: float = 1.0
    peaks_per_clip: int = 3
    negatives_per_copy: int = 1500
    mine: bool = True
    bags: bool = True
    compress: bool = True


class Bags(NamedTuple):
    """Some peaks of some clips, with the score of the head that picked them."""

    rows: np.ndarray
    clips: np.ndarray
    scores: np.ndarray


def top_of_each(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-scores, groups))
    return order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < count]


class Learner:
    def __init__(self, column: int, hidden_dim: int, is_positive: np.ndarray, method: Method) -> None:
        self.column, self.is_positive, self.method = column, is_positive, method
        variant = ("fit" if 6 * hidden_dim + 3 < MAX_PARAMETERS else "fit-small") if method.compress else "v3"
        self.columns = variant_columns(variant, hidden_dim)
        zeros = np.zeros(len(self.columns), np.float32)
        peak_only = (self.columns == peak_column(hidden_dim)).astype(np.float32)
        self.head = Head(variant, CONTEXT, hidden_dim, peak_only, 0.0, zeros, zeros + 1, gate=method.gate)
        self._by_posterior = self._stack = HeadStack([self.head])
        self._parameters = np.zeros(padded(len(zeros)) + 1)
        self._bags: list[Bags] = []
        self._positives, self._largest_logit = 0, 0.0

    def pick(self, frames: Frames) -> Bags:
        """Each clip's best peaks by the head, and its highest one. Safe to call from several threads."""
        rows, owners = find_peaks(frames.posteriors, frames.segments, self.column, self.method.gate)
        stack = self._stack if self.method.mine else self._by_posterior
        scores = stack.candidate_logits(frames, self.column, rows, owners)[0]
        highest = top_of_each(owners, frames.posteriors[rows, self.column], 1)
        kept = (
            np.union1d(top_of_each(owners, scores, self.method.peaks_per_clip), highest)
            if self.method.bags
            else highest
        )
        features = window_rows(frames, self.column, rows[kept], owners[kept], CONTEXT, stack.compressed)
        return Bags(features, frames.segments[owners[kept], CLIP], scores[kept])

    def add(self, picked: Sequence[Bags], clips: np.ndarray) -> None:
        """Keep one copy's positives and its hardest negatives."""
        bags = Bags(*map(np.concatenate, zip(*picked, strict=True)))
        best = top_of_each(bags.clips, bags.scores, 1)
        negatives = best[~self.is_positive[bags.clips[best]]]
        hardest = negatives[np.argsort(-bags.scores[negatives], kind="stable")[: self.method.negatives_per_copy]]
        kept = self.is_positive[bags.clips] | np.isin(bags.clips, bags.clips[hardest])
        numbers = bags.clips[kept] + len(self._bags) * len(self.is_positive)  # Distinct from other copies'.
        self._bags.append(Bags(bags.rows[kept], numbers, bags.scores[kept]))
        self._positives += int(self.is_positive[clips].sum())

    def refit(self) -> bool:
        """False if one class has no peak at all."""
        rows, bags, _ = map(np.concatenate, zip(*self._bags, strict=True))
        rows.flags.writeable = False  # As a mapped pool is, so that no kernel is compiled twice.
        best = top_of_each(bags, self._stack.logits(rows)[0], 1)
        is_positive = self.is_positive[bags[best] % len(self.is_positive)]
        if is_positive.all() or not is_positive.any():
            return False
        mu, sd = (statistic[self.columns].astype(np.float32) for statistic in mean_and_std(rows, np.arange(len(rows))))
        sd += SD_OFFSET
        x, method = pad_columns((rows[best][:, self.columns] - mu) / sd), self.method
        if self.head.compressed:
            x[:, len(mu) - 1] = 0  # The log posterior's weight is not learnt; see `finished`.
        costs = np.where(is_positive, 1, method.negative_cost) / self._positives
        self._parameters = solve(x, is_positive, costs, method.decay, method.loss_cap, self._parameters)
        weight, bias = self._parameters[: len(mu)].astype(np.float32), float(np.float32(self._parameters[-1]))
        self.head = replace(self.head, weight=weight, bias=bias, mu=mu, sd=sd)
        self._stack = HeadStack([self.head])
        self._largest_logit = float(self._stack.logits(rows).max())
        return True

    def finished(self) -> Head:
        """The head's odds times the backbone's posterior, scaled to stay clear of ties.

        Augmented keywords often have tiny posteriors, so training learns to ignore the backbone. Then an
        odd negative can outscore real keywords; the product gives the backbone its veto back.
        """
        head, power = self.head, self.method.posterior_power * self.head.compressed
        weight, bias = head.weight.copy(), head.bias + power * float(head.mu[-1])
        weight[-1] += power * head.sd[-1]
        scale = LARGEST_LOGIT / max(self._largest_logit, LARGEST_LOGIT)
        return replace(head, weight=weight * scale, bias=float(np.float32(bias * scale)))
