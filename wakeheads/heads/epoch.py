"""One epoch of Adam for all the heads that share a shuffle, reading each row once."""

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.vector import (
    LANES,
    aligned_floats,
    load,
    multiply_add,
    prefetch,
    splat,
    square_root,
    store,
    total,
)

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
GROUP = 4  # Rows that share each load of a weight.
WEIGHTS, FIRST_MOMENT, SECOND_MOMENT, GRADIENT = range(4)
NEGLIGIBLE = 1e-20  # Decay takes unused weights towards denormals, which some processors crawl through.


@inline
def _slope(logit: float, target: float, hinge: bool) -> float:
    """d loss / d logit. At a margin of exactly 1 the hinge still slopes, as torch's clamp does."""
    margin = np.float32(target * logit)
    if hinge:
        return np.float32(-target if margin <= 1 else 0)  # type: ignore[return-value]
    return np.float32(-target) / (np.float32(1) + np.exp(min(margin, np.float32(40))))


@inline
def _add_gradient(
    x: np.ndarray, width: int, low: int, high: int, targets: np.ndarray, hinge: bool, state: np.ndarray
) -> None:
    """`x` is GROUP standardised rows; `targets` their signs and weights; `state` one head's (4, size)."""
    s0 = s1 = s2 = s3 = splat(0)
    for vector in range(low // LANES, high // LANES):
        at = vector * LANES
        w = load(state, at)
        s0, s1 = multiply_add(load(x, at), w, s0), multiply_add(load(x, width + at), w, s1)
        s2, s3 = multiply_add(load(x, 2 * width + at), w, s2), multiply_add(load(x, 3 * width + at), w, s3)
    bias = state[WEIGHTS, width]
    g0 = _slope(total(s0) + bias, targets[0], hinge) * targets[GROUP]
    g1 = _slope(total(s1) + bias, targets[1], hinge) * targets[GROUP + 1]
    g2 = _slope(total(s2) + bias, targets[2], hinge) * targets[GROUP + 2]
    g3 = _slope(total(s3) + bias, targets[3], hinge) * targets[GROUP + 3]
    if g0 == 0 and g1 == 0 and g2 == 0 and g3 == 0:
        return
    gradient = GRADIENT * state.shape[1]
    for vector in range(low // LANES, high // LANES):
        at = vector * LANES
        sums = multiply_add(load(x, at), splat(g0), load(state, gradient + at))
        sums = multiply_add(load(x, width + at), splat(g1), sums)
        sums = multiply_add(load(x, 2 * width + at), splat(g2), sums)
        store(state, gradient + at, multiply_add(load(x, 3 * width + at), splat(g3), sums))
    state[GRADIENT, width] += (g0 + g1) + (g2 + g3)


@inline
def _adam_step(state: np.ndarray, scale: float, step: int, lr: float, decay: float) -> None:
    size = state.shape[1]
    rate, root = splat(lr / (1 - BETA1**step)), splat(np.sqrt(1 - BETA2**step))
    for at in range(0, size, LANES):
        w, m = load(state, at), load(state, FIRST_MOMENT * size + at)
        g = multiply_add(w, splat(decay), load(state, GRADIENT * size + at) * splat(scale))
        m = multiply_add(g - m, splat(1 - BETA1), m)
        v = multiply_add(g * g, splat(1 - BETA2), load(state, SECOND_MOMENT * size + at) * splat(BETA2))
        store(state, at, w - rate * m / (square_root(v) / root + splat(EPSILON)))
        store(state, FIRST_MOMENT * size + at, m)
        store(state, SECOND_MOMENT * size + at, v)
        store(state, GRADIENT * size + at, splat(0))
    for i in range(size):
        state[WEIGHTS, i] *= abs(state[WEIGHTS, i]) >= NEGLIGIBLE


@kernel
def run_epoch(
    rows: np.ndarray,
    order: np.ndarray,
    is_positive: np.ndarray,
    class_weights: np.ndarray,
    scaling: np.ndarray,
    plans: np.ndarray,
    states: np.ndarray,
    step: int,
    batch_size: int,
    lr: float,
    decay: float,
) -> int:
    """Train on `rows[order]` and return the new step count.

    `scaling` is mu and 1 / sd. Each head has a plan (first column, end column, is hinge) and a state
    (4, row width + LANES), with the bias in the column after the weights.
    """
    width = rows.shape[1]
    low, high = width, 0
    for plan in plans:
        low, high = min(low, plan[0]), max(high, plan[1])
    x, targets = aligned_floats(GROUP * width), np.empty(2 * GROUP, np.float32)
    for start in range(0, len(order), batch_size):
        end, weight_sum = min(start + batch_size, len(order)), 0.0
        for first in range(start, end, GROUP):
            for i in range(GROUP):
                row, coming = (order[min(first + i, end - 1)], order[min(first + i + 2 * GROUP, len(order) - 1)])
                for vector in range(low // LANES, high // LANES):
                    at = vector * LANES
                    prefetch(rows, coming * width + at)
                    centred = load(rows, row * width + at) - load(scaling, at)
                    store(x, i * width + at, centred * load(scaling, width + at))
                targets[i] = 1 if is_positive[row] else -1
                targets[GROUP + i] = class_weights[int(is_positive[row])] if first + i < end else 0
                weight_sum += targets[GROUP + i]
            for head in range(len(plans)):
                _add_gradient(x, width, plans[head, 0], plans[head, 1], targets, plans[head, 2], states[head])
        step += 1
        for head in range(len(plans)):
            _adam_step(states[head], 1 / weight_sum, step, lr, decay)
    return step
