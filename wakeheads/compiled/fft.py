"""The power spectra of sixteen frames at once, one in each vector lane.

This is the textbook radix-8 decimation in time, but the order of its roundings matters. After
pre-emphasis the lowest bins of a loud frame are mostly rounding noise, and an 80-bin model hears
it: an exact transform moves the posteriors of wekws's MDTC by 3e-3. In this order, without fused
multiply-adds, a 512-point spectrum has the very bits that torch's has on x86.
"""

from typing import Any

import numpy as np

from wakeheads.compiled.jit import inline
from wakeheads.compiled.vector import LANES, Vector, element, load, multiply_add, splat, store

Complex = tuple[Vector, Vector]
# A complex value is a vector of real parts, then one of imaginary parts. For a Python int, Numba would compile
# each helper that is given it a second time.
PAIR: Any = np.int64(2 * LANES)
ROOT_HALF = 0.70710683  # Rounded up, as in torch's transform.


def input_places(fft_size: int) -> np.ndarray:
    """Where each sample goes: even ones are real parts and odd ones imaginary, in bit-reversed order."""
    bits = fft_size.bit_length() - 2
    return np.array([int(f"{n // 2:0{bits}b}"[::-1], 2) * PAIR + n % 2 * LANES for n in range(fft_size)])


def twiddles(fft_size: int) -> np.ndarray:
    """Row k is the real and imaginary part of e^(-2πik / fft_size)."""
    turns = np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).round(15)
    return np.stack([turns.real, turns.imag], axis=1).astype(np.float32)


@inline
def _get(z: np.ndarray, at: int) -> Complex:
    return load(z, at), load(z, at + LANES)


@inline
def _put(z: np.ndarray, at: int, value: Complex) -> None:
    store(z, at, value[0])
    store(z, at + LANES, value[1])


@inline
def _times(a: Complex, re: Vector, im: Vector) -> Complex:
    return a[0] * re - a[1] * im, a[0] * im + a[1] * re


@inline
def _turned(z: np.ndarray, at: int, turns: np.ndarray, k: int) -> Complex:
    return _times(_get(z, at), splat(element(turns, 2 * k)), splat(element(turns, 2 * k + 1)))


@inline
def _butterfly(z: np.ndarray, at: int, gap: int, a: Complex, b: Complex) -> None:
    _put(z, at, (a[0] + b[0], a[1] + b[1]))
    _put(z, at + gap, (a[0] - b[0], a[1] - b[1]))


@inline
def _butterfly_minus_i(z: np.ndarray, at: int, gap: int, a: Complex, b: Complex) -> None:
    _put(z, at, (a[0] + b[1], a[1] - b[0]))
    _put(z, at + gap, (a[0] - b[1], a[1] + b[0]))


@inline
def _radix4(z: np.ndarray, at: int, gap: int, a: Complex, b: Complex, c: Complex, d: Complex) -> None:
    _butterfly(z, at, 2 * gap, (a[0] + b[0], a[1] + b[1]), (c[0] + d[0], c[1] + d[1]))
    _butterfly_minus_i(z, at + gap, 2 * gap, (a[0] - b[0], a[1] - b[1]), (c[0] - d[0], c[1] - d[1]))


@inline
def _eighth_turn(a: Complex) -> Complex:
    re, im = a[0] * splat(ROOT_HALF), a[1] * splat(ROOT_HALF)
    return re + im, im - re


@inline
def _radix8(z: np.ndarray, at: int, gap: int, turns: np.ndarray, k: int) -> None:
    half = 4 * gap
    for odd in range(2):
        start = at + odd * half
        a, b = _turned(z, start, turns, odd * k), _turned(z, start + gap, turns, (4 + odd) * k)
        c = _turned(z, start + 2 * gap, turns, (2 + odd) * k)
        _radix4(z, start, gap, a, b, c, _turned(z, start + 3 * gap, turns, (6 + odd) * k))
    _butterfly(z, at, half, _get(z, at), _get(z, at + half))
    at += gap
    _butterfly(z, at, half, _get(z, at), _eighth_turn(_get(z, at + half)))
    at += gap
    _butterfly_minus_i(z, at, half, _get(z, at), _get(z, at + half))
    at += gap
    _butterfly_minus_i(z, at, half, _get(z, at), _eighth_turn(_get(z, at + half)))


@inline
def power_spectrum(z: np.ndarray, turns: np.ndarray, power: np.ndarray) -> None:
    """|X|² up to the Nyquist bin, a vector for each. Overwrites `z`, laid out by `input_places`."""
    size = span = len(turns) // 2
    while span >= 8:
        span //= 8
    for group in range(size // span):
        at = group * span * PAIR
        if span == 2:
            _butterfly(z, at, PAIR, _get(z, at), _get(z, at + PAIR))
        elif span == 4:
            _radix4(z, at, PAIR, _get(z, at), _get(z, at + PAIR), _get(z, at + 2 * PAIR), _get(z, at + 3 * PAIR))
    while span < size:
        step = size // (4 * span)
        for group in range(size // (8 * span)):
            for j in range(span):
                _radix8(z, (8 * group * span + j) * PAIR, span * PAIR, turns, j * step)
        span *= 8
    for k in range(size // 2 + 1):
        a, b = _get(z, k * PAIR), _get(z, ((size - k) & (size - 1)) * PAIR)
        half = splat(0.5)
        cos = splat(element(turns, 2 * k))
        minus_sin = splat(element(turns, 2 * k + 1))
        mixed = _times((a[0] - b[0], a[1] + b[1]), half + half * minus_sin, splat(-0.5) * cos)
        re, im = a[0] - mixed[0], a[1] - mixed[1]
        store(power, (size - k) * LANES, multiply_add(re, re, im * im))
        re, im = b[0] + mixed[0], mixed[1] - b[1]
        store(power, k * LANES, multiply_add(re, re, im * im))
