"""The compiled interpreter of a layer list. It takes a tile of frames through all layers while in cache."""

import math
from typing import Any

import numpy as np

from wakeheads.backbones.engines.layers import Operation, Relu
from wakeheads.compiled import inline, kernel
from wakeheads.compiled.functions import logistic
from wakeheads.compiled.matmul import BLOCK_ROWS, TWO_BLOCKS_FIT, multiply_block, multiply_two_blocks
from wakeheads.compiled.vector import LANES, Vector, aligned_floats, at_least, element, load, multiply_add, splat, store

TILE = 16 * BLOCK_ROWS

# One layer. `source`, `target` and `skip` index the scratch array; `weight` and `bias` the parameters.
STEP_FIELDS = (
    "operation",
    "source",
    "target",
    "skip",
    "relu",
    "inputs",
    "source_width",
    "width",
    "taps",
    "dilation",
    "weight",
    "bias",
    "cache",
    "fits_halves",
)
STEP = np.dtype([(field, np.int64) for field in STEP_FIELDS])


@inline
def _copy(source: np.ndarray, start: int, target: np.ndarray, at: int, count: int) -> None:
    for i in range(count // LANES):
        store(target, at + i * LANES, load(source, start + i * LANES))


@inline
def _finish(step: Any, scratch: np.ndarray, at: int, sums: tuple[Vector, ...]) -> None:
    """Apply the ReLU and the skip connection to a block of rows, and store it."""
    before = splat(0.0 if step.relu == Relu.BEFORE_SKIP.value else -np.inf)
    after = splat(0.0 if step.relu == Relu.AFTER_SKIP.value else -np.inf)
    skip, target, width = step.skip + at, step.target + at, step.width
    if step.skip >= 0:
        for i in range(BLOCK_ROWS):
            value = at_least(sums[i], before) + load(scratch, skip + i * width)
            store(scratch, target + i * width, at_least(value, after))
    else:
        for i in range(BLOCK_ROWS):
            store(scratch, target + i * width, at_least(sums[i], before))


@inline
def _dense_pair(step: Any, weights: np.ndarray, parameters: np.ndarray, scratch: np.ndarray) -> None:
    """Two rows, as a live stream brings, with three output vectors at a time. The sums are those of `_dense`."""
    stride, taps, inputs = step.source_width, step.taps, step.inputs
    panel_size = taps * inputs * LANES
    last = step.width // LANES - 1
    for first in range(0, last + 1, 3):
        vectors = (first, min(first + 1, last), min(first + 2, last))
        a0 = a1 = load(parameters, step.bias + vectors[0] * LANES)
        b0 = b1 = load(parameters, step.bias + vectors[1] * LANES)
        c0 = c1 = load(parameters, step.bias + vectors[2] * LANES)
        for tap in range(taps):
            at = step.source - (taps - 1 - tap) * step.dilation * stride
            for i in range(inputs):
                x0, x1 = splat(element(scratch, at + i)), splat(element(scratch, at + stride + i))
                place = step.weight + (tap * inputs + i) * LANES
                a = load(weights, place + vectors[0] * panel_size)
                b = load(weights, place + vectors[1] * panel_size)
                c = load(weights, place + vectors[2] * panel_size)
                a0, a1 = multiply_add(x0, a, a0), multiply_add(x1, a, a1)
                b0, b1 = multiply_add(x0, b, b0), multiply_add(x1, b, b1)
                c0, c1 = multiply_add(x0, c, c0), multiply_add(x1, c, c1)
        sums = (a0, a1, b0, b1, c0, c1)
        for k in range(3):
            upper, lower = sums[2 * k], sums[2 * k + 1]
            _finish(step, scratch, vectors[k] * LANES, (upper, lower, upper, lower, upper, lower))


@inline
def _dense(step: Any, parameters: np.ndarray, scratch: np.ndarray, rows: int) -> None:
    stride, taps, inputs = step.source_width, step.taps, step.inputs
    vectors = step.width // LANES
    paired = vectors - vectors % 2 if TWO_BLOCKS_FIT else 0
    for block in range(-(-rows // BLOCK_ROWS)):
        row = block * BLOCK_ROWS
        for vector in range(0, paired, 2):
            a, b = load(parameters, step.bias + vector * LANES), load(parameters, step.bias + (vector + 1) * LANES)
            left: tuple[Vector, ...] = (a, a, a, a, a, a)
            right: tuple[Vector, ...] = (b, b, b, b, b, b)
            for tap in range(taps):
                at = step.source + (row - (taps - 1 - tap) * step.dilation) * stride
                panel = step.weight + (vector * taps + tap) * inputs * LANES
                panels = (panel, panel + taps * inputs * LANES)
                left, right = multiply_two_blocks(scratch, at, stride, parameters, panels, inputs, left, right)
            _finish(step, scratch, row * step.width + vector * LANES, left)
            _finish(step, scratch, row * step.width + (vector + 1) * LANES, right)
        for vector in range(paired, vectors):
            bias = load(parameters, step.bias + vector * LANES)
            sums: tuple[Vector, ...] = (bias, bias, bias, bias, bias, bias)
            for tap in range(taps):
                at = step.source + (row - (taps - 1 - tap) * step.dilation) * stride
                panel = step.weight + (vector * taps + tap) * inputs * LANES
                sums = multiply_block(scratch, at, stride, parameters, panel, inputs, sums)
            _finish(step, scratch, row * step.width + vector * LANES, sums)


@inline
def _depthwise(step: Any, parameters: np.ndarray, scratch: np.ndarray, rows: int) -> None:
    width, taps = step.width, step.taps
    for block in range(-(-rows // BLOCK_ROWS)):
        for vector in range(width // LANES):
            place = block * BLOCK_ROWS * width + vector * LANES
            s0 = s1 = s2 = s3 = s4 = s5 = load(parameters, step.bias + vector * LANES)
            for tap in range(taps):
                w = load(parameters, step.weight + tap * width + vector * LANES)
                at = step.source + place - (taps - 1 - tap) * step.dilation * width
                s0 = multiply_add(load(scratch, at), w, s0)
                s1 = multiply_add(load(scratch, at + width), w, s1)
                s2 = multiply_add(load(scratch, at + 2 * width), w, s2)
                s3 = multiply_add(load(scratch, at + 3 * width), w, s3)
                s4 = multiply_add(load(scratch, at + 4 * width), w, s4)
                s5 = multiply_add(load(scratch, at + 5 * width), w, s5)
            _finish(step, scratch, place, (s0, s1, s2, s3, s4, s5))


@inline
def _recurrent(step: Any, parameters: np.ndarray, scratch: np.ndarray, cache: np.ndarray, rows: int) -> None:
    width, gate = step.width, step.inputs * step.width
    _copy(cache, step.cache, scratch, step.target - width, width)
    for row in range(rows):
        previous, given = step.target + (row - 1) * width, step.source + row * 3 * width
        for column in range(0, width, LANES):
            bias, panel = step.bias + column, step.weight + column * step.inputs
            reset, update = load(parameters, bias), load(parameters, bias + width)
            new = load(parameters, bias + 2 * width)
            for i in range(step.inputs):
                h, at = splat(element(scratch, previous + i)), panel + i * LANES
                reset = multiply_add(h, load(parameters, at), reset)
                update = multiply_add(h, load(parameters, at + gate), update)
                new = multiply_add(h, load(parameters, at + 2 * gate), new)
            reset = logistic(reset + load(scratch, given + column))
            update = logistic(update + load(scratch, given + width + column))
            new = multiply_add(reset, new, load(scratch, given + 2 * width + column))
            new = multiply_add(logistic(new + new), splat(2), splat(-1))  # tanh
            kept = load(scratch, previous + column) - new
            store(scratch, previous + width + column, multiply_add(update, kept, new))
    _copy(scratch, step.target + (rows - 1) * width, cache, step.cache, width)


@kernel
def run_layers(
    features: np.ndarray,
    counts: np.ndarray,
    cache: np.ndarray,
    steps: np.ndarray,
    parameters: np.ndarray,
    scratch_size: int,
    outputs: int,
    has_recurrence: bool | None,
    is_live: bool | None,
    halves: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Logits and padded hidden states of clips with `counts` frames. The first continues from `cache`.

    Where `has_recurrence` is None, the GRU is not even compiled, nor the quick way with two rows where `is_live` is.
    `halves` is `parameters` as float16, for the steps whose weights that leaves unchanged: two rows take as long as
    their weights take to fetch.
    """
    first, last = steps[0], steps[-1]
    logits = np.empty((len(features), outputs), np.float32)
    hidden = np.empty((len(features), last.source_width), np.float32)
    scratch = aligned_floats(scratch_size)
    done = 0
    for clip in range(len(counts)):
        count = counts[clip]
        if clip:
            for at in range(len(cache) // LANES):
                store(cache, at * LANES, splat(0))
        for start in range(0, count, TILE):
            rows = min(TILE, count - start)
            # Blocks are whole, so the rows and columns past the data must hold numbers too.
            for at in range(-(-rows // BLOCK_ROWS) * BLOCK_ROWS * first.source_width // LANES):
                store(scratch, first.source + at * LANES, splat(0))
            for row in range(rows):
                for i in range(features.shape[1]):
                    value = element(features, (done + row) * features.shape[1] + i)
                    scratch[np.uint64(first.source + row * first.source_width + i)] = value
            for step in steps:
                if step.operation == Operation.RECURRENT.value:
                    if has_recurrence is not None:
                        _recurrent(step, parameters, scratch, cache, rows)
                    continue
                past = (step.taps - 1) * step.dilation * step.source_width
                _copy(cache, step.cache, scratch, step.source - past, past)
                if is_live is not None and step.operation == Operation.DENSE.value and rows <= 2:
                    if halves is not None and step.fits_halves:
                        _dense_pair(step, halves, parameters, scratch)
                    else:
                        _dense_pair(step, parameters, parameters, scratch)
                elif step.operation == Operation.DENSE.value:
                    _dense(step, parameters, scratch, rows)
                else:
                    _depthwise(step, parameters, scratch, rows)
                _copy(scratch, step.source + rows * step.source_width - past, cache, step.cache, past)
            _copy(scratch, last.source, hidden, done * last.source_width, rows * last.source_width)
            for row in range(rows):
                for i in range(outputs):
                    logits[done + row, i] = element(scratch, last.target + row * last.width + i)
            done += rows
    return logits, hidden


@kernel
def sigmoid(logits: np.ndarray) -> np.ndarray:
    """In float32 as torch computes it, so that posteriors saturate into the same plateaus as wekws's."""
    out = np.empty(logits.shape, np.float32)
    for row in range(len(logits)):
        for i in range(logits.shape[1]):
            out[row, i] = np.float32(1) / (np.float32(1) + math.exp(-logits[row, i]))
    return out
