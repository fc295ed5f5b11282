"""A head: the features that it reads at each candidate, and a classifier that turns them into a logit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.origin import Origin
from wakeheads.heads.candidates import DEFAULT_GATE
from wakeheads.heads.estimators import Estimator
from wakeheads.heads.features import Features
from wakeheads.metrics import Tail, Threshold, to_scores


@dataclass(frozen=True, eq=False)
class Linear:
    """The paper's classifier: f = w · (x - mu) / sd + b."""

    weight: np.ndarray
    bias: float
    mu: np.ndarray
    sd: np.ndarray

    def logits(self, x: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose last bit would depend on how many rows there are.
        return ((x - self.mu) * (self.weight / self.sd)).sum(axis=1) + np.float32(self.bias)


@dataclass(frozen=True, eq=False, repr=False)
class Head:
    """Call it on (n, D) features for n scores in 0 to 1.

    In use it looks at the peaks at or over `gate`, fires at a logit of `threshold` or more, and then rests for
    `window_shift` frames. `tail` gives the threshold for any other rate of false alarms. `origin` is the backbone
    and keyword that it belongs to, and `record` says how it was trained. A head that was trained on bare arrays
    has no `features`, and a `hidden_dim` of 0.
    """

    classifier: Linear | Estimator
    features: Features | None = None
    hidden_dim: int = 0
    gate: float = DEFAULT_GATE
    threshold: float | None = None
    tail: Tail | None = None
    window_shift: int | None = None
    origin: Origin | None = None
    record: dict[str, Any] = field(default_factory=dict)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return to_scores(self.logits(x))

    def logits(self, x: np.ndarray) -> np.ndarray:
        x, size = np.ascontiguousarray(x, np.float32), len(self.classifier.mu)
        if x.shape[1:] != (size,):
            raise ValueError(f"x must have the shape (n, {size}) that the head was trained on, not {x.shape}")
        with np.errstate(all="ignore"):
            logits = self.classifier.logits(x)
        if not np.isfinite(logits).all():
            raise InputError("a head's logit is NaN or infinite; check its features, or train it again")
        return logits

    def at(self, threshold: Threshold, window_shift: int) -> "Head":
        """The same head with another threshold."""
        return replace(self, threshold=threshold.logit, tail=threshold.tail, window_shift=window_shift)

    def known_features(self) -> Features:
        if self.features is None:
            raise InputError("the head does not know its features; give train_head the `variant` and `context` of x")
        return self.features

    @property
    def variant(self) -> str:
        return self.known_features().variant

    @property
    def context(self) -> int:
        return self.known_features().context

    def linear(self) -> Linear:
        """What a detector file holds of it."""
        if not isinstance(self.classifier, Linear):
            cause = f"the classifier {self.record.get('loss_type')} is Python code, so it cannot be exported"
            raise InputError(f"{cause}; export a head trained with a loss, or run this one with `wakeheads score`")
        return self.classifier

    def __repr__(self) -> str:
        kind = f"{self.features.variant}, context {self.features.context}, " if self.features else ""
        return f"<Head {kind}{self.record.get('loss_type')}, {len(self.classifier.mu)} features>"
