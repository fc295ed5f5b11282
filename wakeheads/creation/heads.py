"""What is learnt for one keyword."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wakeheads.heads.verifier.steps_head import StepsHead
from wakeheads.heads.verifier.vetoes import vetoed
from wakeheads.metrics import Tail
from wakeheads.stream.contents import Peaks

PEAK_BEFORE, PEAK_AFTER = 10, 2  # Frames that a candidate must top.
REST_FRAMES = 25  # After an alarm.


@dataclass(frozen=True)
class Heads:
    """A candidate is a peak of the proposer from `gate` up. With a verifier, its logit is a sum of both heads'."""

    proposer: StepsHead
    gate: float
    verifier: StepsHead | None
    proposer_weight: float
    vetoes: Sequence[StepsHead] = ()

    def logits(self, proposed: np.ndarray, stretches: np.ndarray) -> np.ndarray:
        """Of candidates, from the proposer's logits and Whisper's last states for each."""
        verified = vetoed(self.verifier, self.vetoes, stretches) if self.verifier else 0
        return self.proposer_weight * proposed + verified

    @classmethod
    def mean_of(cls, by_fold: Sequence["Heads"]) -> "Heads":
        """Before they have vetoes."""
        verifiers = [heads.verifier for heads in by_fold if heads.verifier]
        proposer = StepsHead.mean_of([heads.proposer for heads in by_fold])
        return replace(by_fold[0], proposer=proposer, verifier=StepsHead.mean_of(verifiers) if verifiers else None)

    @property
    def peaks(self) -> Peaks:
        return Peaks(self.gate, before=PEAK_BEFORE, after=PEAK_AFTER)


@dataclass(frozen=True)
class Learnt:
    """`without_fold` has the heads that heard neither takes nor background of each fold.

    `keyword_means` has the keyword's mean window for each kind of head, whose logit `adapt` leaves as it is.
    """

    heads: Heads
    without_fold: Sequence[Heads]
    tail: Tail
    keyword_means: Sequence[np.ndarray]
