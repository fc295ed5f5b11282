"""The paper. Read candidates, windows, features, losses, head and trainer, in that order."""

from wakeheads.heads.additions import (
    HeadChoice,
    add_classifier,
    add_loss,
    add_statistic,
    add_variant,
    check_choice,
    extended,
)
from wakeheads.heads.candidates import DEFAULT_GATE, PoolRule, find_candidates
from wakeheads.heads.estimators import CLASSIFIERS
from wakeheads.heads.features import DEFAULT_CONTEXT, PAPER_VARIANTS, STATISTICS, VARIANTS, Features
from wakeheads.heads.head import Head, Linear
from wakeheads.heads.losses import LOSSES, PAPER_LOSSES
from wakeheads.heads.windows import window_features

__all__ = [
    "CLASSIFIERS",
    "DEFAULT_CONTEXT",
    "DEFAULT_GATE",
    "LOSSES",
    "PAPER_LOSSES",
    "PAPER_VARIANTS",
    "STATISTICS",
    "VARIANTS",
    "Features",
    "Head",
    "HeadChoice",
    "Linear",
    "PoolRule",
    "add_classifier",
    "add_loss",
    "add_statistic",
    "add_variant",
    "check_choice",
    "extended",
    "find_candidates",
    "window_features",
]
