"""The compiled inside of `trainer.py`: one epoch of Adam for all the heads that share a shuffle.

Reading rows in random order is most of the work, so each is read once for all heads. A head sums over its own
features in its own order, so the others change no bit of it.
"""

import numpy as np

from wakeheads.compiled import inline, kernel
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
WEIGHTS, FIRST_MOMENT, SECOND_MOMENT, GRADIENT = range(STATE_ROWS := 4)
GROUP = 4  # Rows in hand at once.
GROUPS_AHEAD = 3  # Rows are asked of memory this long before they are needed.
NEGLIGIBLE = 1e-20  # Decay takes unused weights towards denormals, which some processors crawl through.
PACE_BITS = 16


@inline
def _ask_ahead(rows: np.ndarray, later: np.ndarray, used: np.ndarray, clock: int, pace: int) -> int:
    """A little more of a later group's rows. Asked for all at once, they would stall this group's work."""
    line = np.uint64(clock >> PACE_BITS)
    prefetch(rows, later[line % np.uint64(GROUP)] + used[line // np.uint64(GROUP)])
    return clock + pace


@inline
def _slope(slopes: np.ndarray, middle: int, reach: np.float32, place: np.float32) -> np.float32:
    """Read a table, at `place` cells from its `middle`. At a kink it is the slope from below, as torch's hinge has."""
    cell = np.ceil(place) - np.float32(1)
    cell = cell if cell > -reach else -reach
    cell = cell if cell < reach - np.float32(1) else reach - np.float32(1)
    at = middle + 2 * int(cell)
    return element(slopes, at) + (place - cell) * element(slopes, at + 1)


@inline
def _adam_step(state: np.ndarray, weight_sum: float, step: int, lr: float, decay: float) -> None:
    size = state.shape[1]
    rate, root = splat(lr / (1 - BETA1**step)), splat(np.sqrt(1 - BETA2**step))
    for at in range(0, size, LANES):
        w, m = load(state, at), load(state, FIRST_MOMENT * size + at)
        g = multiply_add(w, splat(decay), load(state, GRADIENT * size + at) * splat(1 / weight_sum))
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
    labels: np.ndarray,
    class_weights: np.ndarray,
    mu: np.ndarray,
    scale: np.ndarray,
    used: np.ndarray,
    sources: np.ndarray,
    bounds: np.ndarray,
    slopes: np.ndarray,
    tables: np.ndarray,
    cells_per_unit: int,
    state: np.ndarray,
    step: int,
    batch_size: int,
    lr: float,
    decay: float,
) -> int:
    """Train on the rows in `order`, whose `labels` are 1 for a keyword and else 0. Returns the new step count.

    Features are handled in vectors of 16. `used` has the first column of each vector that some head reads.
    Head i owns the vectors `bounds[i]:bounds[i + 1]` of `state`, and `sources` says which of `used` each of those
    weighs; one past the last is the bias's constant 1. `slopes` has tables as in `slopes.py`, and `tables` says
    which of them is each head's for each label.
    """
    width, heads, gradient = rows.shape[1], len(bounds) - 1, GRADIENT * state.shape[1]
    x = aligned_floats((len(used) + 1) * GROUP * LANES)  # The group in hand, standardised: (vectors, GROUP, LANES).
    for at in range(0, len(x), LANES):
        store(x, at, splat(0))
    for i in range(GROUP):
        x[(len(used) * GROUP + i) * LANES] = 1
    cells = slopes.shape[1]
    middles, reach = (2 * tables + 1) * cells, np.float32(cells // 2)
    pulls = np.zeros(heads * GROUP, np.float32)  # Each head's logits, and then the slopes of its loss by them.
    places, later = np.zeros(GROUP, np.int64), np.zeros(GROUP, np.int64)  # Where the rows of two groups start.
    pace = (len(used) * GROUP << PACE_BITS) // (len(used) + len(sources) + heads * GROUP)
    for start in range(0, len(order), batch_size):
        end, weight_sum = min(start + batch_size, len(order)), 0.0
        for first in range(start, end, GROUP):
            for i in range(GROUP):
                places[i] = order[min(first + i, end - 1)] * width
                later[i] = order[min(first + i + GROUPS_AHEAD * GROUP, len(order) - 1)] * width
            clock = 0
            for vector in range(len(used)):
                at = used[vector]
                centre, factor = load(mu, at), load(scale, at)
                for i in range(GROUP):
                    store(x, (vector * GROUP + i) * LANES, (load(rows, places[i] + at) - centre) * factor)
                clock = _ask_ahead(rows, later, used, clock, pace)

            for head in range(heads):
                f0 = f1 = f2 = f3 = splat(0)
                for vector in range(bounds[head], bounds[head + 1]):
                    w, at = load(state, vector * LANES), sources[np.uint64(vector)] * GROUP * LANES
                    f0, f1 = multiply_add(load(x, at), w, f0), multiply_add(load(x, at + LANES), w, f1)
                    f2 = multiply_add(load(x, at + 2 * LANES), w, f2)
                    f3 = multiply_add(load(x, at + 3 * LANES), w, f3)
                    clock = _ask_ahead(rows, later, used, clock, pace)
                own = head * GROUP
                pulls[own], pulls[own + 1], pulls[own + 2], pulls[own + 3] = total(f0), total(f1), total(f2), total(f3)

            for i in range(GROUP):
                label = np.int64(labels[min(first + i, end - 1)])
                y, weight = np.float32(2 * label - 1), class_weights[label] * np.float32(first + i < end)
                weight_sum += weight
                cost, stretch = weight * y, y * np.float32(cells_per_unit)
                for head in range(heads):
                    own, middle = head * GROUP + i, middles[head, np.uint64(label)]
                    pulls[np.uint64(own)] = cost * _slope(slopes, middle, reach, stretch * element(pulls, own))
                    clock = _ask_ahead(rows, later, used, clock, pace)

            for head in range(heads):
                s0, s1 = element(pulls, head * GROUP), element(pulls, head * GROUP + 1)
                s2, s3 = element(pulls, head * GROUP + 2), element(pulls, head * GROUP + 3)
                if abs(s0) + abs(s1) + abs(s2) + abs(s3) == 0:  # Most rows lie beyond the hinge.
                    continue
                for vector in range(bounds[head], bounds[head + 1]):
                    sums, at = load(state, gradient + vector * LANES), sources[np.uint64(vector)] * GROUP * LANES
                    sums = multiply_add(load(x, at), splat(s0), sums)
                    sums = multiply_add(load(x, at + LANES), splat(s1), sums)
                    sums = multiply_add(load(x, at + 2 * LANES), splat(s2), sums)
                    sums = multiply_add(load(x, at + 3 * LANES), splat(s3), sums)
                    store(state, gradient + vector * LANES, sums)
        step += 1
        _adam_step(state, weight_sum, step, lr, decay)
    return step
