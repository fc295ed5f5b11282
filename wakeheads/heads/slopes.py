"""A loss's slope as a table, so that the compiled trainer can follow any loss that is written in NumPy.

The margins are cut into narrow cells, and in each the loss is taken as the parabola through its two ends and
its middle. That is exact for the hinge, and good to about 1e-6 for smooth losses. The outer cells go on for ever.
"""

import inspect

import numpy as np

from wakeheads.errors import InputError
from wakeheads.heads.losses import Loss

REACH = 32  # The cells cover margins from -REACH to REACH.
CELLS_PER_UNIT = 128


def slope_table(loss: Loss) -> np.ndarray:
    """(2, cells, 2): for y = -1 and +1, the slope at each cell's lower end, and its rise over the cell."""
    margins = np.linspace(-REACH, REACH, 4 * REACH * CELLS_PER_UNIT + 1)
    values = np.array([_values(loss, margins, y) for y in (-1.0, 1.0)])
    lower, middle, upper = values[:, :-1:2], values[:, 1::2], values[:, 2::2]
    slope = (4 * middle - 3 * lower - upper) * CELLS_PER_UNIT
    rise = 4 * (lower - 2 * middle + upper) * CELLS_PER_UNIT
    return np.stack([slope, rise], axis=-1).astype(np.float32)


def _values(loss: Loss, margins: np.ndarray, y: float) -> np.ndarray:
    name = getattr(loss, "__name__", repr(loss))

    def apply(m: np.ndarray) -> np.ndarray:
        arguments = (m.copy(), np.full_like(m, y)) if _takes_labels(loss) else (m.copy(),)
        try:
            return np.asarray(loss(*arguments), np.float64)
        except (TypeError, AttributeError, ValueError) as error:
            raise InputError(f"the loss {name} fails on an array of margins ({error}); write it in NumPy") from error

    values = apply(margins)
    if values.shape != margins.shape or not np.allclose(apply(margins[::7]), values[::7], equal_nan=True):
        raise InputError(f"the loss {name} must give one value for each margin, from that margin alone; take no mean")
    if not np.isfinite(values).all():
        margin = margins[~np.isfinite(values)][0]
        raise InputError(f"the loss {name} is NaN or infinite at the margin {margin:g}; keep it finite to ±{REACH}")
    return values


def _takes_labels(loss: Loss) -> bool:
    parameters = inspect.signature(loss).parameters.values()
    return sum(p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) > 1
