"""A matrix product whose every output is one fixed chain of multiply-adds.

BLAS rounds differently for different numbers of rows. That would move ties between neighbouring
posteriors, and so candidates, with the batch or chunk size.
"""

import numpy as np

from wakeheads.compiled.jit import inline
from wakeheads.compiled.vector import LANES, Vector, element, load, multiply_add, pad_columns, processor_features, splat

BLOCK_ROWS = 6  # Twelve of AVX2's sixteen registers hold sums.
TWO_BLOCKS_FIT = "+avx512f" in processor_features()  # In its registers.


def to_panels(weight: np.ndarray) -> np.ndarray:
    """(inputs, outputs) as (output vectors, inputs, LANES), the order in which the product reads it."""
    return np.ascontiguousarray(pad_columns(weight).reshape(len(weight), -1, LANES).transpose(1, 0, 2))


@inline
def multiply_block(
    x: np.ndarray, at: int, stride: int, weights: np.ndarray, panel: int, depth: int, sums: tuple[Vector, ...]
) -> tuple[Vector, ...]:
    """Add to `sums` the product of six rows of `x`, from `at` on, with one panel of `depth` inputs."""
    s0, s1, s2, s3, s4, s5 = sums
    for i in range(depth):
        w = load(weights, panel + i * LANES)
        s0 = multiply_add(splat(element(x, at + i)), w, s0)
        s1 = multiply_add(splat(element(x, at + stride + i)), w, s1)
        s2 = multiply_add(splat(element(x, at + 2 * stride + i)), w, s2)
        s3 = multiply_add(splat(element(x, at + 3 * stride + i)), w, s3)
        s4 = multiply_add(splat(element(x, at + 4 * stride + i)), w, s4)
        s5 = multiply_add(splat(element(x, at + 5 * stride + i)), w, s5)
    return s0, s1, s2, s3, s4, s5


@inline
def multiply_two_blocks(
    x: np.ndarray,
    at: int,
    stride: int,
    weights: np.ndarray,
    panels: tuple[int, int],
    depth: int,
    left: tuple[Vector, ...],
    right: tuple[Vector, ...],
) -> tuple[tuple[Vector, ...], tuple[Vector, ...]]:
    """`multiply_block` with two panels at once, for AVX-512, where six sums leave the multipliers waiting."""
    a0, a1, a2, a3, a4, a5 = left
    b0, b1, b2, b3, b4, b5 = right
    for i in range(depth):
        a, b = load(weights, panels[0] + i * LANES), load(weights, panels[1] + i * LANES)
        x0, x1 = splat(element(x, at + i)), splat(element(x, at + stride + i))
        x2, x3 = splat(element(x, at + 2 * stride + i)), splat(element(x, at + 3 * stride + i))
        x4, x5 = splat(element(x, at + 4 * stride + i)), splat(element(x, at + 5 * stride + i))
        a0, b0 = multiply_add(x0, a, a0), multiply_add(x0, b, b0)
        a1, b1 = multiply_add(x1, a, a1), multiply_add(x1, b, b1)
        a2, b2 = multiply_add(x2, a, a2), multiply_add(x2, b, b2)
        a3, b3 = multiply_add(x3, a, a3), multiply_add(x3, b, b3)
        a4, b4 = multiply_add(x4, a, a4), multiply_add(x4, b, b4)
        a5, b5 = multiply_add(x5, a, a5), multiply_add(x5, b, b5)
    return (a0, a1, a2, a3, a4, a5), (b0, b1, b2, b3, b4, b5)
