"""The front end in one compiled pass. Each vector lane is a frame, so no step mixes lanes."""

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.fft import PAIR, power_spectrum
from wakeheads.compiled.functions import log
from wakeheads.compiled.matmul import BLOCK_ROWS, multiply_block
from wakeheads.compiled.vector import (
    LANES,
    aligned_floats,
    at_least,
    element,
    load,
    multiply_add,
    splat,
    store,
    transpose,
)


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
def _gather_hops(samples: np.ndarray, first: int, needed: int, hop: int, columns: int, hops: np.ndarray) -> None:
    """With one hop to a column, sample n of sixteen successive frames is one contiguous vector."""
    in_blocks = hop - hop % LANES if first + LANES * hop <= len(samples) else 0
    for n in range(0, in_blocks, LANES):
        transpose(samples, first + n, hop, hops, n * columns, columns)
    for column in range(-(-needed // hop)):
        for n in range(in_blocks if column < LANES else 0, min(hop, needed - column * hop)):
            hops[np.uint64(n * columns + column)] = element(samples, first + column * hop + n)


@inline
def _log_mel(power: np.ndarray, weights: np.ndarray, spans: np.ndarray, floor: float, out: np.ndarray) -> None:
    """A band's span is its first bin, its number of bins, and the place of its first weight."""
    for band in range(len(spans)):
        energy, at, weight = splat(0), spans[band, 0] * LANES, spans[band, 2]
        for pair in range(spans[band, 1] // 2):
            low = load(power, at + 2 * pair * LANES) * splat(element(weights, weight + 2 * pair))
            high = load(power, at + (2 * pair + 1) * LANES)
            energy = energy + multiply_add(high, splat(element(weights, weight + 2 * pair + 1)), low)
        store(out, band * LANES, at_least(energy, splat(floor)))
    for band in range(len(spans)):
        store(out, band * LANES, log(load(out, band * LANES)))


@inline
def _cepstra(log_mel: np.ndarray, transform: np.ndarray, warps: int, dim: int, out: np.ndarray) -> None:
    bands, zero = transform.shape[1], splat(0)
    for warp in range(warps):
        for order in range(0, dim, BLOCK_ROWS):
            sums = (zero, zero, zero, zero, zero, zero)
            block = multiply_block(transform, order * bands, bands, log_mel, warp * bands * LANES, bands, sums)
            for i in range(BLOCK_ROWS):
                store(out, (warp * dim + order + i) * LANES, block[i])


@kernel
def compute_features(
    samples: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    dim: int,
    warps: int,
    hop: int,
    columns: int,
    preemphasis: float,
    floor: float,
    window: np.ndarray,
    places: np.ndarray,
    turns: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    transform: np.ndarray | None,
) -> np.ndarray:
    """(frames, warps * dim) features of clips that begin at `starts` and have `counts` frames.

    For fbank, `transform` is None, and the cepstra are then not even compiled.
    """
    size, width = len(places) // 2, warps * dim
    rows = 2 * LANES  # Whole blocks spill into the spare rows.
    for clip in range(len(counts)):
        rows += counts[clip]
    out = np.empty((rows, width), np.float32)
    hops = aligned_floats(hop * columns)
    z = aligned_floats(size * PAIR)
    power = aligned_floats((size + 1) * LANES)
    log_mel = aligned_floats((len(spans) + LANES) * LANES)
    result = aligned_floats((width + LANES) * LANES) if transform is not None else log_mel
    for at in range(len(hops)):
        hops[at] = 0
    row = 0
    for clip in range(len(starts)):
        for frame in range(0, counts[clip], LANES):
            frames = min(LANES, counts[clip] - frame)
            _gather_hops(samples, starts[clip] + frame * hop, (frames - 1) * hop + len(window), hop, columns, hops)
            _window_frames(hops, places, window, preemphasis, z)
            power_spectrum(z, turns, power)
            _log_mel(power, weights, spans, floor, log_mel)
            if transform is not None:
                _cepstra(log_mel, transform, warps, dim, result)
            for block in range((width - 1) // LANES, -1, -1):  # Last first: its spill is then overwritten.
                transpose(result, block * LANES * LANES, LANES, out, row * width + block * LANES, width)
            row += frames
    return out[:row]
