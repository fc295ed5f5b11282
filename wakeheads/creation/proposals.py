"""What the verifier learns from, and the vetoes that are made of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wakeheads.creation.heads import Heads
from wakeheads.creation.method import Method
from wakeheads.heads.verifier.vetoes import Spread


class Proposals(NamedTuple):
    """Each of some copies' best candidate: the proposer's logit and Whisper's last states, with its fold and text."""

    logits: np.ndarray
    stretches: np.ndarray
    folds: np.ndarray
    texts: np.ndarray

    def outside(self, fold: int) -> "Proposals":
        return Proposals(*(values[self.folds != fold] for values in self))

    def joined(self, other: "Proposals") -> "Proposals":
        return Proposals(*map(np.concatenate, zip(self, other, strict=True)))


def with_vetoes(heads: Heads, keywords: Proposals, near: Proposals, threshold: float, method: Method) -> Heads:
    """One for each similar phrase that nearly wakes these heads in half its copies, and some for the other wakes."""
    assert heads.verifier
    logits = heads.logits(near.logits, near.stretches)
    wakes = (near.logits >= heads.gate) & (logits > threshold - method.vetoed_depth)
    phrases = [text for text in dict.fromkeys(near.texts) if text and wakes[near.texts == text].mean() >= 0.5]
    phrases = phrases[: method.phrase_vetoes]

    spread = Spread.of(heads.verifier.best_windows(keywords.stretches))
    windows = heads.verifier.best_windows(near.stretches)
    kinds = spread.kinds(windows[wakes & ~np.isin(near.texts, phrases)], method.kind_vetoes)
    vetoes = [
        *(spread.veto(windows[near.texts == text], method.phrase_leeway, method.shifts) for text in phrases),
        *(spread.veto(kind, method.kind_leeway, method.shifts) for kind in kinds),
    ]
    return replace(heads, vetoes=vetoes)
