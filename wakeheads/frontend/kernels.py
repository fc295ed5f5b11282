"""The front end in one compiled pass. Each vector lane is a frame, so no step mixes lanes."""

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.fft import PAIR, power_spectrum
from wakeheads.compiled.matmul import BLOCK_ROWS, multiply_block
from wakeheads.compiled.vector import (
    LANES,
    Vector,
    aligned_floats,
    at_least,
    element,
    load,
    multiply_add,
    splat,
    split_exponent,
    store,
)


@inline
def _log(x: Vector) -> Vector:
    """ln x for positive x, by the series of 2·atanh; good to float32's last digit or two."""
    mantissa, exponent = split_exponent(x)
    s = (mantissa - splat(1)) / (mantissa + splat(1))
    s2 = s * s
    series = multiply_add(multiply_add(splat(2 / 9), s2, splat(2 / 7)), s2, splat(2 / 5))
    series = multiply_add(multiply_add(series, s2, splat(2 / 3)), s2, splat(2))
    return multiply_add(exponent, splat(np.log(2)), series * s) + (x - x)  # x - x keeps a NaN or infinity.


@inline
def _window_frames(hops: np.ndarray, places: np.ndarray, window: np.ndarray, preemphasis: float, z: np.ndarray) -> None:
    """Remove each frame's mean, pre-emphasise and window it, and lay it out as the FFT's input."""
    mean = splat(0)
    for n in range(len(window)):
        mean = mean + load(hops, places[n, 0])
    mean = mean / splat(len(window))
    previous = load(hops, 0) - mean
    for n in range(len(window)):
        sample = load(hops, places[n, 0]) - mean
        store(z, places[n, 1], (sample - previous * splat(preemphasis)) * splat(window[n]))
        previous = sample
    for n in range(len(window), len(places)):
        store(z, places[n, 1], splat(0))


@inline
def _log_mel(power: np.ndarray, filters: np.ndarray, spans: np.ndarray, floor: float, out: np.ndarray) -> None:
    for band in range(len(filters)):
        energy = splat(0)
        for k in range(spans[band, 0], spans[band, 1]):
            weight = element(filters, band * filters.shape[1] + k)
            energy = multiply_add(load(power, k * LANES), splat(weight), energy)
        store(out, band * LANES, _log(at_least(energy, splat(floor))))


@kernel
def compute_features(
    samples: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    dim: int,
    hop: int,
    columns: int,
    preemphasis: float,
    floor: float,
    window: np.ndarray,
    places: np.ndarray,
    turns: np.ndarray,
    filters: np.ndarray,
    spans: np.ndarray,
    cepstra: np.ndarray,
) -> np.ndarray:
    """(frames, dim) features of clips that begin at `starts` and have `counts` frames."""
    size, bands = len(places) // 2, len(filters)
    out = np.empty((counts.sum(), dim), np.float32)
    # With one hop to a column, sample n of sixteen successive frames is one contiguous vector.
    hops = aligned_floats(hop * columns)
    z, power = aligned_floats(size * PAIR), aligned_floats((size + 1) * LANES)
    log_mel = aligned_floats(bands * LANES)
    result = aligned_floats(len(cepstra) * LANES) if len(cepstra) else log_mel
    for at in range(len(hops)):
        hops[at] = 0
    row = 0
    for clip in range(len(starts)):
        for frame in range(0, counts[clip], LANES):
            frames = min(LANES, counts[clip] - frame)
            needed = (frames - 1) * hop + len(window)
            for column in range(-(-needed // hop)):
                first = starts[clip] + (frame + column) * hop
                for n in range(min(hop, needed - column * hop)):
                    hops[np.uint64(n * columns + column)] = element(samples, first + n)
            _window_frames(hops, places, window, preemphasis, z)
            power_spectrum(z, turns, power)
            _log_mel(power, filters, spans, floor, log_mel)
            for order in range(0, len(cepstra), BLOCK_ROWS):
                zero = splat(0)
                sums = (zero, zero, zero, zero, zero, zero)
                block = multiply_block(cepstra, order * bands, bands, log_mel, 0, bands, sums)
                for i in range(BLOCK_ROWS):
                    store(result, (order + i) * LANES, block[i])
            for lane in range(frames):
                for feature in range(dim):
                    out[np.uint64(row + lane), feature] = element(result, feature * LANES + lane)
            row += frames
    return out
