"""Samples as a caller gives them, to the floats that everything else takes."""

import numpy as np
from numpy.typing import ArrayLike

from wakeheads.constants import INT16_STEP, MAX_FLOAT_SAMPLE

_STEP = np.float32(INT16_STEP)


def as_floats(samples: ArrayLike) -> np.ndarray:
    """One channel of 16-bit whole numbers, or of floats in ±1, as float32 in ±1."""
    samples = np.asarray(samples)
    if samples.ndim != 1:
        raise ValueError(f"samples must be one channel, of shape (n,), not {samples.shape}")
    if samples.dtype == np.int16:
        return samples * _STEP
    limit = {"f": MAX_FLOAT_SAMPLE, "i": 2**15}.get(samples.dtype.kind)
    if len(samples) and (limit is None or not -limit <= samples.min() <= samples.max() <= limit):
        found = f"these are {samples.dtype}, of another range"
        raise ValueError(f"samples must be int16, or finite floats in ±1; {found}")
    floats = np.ascontiguousarray(samples, np.float32)
    return floats * _STEP if samples.dtype.kind == "i" else floats
