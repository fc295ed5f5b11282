"""A matrix product whose every output is one fixed chain of multiply-adds.

BLAS rounds differently for different numbers of rows. That would move ties between neighbouring
posteriors, and so candidates, with the batch or chunk size.
"""

import numpy as np

from wakeheads.compiled.jit import inline
from wakeheads.compiled.vector import LANES, Vector, element, load, multiply_add, pad_columns, splat

BLOCK_ROWS = 6  # Twelve of AVX2's sixteen registers hold sums.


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
