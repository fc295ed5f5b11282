"""Regularised logistic regression in which a hopeless positive costs only so much."""

import numpy as np
from scipy import optimize, special

from wakeheads.compiled import kernel
from wakeheads.compiled.vector import LANES, load, multiply_add, splat, store, total

ITERATIONS = 60


def solve(
    x: np.ndarray, is_positive: np.ndarray, costs: np.ndarray, decay: float, cap: float, start: np.ndarray
) -> np.ndarray:
    """Weights and then the bias, for standardised rows of whole vectors.

    A positive's loss levels off at `cap`: augmentation ruins some, and they must not pull the boundary.
    """
    signs, caps = np.where(is_positive, 1.0, -1.0), np.where(is_positive, cap, np.inf)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters[:-1]
        margins = signs * (_times(x, weights.astype(np.float32)) + parameters[-1])
        losses = np.logaddexp(0, -margins) - np.logaddexp(0, -margins - caps)
        slopes = costs * signs * (special.expit(-margins - caps) - special.expit(-margins))
        gradient = _weighted_sum(x, slopes.astype(np.float32)) + decay * weights
        return (costs * losses).sum() + decay / 2 * (weights**2).sum(), np.append(gradient, slopes.sum())

    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x


# BLAS would round these two differently with the number of cores.
@kernel
def _times(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out, width = np.empty(len(x), np.float32), x.shape[1]
    for row in range(len(x)):
        sums = splat(0)
        for at in range(0, width, LANES):
            sums = multiply_add(load(x, row * width + at), load(weights, at), sums)
        out[row] = total(sums)
    return out


@kernel
def _weighted_sum(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out, width = np.zeros(x.shape[1], np.float32), x.shape[1]
    for row in range(len(x)):
        for at in range(0, width, LANES):
            store(out, at, multiply_add(load(x, row * width + at), splat(weights[row]), load(out, at)))
    return out
