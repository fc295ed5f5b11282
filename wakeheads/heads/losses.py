"""What a head is trained to lower. A window with the label y = ±1 and the logit f has the margin m = y·f."""

from collections.abc import Callable

import numpy as np

Loss = Callable[..., np.ndarray]  # Of the margins, or of the margins and the labels y.


def hinge(m: np.ndarray) -> np.ndarray:
    return np.maximum(0, 1 - m)


def logistic(m: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(-m))


LOSSES: dict[str, Loss] = {"hinge": hinge, "ce": logistic}

PAPER_LOSSES = tuple(LOSSES)
