"""Elementary functions of whole vectors."""

import numpy as np

from wakeheads.compiled.jit import inline
from wakeheads.compiled.vector import Vector, at_least, multiply_add, splat, split_exponent


@inline
def log(x: Vector) -> Vector:
    """ln x for positive x, by the series of 2·atanh; good to float32's last digit or two."""
    mantissa, exponent = split_exponent(x)
    s = (mantissa - splat(1)) / (mantissa + splat(1))
    s2 = s * s
    series = multiply_add(multiply_add(splat(2 / 9), s2, splat(2 / 7)), s2, splat(2 / 5))
    series = multiply_add(multiply_add(series, s2, splat(2 / 3)), s2, splat(2))
    return multiply_add(exponent, splat(np.log(2)), series * s) + (x - x)  # x - x keeps a NaN or infinity.


@inline
def logistic(x: Vector) -> Vector:
    """1 / (1 + e^-x), with e^-x - 1 from ten squarings, in the form that keeps small values exact."""
    y = at_least(splat(0) - at_least(x, splat(-30)), splat(-30)) * splat(2.0**-10)
    y = multiply_add(y * y, multiply_add(y, multiply_add(y, splat(1 / 24), splat(1 / 6)), splat(1 / 2)), y)
    for _ in range(10):
        y = multiply_add(y, y, y + y)
    return splat(1) / (splat(2) + y)
