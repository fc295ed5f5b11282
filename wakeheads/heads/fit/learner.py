"""One keyword's head, improved round by round.

A clip counts as its best-scoring peak, as it does in the evaluation. Each round the current head picks
those peaks, and the hardest negatives, from newly augmented clips.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wakeheads.compiled.vector import pad_columns, padded
from wakeheads.constants import MAX_CONTEXT
from wakeheads.frontend.timing import to_frames
from wakeheads.heads.batches import candidates_in, windows_in_parts
from wakeheads.heads.features import DEFAULT_CONTEXT
from wakeheads.heads.fit.augmented import Heard
from wakeheads.heads.fit.features import FittedFeatures
from wakeheads.heads.fit.logistic import solve
from wakeheads.heads.head import Head, Linear
from wakeheads.heads.probes import size_of
from wakeheads.heads.trainer import mean_and_std

HISTORY = (150, 105, 76, 53, 35, 17, 8, 0, -8)  # Steps of 10 ms before the peak; finer where timing varies least.
MAX_PARAMETERS = 2000
SD_OFFSET = 1e-3
LARGEST_LOGIT = 10.0  # Past about 13, a score file's scores would tie at 1.000000.


@dataclass(frozen=True)
class Method:
    """The same for every keyword and backbone. The last two exist to measure what they are worth."""

    gate: float = 1e-4
    decay: float = 5e-3
    negative_cost: float = 4.0
    clean_cost: float = 3.0
    loss_cap: float = 6.0
    posterior_power: float = 0.5
    peaks_to_score: int = 6  # A clip's highest. Lower ones are many, and seldom win.
    peaks_per_clip: int = 3
    negatives_per_round: int = 1000
    look_back: bool = True
    mine: bool = True


class Peaks(NamedTuple):
    """Some peaks of some clips: their features, and their logits by the head that picked them."""

    x: np.ndarray
    clips: np.ndarray
    is_keyword: np.ndarray
    logits: np.ndarray

    def only(self, chosen: np.ndarray) -> "Peaks":
        return Peaks(*(values[chosen] for values in self))

    @classmethod
    def joined(cls, parts: Sequence["Peaks"]) -> "Peaks":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def top_of_each(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-scores, groups))
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[rank < count]


def choose_features(hidden_dim: int, frame_seconds: float, look_back: bool = True) -> FittedFeatures:
    """A wider backbone gets fewer stretches of history, and then fewer statistics."""
    context = min(to_frames(DEFAULT_CONTEXT, frame_seconds), MAX_CONTEXT)
    edges = {-int(np.sign(steps)) * min(to_frames(abs(steps), frame_seconds), MAX_CONTEXT) for steps in HISTORY}
    history = sorted({*edges, context + 1})
    blocks = (MAX_PARAMETERS - 4) // hidden_dim
    variant, stretches = ("fit", blocks - 6) if blocks > 6 else ("fit-small", blocks - 2)
    kept = min(stretches + 1, len(history)) if stretches > 0 and look_back else 0
    places = np.linspace(0, len(history) - 1, kept)
    return FittedFeatures.over(variant, context, [history[round(place)] for place in places])


class Learner:
    def __init__(self, column: int, hidden_dim: int, frame_seconds: float, method: Method) -> None:
        self.column, self.hidden_dim, self.method = column, hidden_dim, method
        self.features = choose_features(hidden_dim, frame_seconds, method.look_back)
        self._size, self._logit_column = size_of(self.features, hidden_dim), self.features.logit_column(hidden_dim)
        zeros = np.zeros(self._size, np.float32)
        self.linear = Linear(zeros.copy(), 0.0, zeros, zeros + 1)
        self.linear.weight[self._logit_column] = 1  # Until it is trained, it ranks peaks as the backbone does.
        self._parameters = np.zeros(padded(self._size) + 1)
        self._rounds: list[tuple[Peaks, float]] = []
        self._keyword_clips, self._largest_logit = 0, 0.0

    def pick(self, heard: Heard) -> Peaks:
        """Each clip's best peaks by the head, and its highest one. Safe to call from several threads."""
        frames, features = heard.frames, self.features
        found = candidates_in(frames, self.column, self.method.gate)
        found = found.only(np.sort(top_of_each(found.clips, found.peaks, self.method.peaks_to_score)))
        windows = windows_in_parts(frames, found, features.look_back, features.context, self.hidden_dim)
        x = np.concatenate([np.zeros((0, self._size), np.float32), *(features(h, p) for h, p in windows)])
        logits = self.linear.logits(x) if self.method.mine else x[:, self._logit_column]
        best = top_of_each(found.clips, logits, self.method.peaks_per_clip)
        highest = top_of_each(found.clips, found.peaks, 1)
        is_keyword = heard.labels[found.segments] == self.column
        return Peaks(x, found.clips, is_keyword, logits).only(np.union1d(best, highest))

    def add(self, picked: Sequence[Peaks], keyword_clips: int, is_clean: bool) -> None:
        """Keep one round's keywords and its hardest negatives. It had so many keyword clips, with a peak or not."""
        peaks = Peaks.joined(picked)
        best = top_of_each(peaks.clips, peaks.logits, 1)
        negatives = best[~peaks.is_keyword[best]]
        hardest = negatives[np.argsort(-peaks.logits[negatives], kind="stable")[: self.method.negatives_per_round]]
        kept = peaks.is_keyword | np.isin(peaks.clips, peaks.clips[hardest])
        self._rounds.append((peaks.only(kept), self.method.clean_cost if is_clean else 1))
        self._keyword_clips += keyword_clips

    def examples(self) -> tuple[Peaks, np.ndarray]:
        """The peak that each kept clip now counts as, and what an error on it costs."""
        best = [peaks.only(top_of_each(peaks.clips, self.linear.logits(peaks.x), 1)) for peaks, _ in self._rounds]
        examples = Peaks.joined(best)
        costs = np.repeat([cost for _, cost in self._rounds], [len(own.x) for own in best])
        return examples, costs * np.where(examples.is_keyword, 1, self.method.negative_cost)

    def refit(self) -> bool:
        """False if one class has no peak at all."""
        examples, costs = self.examples()
        if examples.is_keyword.all() or not examples.is_keyword.any():
            return False
        x = pad_columns(examples.x)
        mean, std = mean_and_std(x, np.arange(len(x)))
        mu, sd = mean.astype(np.float32), (std + SD_OFFSET).astype(np.float32)
        scale = 1 / sd
        scale[self._logit_column + 1] = 0  # The weight of the posterior's logarithm is not learnt; see `finished`.
        self._parameters = solve(
            x,
            centre=mu,
            scale=scale,
            is_positive=examples.is_keyword,
            costs=costs / self._keyword_clips,
            decay=self.method.decay,
            cap=self.method.loss_cap,
            start=self._parameters,
        )
        parameters, size = self._parameters.astype(np.float32), self._size
        self.linear = Linear(parameters[:size], float(parameters[-1]), mu[:size], sd[:size])
        self._largest_logit = float(self.linear.logits(examples.x).max())
        return True

    def finished(self) -> Head:
        """The head's odds times a power of the backbone's posterior, scaled to stay clear of ties.

        Augmented keywords often have tiny posteriors, so training learns to ignore the backbone. Then an
        odd negative can outscore real keywords; the product gives the backbone its veto back.
        """
        linear, power, log_p = self.linear, self.method.posterior_power, self._logit_column + 1
        weight = linear.weight.copy()
        weight[log_p] += power * linear.sd[log_p]
        bias = linear.bias + power * float(linear.mu[log_p])
        scale = LARGEST_LOGIT / max(self._largest_logit, LARGEST_LOGIT)
        scaled = replace(linear, weight=weight * scale, bias=float(np.float32(bias * scale)))
        return Head(scaled, self.features, self.hidden_dim, self.method.gate)
