"""What a statistic gives for a few fixed windows: its size, and a number by which a file knows it again."""

from typing import NamedTuple

import numpy as np

from wakeheads.errors import InputError
from wakeheads.heads.features import Features, Statistic

WINDOWS = 4
MAX_HIDDEN_DIM = 2**13


class Probe(NamedTuple):
    size: int
    signature: float

    def matches(self, other: "Probe") -> bool:
        return self.size == other.size and bool(np.isclose(self.signature, other.signature, rtol=1e-4, atol=1e-4))


def probe(name: str, statistic: Statistic, context: int, hidden_dim: int) -> Probe:
    """Refuses a statistic of the wrong shape, and one whose value for a window depends on the others or on chance."""
    shape = (WINDOWS, 2 * context + 1, hidden_dim)
    h, p = _scatter(shape) * 3 + 1, _scatter((WINDOWS, 1)) * 0.4 + 0.5
    h.flags.writeable = p.flags.writeable = False
    try:
        with np.errstate(all="ignore"):
            together, alone = statistic(h, p), statistic(h[:1], p[:1])
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        cause = f"fails on windows h of shape {shape} and posteriors p ({error})"
        raise InputError(f"the statistic {name} {cause}; write it as a function of (h, p) in NumPy") from error
    if not isinstance(together, np.ndarray) or together.ndim != 2 or len(together) != WINDOWS or not together.size:
        cause = f"gives shape {np.shape(together)} for windows of shape {shape}"
        raise InputError(f"the statistic {name} {cause}; give an array of ({WINDOWS}, size), pooling over axis 1")
    if np.shape(alone) != together[:1].shape or not np.allclose(together[:1], alone, 1e-3, 1e-4, equal_nan=True):
        raise InputError(f"the statistic {name} depends on other windows, or on chance; pool over axis 1 alone")
    values = np.nan_to_num(together.astype(np.float64), posinf=0, neginf=0)
    return Probe(together.shape[1], float((values * _scatter(values.shape)).sum() / np.sqrt(values.size)))


def probes_of(features: Features, hidden_dim: int) -> dict[str, Probe]:
    return {name: probe(name, own, features.context, hidden_dim) for name, own in features.statistics.items()}


def size_of(features: Features, hidden_dim: int) -> int:
    h = np.ones((1, features.look_back + 1 + features.context, hidden_dim), np.float32)
    with np.errstate(all="ignore"):
        return features(h, np.full((1, 1), 0.5, np.float32)).shape[1]


def hidden_dim_of(features: Features, size: int) -> int:
    """The width of hidden states that gives so many features, or 0 if they do not depend on it."""
    at_64, at_128 = size_of(features, 64), size_of(features, 128)
    hidden_dim = 64 + (size - at_64) * 64 // (at_128 - at_64) if at_128 != at_64 else 0
    if not 0 <= hidden_dim <= MAX_HIDDEN_DIM or size_of(features, hidden_dim or 64) != size:
        raise ValueError(f"its sizes do not fit: no backbone gives {size} features of variant {features.variant}")
    return hidden_dim


def _scatter(shape: tuple[int, ...]) -> np.ndarray:
    """Irregular values in ±1. A random generator's could change with NumPy's version."""
    return np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2).reshape(shape).astype(np.float32)
