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
WEIGHTS, FIRST_MOMENT, SECOND_MOMENT, GRADIENT, SCALED_WEIGHTS = range(STATE_ROWS := 5)
GROUP_BITS, GROUP = 3, 8  # Rows in hand at once. More would spill from the first cache.
NEGLIGIBLE = 1e-20  # Decay takes unused weights towards denormals, which some processors crawl through.
PACE_BITS = 16


@inline
def _ask_ahead(rows: np.ndarray, places: np.ndarray, clock: int) -> None:
    """One more line of a later group's rows. Asked for all at once, they would stall this group's work."""
    line = clock >> PACE_BITS
    prefetch(rows, places[np.uint64(GROUP + (line & GROUP - 1))] + (line >> GROUP_BITS) * LANES)


@inline
def _logits(
    rows: np.ndarray,
    places: np.ndarray,
    mu: np.ndarray,
    spans: np.ndarray,
    states: np.ndarray,
    out: np.ndarray,
    pace: int,
) -> int:
    """`out` is (losses, variants * GROUP). Returns the clock."""
    width, size, clock = rows.shape[1], states.shape[3], 0
    for variant in range(len(spans)):
        hinge = (2 * STATE_ROWS * variant + SCALED_WEIGHTS) * size
        ce = hinge + STATE_ROWS * size
        for first in range(0, GROUP, 2):
            r0, r1 = places[np.uint64(first)], places[np.uint64(first + 1)]
            h0 = h1 = c0 = c1 = splat(0)
            for vector in range(spans[variant, 0] // LANES, spans[variant, 1] // LANES):
                at = vector * LANES
                centre, h, c = load(mu, at), load(states, hinge + at), load(states, ce + at)
                x0, x1 = load(rows, r0 + at) - centre, load(rows, r1 + at) - centre
                h0, h1 = multiply_add(x0, h, h0), multiply_add(x1, h, h1)
                c0, c1 = multiply_add(x0, c, c0), multiply_add(x1, c, c1)
                _ask_ahead(rows, places, clock)
                clock += pace
            own, h_bias, c_bias = variant * GROUP + first, element(states, hinge + width), element(states, ce + width)
            out[0, np.uint64(own)], out[0, np.uint64(own + 1)] = total(h0) + h_bias, total(h1) + h_bias
            out[1, np.uint64(own)], out[1, np.uint64(own + 1)] = total(c0) + c_bias, total(c1) + c_bias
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
    rows: np.ndarray,
    places: np.ndarray,
    mu: np.ndarray,
    spans: np.ndarray,
    states: np.ndarray,
    slopes: np.ndarray,
    pace: int,
    clock: int,
) -> None:
    width, size = rows.shape[1], states.shape[3]
    for loss in range(2):
        for variant in range(len(spans)):
            gradient = ((2 * variant + loss) * STATE_ROWS + GRADIENT) * size
            own = loss * slopes.shape[1] + variant * GROUP
            for first in range(0, GROUP, 4):
                s0, s1 = element(slopes, own + first), element(slopes, own + first + 1)
                s2, s3 = element(slopes, own + first + 2), element(slopes, own + first + 3)
                if abs(s0) + abs(s1) + abs(s2) + abs(s3) == 0:  # Most rows lie beyond the hinge.
                    continue
                r0, r1 = places[np.uint64(first)], places[np.uint64(first + 1)]
                r2, r3 = places[np.uint64(first + 2)], places[np.uint64(first + 3)]
                for vector in range(spans[variant, 0] // LANES, spans[variant, 1] // LANES):
                    at = vector * LANES
                    centre, sums = load(mu, at), load(states, gradient + at)
                    sums = multiply_add(load(rows, r0 + at) - centre, splat(s0), sums)
                    sums = multiply_add(load(rows, r1 + at) - centre, splat(s1), sums)
                    sums = multiply_add(load(rows, r2 + at) - centre, splat(s2), sums)
                    store(states, gradient + at, multiply_add(load(rows, r3 + at) - centre, splat(s3), sums))
                    _ask_ahead(rows, places, clock)
                    clock += pace * loss  # Only the logistic loss's passes are sure to happen.
                states[variant, loss, GRADIENT, np.uint64(width)] += s0 + s1 + s2 + s3


@inline
def _adam_step(state: np.ndarray, scales: np.ndarray, mean: float, step: int, lr: float, decay: float) -> None:
    size = state.shape[1]
    rate, root = splat(lr / (1 - BETA1**step)), splat(np.sqrt(1 - BETA2**step))
    for at in range(0, size, LANES):
        w, m = load(state, at), load(state, FIRST_MOMENT * size + at)
        g = multiply_add(w, splat(decay), load(state, GRADIENT * size + at) * load(scales, at) * splat(mean))
        m = multiply_add(g - m, splat(1 - BETA1), m)
        v = multiply_add(g * g, splat(1 - BETA2), load(state, SECOND_MOMENT * size + at) * splat(BETA2))
        store(state, at, w - rate * m / (square_root(v) / root + splat(EPSILON)))
        store(state, FIRST_MOMENT * size + at, m)
        store(state, SECOND_MOMENT * size + at, v)
        store(state, GRADIENT * size + at, splat(0))


@inline
def _scale_weights(state: np.ndarray, scales: np.ndarray) -> None:
    for i in range(state.shape[1]):
        state[WEIGHTS, i] *= abs(state[WEIGHTS, i]) >= NEGLIGIBLE
        state[SCALED_WEIGHTS, i] = state[WEIGHTS, i] * scales[i]


@kernel
def run_epoch(
    rows: np.ndarray,
    order: np.ndarray,
    class_weights: np.ndarray,
    scaling: np.ndarray,
    spans: np.ndarray,
    states: np.ndarray,
    step: int,
    batch_size: int,
    lr: float,
    decay: float,
) -> int:
    """Train on the rows in `order`, and return the new step count.

    An entry of `order` is twice a row's number, plus 1 for a keyword. `spans` has each variant's first and
    end column. `states` is (variants, losses, STATE_ROWS, row width + LANES), with the bias in the column
    after the weights. `scaling` is mu and 1 / sd, as wide as that. Rows are read where they lie, so 1 / sd
    goes into the weights; mu cannot, since with an sd of 1e-8 it would cancel catastrophically.
    """
    width, mu, scales = rows.shape[1], scaling[0], scaling[1]
    low, high, steps = width, 0, 0
    for span in spans:
        low = min(low, span[0])
        high = max(high, span[1])
        steps = steps + (span[1] - span[0]) // LANES * (GROUP // 2 + GROUP // 4)
    spread = -(-GROUP * len(spans) // LANES) * LANES
    small = aligned_floats(4 * spread).reshape(4, spread)
    for at in range(0, small.size, LANES):
        store(small, at, splat(0))
    slopes, signs, costs = small[:2], small[2], small[3]
    places = np.zeros(2 * GROUP, np.int64)  # Where this group's rows start, and a later one's spans.
    pace = (GROUP * (high - low) // LANES << PACE_BITS) // steps
    for start in range(0, len(order), batch_size):
        end, weight_sum = min(start + batch_size, len(order)), 0.0
        for variant in range(len(spans)):
            for loss in range(2):
                _scale_weights(states[variant, loss], scales)
        for first in range(start, end, GROUP):
            for i in range(GROUP):
                entry, later = order[min(first + i, end - 1)], order[min(first + i + 2 * GROUP, len(order) - 1)]
                places[i], places[GROUP + i] = (entry >> 1) * width, (later >> 1) * width + low
                weight = class_weights[np.uint64(entry & 1)] * np.float32(first + i < end)
                weight_sum += weight
                for variant in range(len(spans)):
                    own = np.uint64(variant * GROUP + i)
                    signs[own], costs[own] = 2 * (entry & 1) - 1, weight
            clock = _logits(rows, places, mu, spans, states, slopes, pace)
            _to_slopes(slopes, signs, costs)
            _add_gradients(rows, places, mu, spans, states, slopes, pace, clock)
        step += 1
        for variant in range(len(spans)):
            for loss in range(2):
                _adam_step(states[variant, loss], scales, 1 / weight_sum, step, lr, decay)
    return step
