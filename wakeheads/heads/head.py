"""The linear head, and applying several at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.frames import Frames
from wakeheads.compiled import kernel
from wakeheads.compiled.vector import LANES, aligned_floats, load, multiply_add, splat, total
from wakeheads.errors import InputError
from wakeheads.formats.origin import Origin
from wakeheads.formats.scores import to_millionths
from wakeheads.heads.features import FITTED_VARIANTS, Window, column_span, row_width, variant_columns, window_rows

CANDIDATES_AT_ONCE = 128  # Their rows stay in cache between the two kernels.


@dataclass(frozen=True)
class Head:
    """f = weight · (x - mu) / sd + bias over a variant's features. `record` says how it was trained.

    Only a fitted head has its own `gate`, a `threshold`, in millionths, and a `history`.
    """

    variant: str
    context: int
    hidden_dim: int
    weight: np.ndarray
    bias: float
    mu: np.ndarray
    sd: np.ndarray
    origin: Origin | None = None
    record: dict[str, Any] = field(default_factory=dict)
    gate: float | None = None
    threshold: int | None = None
    history: tuple[int, ...] = ()

    @property
    def window(self) -> Window:
        return Window(self.context, self.variant in FITTED_VARIANTS, self.history)

    @property
    def columns(self) -> np.ndarray:
        """Where in a row its features are."""
        return variant_columns(self.variant, self.hidden_dim, self.window.stretches)


class HeadStack:
    """Heads with the same hidden width and window, laid out over whole feature rows."""

    def __init__(self, heads: Sequence[Head]) -> None:
        self.window = heads[0].window
        width = row_width(heads[0].hidden_dim, self.window.stretches)
        centres, weights = aligned_floats(2 * len(heads) * width).reshape(2, len(heads), width)
        centres[:] = weights[:] = 0
        spans = []
        for i, head in enumerate(heads):
            columns = head.columns
            # `mu` is not folded into the bias: where sd is 1e-8, that would cancel catastrophically.
            centres[i, columns], weights[i, columns] = head.mu, head.weight / head.sd
            spans.append(column_span(columns))
        self._tables = (centres, weights, np.array(spans), np.array([head.bias for head in heads], np.float32))

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """(heads, rows)."""
        rows = rows.view()
        rows.flags.writeable = False  # As mapped pools are, so that one compiled version serves both.
        return _apply_heads(rows, *self._tables)

    def candidate_logits(self, frames: Frames, column: int, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """(heads, candidates)."""
        if len(rows) <= CANDIDATES_AT_ONCE:
            logits = self.logits(window_rows(frames, column, rows, owners, self.window))
            if np.isnan(logits).any():
                raise InputError("a head's score is NaN, as its weights overflow; train it again")
            return logits
        parts = (slice(start, start + CANDIDATES_AT_ONCE) for start in range(0, len(rows), CANDIDATES_AT_ONCE))
        return np.hstack([self.candidate_logits(frames, column, rows[part], owners[part]) for part in parts])

    def scores(self, frames: Frames, column: int, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """(heads, candidates) in millionths."""
        return to_millionths(sigmoid(self.candidate_logits(frames, column, rows, owners)))


@kernel
def _apply_heads(
    rows: np.ndarray, centres: np.ndarray, weights: np.ndarray, spans: np.ndarray, biases: np.ndarray
) -> np.ndarray:
    width, out = rows.shape[1], np.empty((len(biases), len(rows)), np.float32)
    for row in range(len(rows)):
        for head in range(len(biases)):
            sums = splat(0)
            for vector in range(spans[head, 0] // LANES, spans[head, 1] // LANES):
                at = vector * LANES
                centred = load(rows, row * width + at) - load(centres, head * width + at)
                sums = multiply_add(centred, load(weights, head * width + at), sums)
            out[head, row] = total(sums) + biases[head]
    return out
