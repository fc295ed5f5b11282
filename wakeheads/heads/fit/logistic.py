"""Regularised logistic regression in which a hopeless positive costs only so much."""

import numpy as np
from scipy import optimize

from wakeheads.compiled import kernel
from wakeheads.compiled.vector import LANES, load, multiply_add, splat, store, total

ITERATIONS = 60
NEGLIGIBLE = 1e-12  # Most rows are this far on their own side.


def solve(
    rows: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    is_positive: np.ndarray,
    costs: np.ndarray,
    decay: float,
    cap: float,
    start: np.ndarray,
) -> np.ndarray:
    """Weights and then the bias, for the features `(rows - centre) * scale`, which are whole vectors.

    They lower sum(costs * log(1 + exp(-m))) + decay / 2 * |weights|², over the margins m. A positive's loss is less
    log(1 + exp(-m - cap)), so it levels off at `cap`: augmentation ruins some, and they must not pull the boundary.
    """

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = parameters[:-1], parameters[-1]
        scaled = (weights * scale).astype(np.float32)
        loss, gradient, slope = _one_pass(rows, centre, scaled, bias, is_positive, costs, cap)
        return loss + decay / 2 * (weights**2).sum(), np.append(gradient * scale + decay * weights, slope)

    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x


@kernel
def _one_pass(
    rows: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    bias: float,
    is_positive: np.ndarray,
    costs: np.ndarray,
    cap: float,
) -> tuple[float, np.ndarray, float]:
    """The loss, and its slopes by the weights and the bias. BLAS would round differently with the cores."""
    width = rows.shape[1]
    loss, gradient, bias_slope = 0.0, np.zeros(width, np.float32), 0.0
    for row in range(len(rows)):
        sums = splat(0)
        for at in range(0, width, LANES):
            sums = multiply_add(load(rows, row * width + at) - load(centre, at), load(weights, at), sums)
        sign, own_cap = (1.0, cap) if is_positive[row] else (-1.0, np.inf)
        margin = sign * (total(sums) + bias)
        loss += costs[row] * (np.logaddexp(0, -margin) - np.logaddexp(0, -margin - own_cap))
        slope = costs[row] * sign * (1 / (1 + np.exp(margin + own_cap)) - 1 / (1 + np.exp(margin)))
        bias_slope += slope
        for at in range(0, width if abs(slope) > NEGLIGIBLE else 0, LANES):
            centred = load(rows, row * width + at) - load(centre, at)
            store(gradient, at, multiply_add(centred, splat(slope), load(gradient, at)))
    return loss, gradient, bias_slope
