"""One epoch of Adam for all the heads that share a shuffle, reading each row once.

A variant is always trained with both losses, since the pair shares every load and costs little more.
"""

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.functions import logistic
from wakeheads.compiled.vector import (
    LANES,
    aligned_floats,
    element,
    load,
    multiply_add,
    prefetch,
    splat,
    square_root,
    store,
    total,
)

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
LOSSES = ("hinge", "ce")
WEIGHTS, FIRST_MOMENT, SECOND_MOMENT, GRADIENT = range(4)
GROUP = 6  # Rows in hand at once. Three rows by two losses fill AVX2's registers with sums.
NEGLIGIBLE = 1e-20  # Decay takes unused weights towards denormals, which some processors crawl through.
PACE_BITS = 16


@inline
def _logits(
    x: np.ndarray,
    spans: np.ndarray,
    states: np.ndarray,
    out: np.ndarray,
    rows: np.ndarray,
    coming: np.ndarray,
    pace: int,
) -> int:
    """`out` is (losses, variants * GROUP), for the standardised rows in `x`.

    `coming` lists the places in `rows` that a later group reads. They are asked for evenly through this
    group's work, `pace` to a step; all at once, the requests would stall it.
    """
    width, size, clock = rows.shape[1], states.shape[3], 0
    for variant in range(len(spans)):
        hinge = (8 * variant + WEIGHTS) * size
        for first in range(0, GROUP, 3):
            h0 = h1 = h2 = c0 = c1 = c2 = splat(0)
            for vector in range(spans[variant, 0] // LANES, spans[variant, 1] // LANES):
                at, row = vector * LANES, first * width + vector * LANES
                h, c = load(states, hinge + at), load(states, hinge + 4 * size + at)
                x0, x1, x2 = load(x, row), load(x, row + width), load(x, row + 2 * width)
                h0, h1, h2 = multiply_add(x0, h, h0), multiply_add(x1, h, h1), multiply_add(x2, h, h2)
                c0, c1, c2 = multiply_add(x0, c, c0), multiply_add(x1, c, c1), multiply_add(x2, c, c2)
                prefetch(rows, coming[np.uint64(clock >> PACE_BITS)])
                clock += pace
            sums = (total(h0), total(h1), total(h2), total(c0), total(c1), total(c2))
            for i in range(6):
                bias = element(states, hinge + i // 3 * 4 * size + width)
                out[i // 3, np.uint64(variant * GROUP + first + i % 3)] = sums[i] + bias
    return clock


@inline
def _to_slopes(logits: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> None:
    """In place. At a margin of exactly 1 the hinge still slopes, as torch's clamp does."""
    size = logits.shape[1]
    for i in range(size):
        logits[0, i] = -signs[i] * costs[i] * np.float32(signs[i] * logits[0, i] <= 1)
    for vector in range(size // LANES):
        at = vector * LANES
        against = splat(0) - load(signs, at)
        store(logits, size + at, against * load(costs, at) * logistic(against * load(logits, size + at)))


@inline
def _add_gradients(
    x: np.ndarray,
    spans: np.ndarray,
    states: np.ndarray,
    slopes: np.ndarray,
    rows: np.ndarray,
    coming: np.ndarray,
    pace: int,
    clock: int,
) -> None:
    width, size = rows.shape[1], states.shape[3]
    for variant in range(len(spans)):
        hinge = (8 * variant + GRADIENT) * size
        for first in range(0, GROUP, 3):
            own = variant * GROUP + first
            h0, h1, h2 = element(slopes, own), element(slopes, own + 1), element(slopes, own + 2)
            own += slopes.shape[1]
            c0, c1, c2 = element(slopes, own), element(slopes, own + 1), element(slopes, own + 2)
            for vector in range(spans[variant, 0] // LANES, spans[variant, 1] // LANES):
                at, row = hinge + vector * LANES, first * width + vector * LANES
                x0, x1, x2 = load(x, row), load(x, row + width), load(x, row + 2 * width)
                h = multiply_add(x0, splat(h0), load(states, at))
                c = multiply_add(x0, splat(c0), load(states, at + 4 * size))
                store(states, at, multiply_add(x2, splat(h2), multiply_add(x1, splat(h1), h)))
                store(states, at + 4 * size, multiply_add(x2, splat(c2), multiply_add(x1, splat(c1), c)))
                prefetch(rows, coming[np.uint64(clock >> PACE_BITS)])
                clock += pace
            states[variant, 0, GRADIENT, np.uint64(width)] += h0 + h1 + h2
            states[variant, 1, GRADIENT, np.uint64(width)] += c0 + c1 + c2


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
    spans: np.ndarray,
    states: np.ndarray,
    step: int,
    batch_size: int,
    lr: float,
    decay: float,
) -> int:
    """Train on `rows[order]`, whose labels are `is_positive`, and return the new step count.

    `scaling` is mu and 1 / sd, and `spans` each variant's first and end column. `states` is (variants,
    losses, 4, row width + LANES), with the bias in the column after the weights.
    """
    width = rows.shape[1]
    low, high, steps = width, 0, 0
    for span in spans:
        low = min(low, span[0])
        high = max(high, span[1])
        steps = steps + (span[1] - span[0]) // LANES * 2 * GROUP // 3
    vectors, spread = (high - low) // LANES, -(-GROUP * len(spans) // LANES) * LANES
    x, small = aligned_floats(GROUP * width), aligned_floats(4 * spread).reshape(4, spread)
    for at in range(0, small.size, LANES):
        store(small, at, splat(0))
    slopes, signs, costs = small[:2], small[2], small[3]
    coming = np.zeros(GROUP * vectors, np.int64)
    pace = (len(coming) << PACE_BITS) // steps
    for start in range(0, len(order), batch_size):
        end, weight_sum = min(start + batch_size, len(order)), 0.0
        for first in range(start, end, GROUP):
            for i in range(GROUP):
                place = min(first + i, end - 1)
                row, later = order[place] * width, order[min(first + i + GROUP, len(order) - 1)] * width
                for vector in range(vectors):
                    at = low + vector * LANES
                    store(x, i * width + at, (load(rows, row + at) - load(scaling, at)) * load(scaling, width + at))
                    coming[np.uint64(vector * GROUP + i)] = later + at
                weight = class_weights[np.uint64(is_positive[place])] * np.float32(first + i < end)
                weight_sum += weight
                for variant in range(len(spans)):
                    own = np.uint64(variant * GROUP + i)
                    signs[own], costs[own] = 2 * is_positive[place] - 1, weight
            clock = _logits(x, spans, states, slopes, rows, coming, pace)
            _to_slopes(slopes, signs, costs)
            _add_gradients(x, spans, states, slopes, rows, coming, pace, clock)
        step += 1
        for variant in range(len(spans)):
            for loss in range(2):
                _adam_step(states[variant, loss], 1 / weight_sum, step, lr, decay)
    return step
