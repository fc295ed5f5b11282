"""How a verifier's head is trained, for `create` and for `fit --verifier`."""

from collections.abc import Callable

import numpy as np

from wakeheads.heads.verifier.steps_head import StepsHead


def train_verifier(
    keywords: np.ndarray, negatives_for: Callable[[StepsHead], np.ndarray], shifts: int, rounds: int, decay: float
) -> StepsHead:
    """On (n, steps + shifts - 1, width) stretches of Whisper's states.

    Each round, `negatives_for` gives stretches without the keyword, which it may choose by the head so far.
    """
    head = StepsHead.template(keywords, shifts)
    for _ in range(rounds):
        head = head.refitted(keywords, negatives_for(head), decay)
    return head
