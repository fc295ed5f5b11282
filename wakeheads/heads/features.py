"""Window features. One row holds every statistic, ordered so that each variant is one run of it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.frames import END, START, Frames
from wakeheads.compiled import inline, kernel
from wakeheads.compiled.vector import (
    LANES,
    Vector,
    aligned_floats,
    at_least,
    load,
    multiply_add,
    padded,
    splat,
    square_root,
    store,
)
from wakeheads.constants import MAX_CONTEXT

BLOCKS = ("mean", "peak", "centre", "max", "std", "early", "middle", "late")
VARIANTS = {
    "anchor": ("centre",),
    "v1": ("mean",),
    "v2": ("mean", "centre", "peak"),
    "v2.5": ("early", "middle", "late"),
    "v3": ("early", "middle", "late", "centre", "max", "std", "peak"),
}
# Fitted heads read compressed rows: the peak as a logit, beside it its logarithm, and the signed square
# root of the other blocks. Their history follows. The smaller variant is for very wide backbones.
FITTED_VARIANTS = {"fit": (*VARIANTS["v3"], "log_peak"), "fit-small": (*VARIANTS["v2"], "log_peak")}
SCALARS = ("peak", "log_peak")
ALL_VARIANTS = VARIANTS | FITTED_VARIANTS
LOWEST_POSTERIOR, HIGHEST_POSTERIOR = 1e-12, 1 - 1e-7


class Window(NamedTuple):
    """What a row describes. `history` has the rising edges of stretches to average, in frames from the peak."""

    context: int
    compressed: bool = False
    history: tuple[int, ...] = ()

    @property
    def look_back(self) -> int:
        return -min((-self.context, *self.history))

    @property
    def stretches(self) -> int:
        return len(self.history[1:])


def span_of(windows: Iterable[Window]) -> tuple[int, int]:
    """The frames after and before a peak that it takes to find it and to fill all the windows."""
    windows = [Window(1), *windows]
    return max(window.context for window in windows), max(window.look_back for window in windows)


def check_history(stored: Sequence[int], context: int) -> tuple[int, ...]:
    """A file's edges, if they rise and look no further ahead than the context does."""
    history = tuple(map(int, stored))
    if any(early >= late for early, late in pairwise((-MAX_CONTEXT - 1, *history, context + 2))):
        raise ValueError(f"its history does not rise from -{MAX_CONTEXT} frames or later to {context + 1} or earlier")
    return history


def row_width(hidden_dim: int, stretches: int = 0) -> int:
    return LANES + (7 + stretches) * padded(hidden_dim)


def peak_column(hidden_dim: int) -> int:
    return padded(hidden_dim)


def variant_columns(variant: str, hidden_dim: int, stretches: int = 0) -> np.ndarray:
    """Where in a row the variant's features are, in the paper's order."""
    sizes = {block: 1 if block in SCALARS else hidden_dim for block in (*BLOCKS, *SCALARS)}
    starts = dict(zip(BLOCKS, np.cumsum([0, *(padded(sizes[block]) for block in BLOCKS)]), strict=False))
    starts["log_peak"] = starts["peak"] + 1
    history = [row_width(hidden_dim, stretch) + np.arange(hidden_dim) for stretch in range(stretches)]
    return np.concatenate([starts[block] + np.arange(sizes[block]) for block in ALL_VARIANTS[variant]] + history)


def column_span(columns: np.ndarray) -> tuple[int, int]:
    """The run of whole vectors that covers some columns."""
    return int(columns.min()) // LANES * LANES, padded(int(columns.max()) + 1)


def window_rows(frames: Frames, column: int, rows: np.ndarray, owners: np.ndarray, window: Window) -> np.ndarray:
    """(candidates, row width) features of the windows centred on `rows`."""
    history = np.array(window.history, np.int64)
    return _window_rows(*frames, column, rows, owners, window.context, window.compressed, history)


def windows(frames: Frames, rows: np.ndarray, owners: np.ndarray, context: int) -> np.ndarray:
    """(candidates, 2K+1, padded H) hidden states, with zero rows outside the utterance."""
    wanted = rows[:, None] + np.arange(-context, context + 1)
    inside = (wanted >= frames.segments[owners, START, None]) & (wanted < frames.segments[owners, END, None])
    return np.where(inside[:, :, None], frames.hidden[np.where(inside, wanted, 0)], np.float32(0))


@inline
def _sum_and_max(hidden: np.ndarray, at: int, width: int, low: int, high: int, top: Vector) -> tuple[Vector, Vector]:
    total = splat(0)
    for row in range(low, high):
        value = load(hidden, at + row * width)
        total, top = total + value, at_least(value, top)
    return total, top


@kernel
def _window_rows(
    posteriors: np.ndarray,
    hidden: np.ndarray,
    segments: np.ndarray,
    column: int,
    rows: np.ndarray,
    owners: np.ndarray,
    context: int,
    compressed: bool,
    history: np.ndarray,
) -> np.ndarray:
    width, size = hidden.shape[1], 2 * context + 1
    third, stretches, history_start = size // 3, max(len(history) - 1, 0), LANES + 7 * width
    stride = history_start + stretches * width
    out = aligned_floats(len(rows) * stride)
    for i in range(len(rows)):
        centre = rows[i]
        low = max(centre - context, segments[owners[i], START])
        high = min(centre + context + 1, segments[owners[i], END])
        early_end, late_start = max(centre - context + third, low), min(centre + context + 1 - third, high)
        zero_rows = size - (high - low)  # They take part in every statistic.
        for at in range(0, width, LANES):
            early, top = _sum_and_max(hidden, at, width, low, early_end, splat(0.0 if zero_rows else -np.inf))
            middle, top = _sum_and_max(hidden, at, width, early_end, late_start, top)
            late, top = _sum_and_max(hidden, at, width, late_start, high, top)
            mean = (early + middle + late) / splat(size)
            squares = splat(0)
            for row in range(centre - context, centre + context + 1):
                deviation = load(hidden, at + row * width) - mean if low <= row < high else mean
                squares = multiply_add(deviation, deviation, squares)
            store(out, i * stride + at, mean)
            rest = i * stride + width + LANES + at
            store(out, rest, load(hidden, at + centre * width))
            store(out, rest + width, top)
            store(out, rest + 2 * width, square_root(squares / splat(size)))
            store(out, rest + 3 * width, early / splat(third))
            store(out, rest + 4 * width, middle / splat(size - 2 * third))
            store(out, rest + 5 * width, late / splat(third))
        store(out, i * stride + width, splat(0))
        out[i * stride + width] = posteriors[centre, column]
        if compressed:
            for at in range(i * stride, i * stride + history_start, LANES):
                value, zero = load(out, at), splat(0)
                store(out, at, square_root(at_least(value, zero)) - square_root(at_least(zero - value, zero)))
            peak = min(max(posteriors[centre, column], LOWEST_POSTERIOR), HIGHEST_POSTERIOR)
            out[i * stride + width], out[i * stride + width + 1] = np.log(peak / (1 - peak)), np.log(peak)
        for stretch in range(stretches):
            low = max(centre + history[stretch], segments[owners[i], START])
            high = min(centre + history[stretch + 1], segments[owners[i], END])
            for at in range(0, width, LANES):
                total, _ = _sum_and_max(hidden, at, width, low, high, splat(0))
                place = i * stride + history_start + stretch * width + at
                store(out, place, total / splat(history[stretch + 1] - history[stretch]))
    return out.reshape(len(rows), stride)
