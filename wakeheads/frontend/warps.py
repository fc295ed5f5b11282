"""Frequency warps. A warp moves the corners of the mel triangles, so one power spectrum serves all."""

from typing import Literal, NamedTuple

import numpy as np

from wakeheads.frontend.settings import LOWEST_HZ, FeatureSettings

ALPHAS = tuple(round(0.8 + 0.02 * step, 2) for step in range(21))
UNWARPED = ALPHAS.index(1.0)
CONTROL_KNOTS = 6

WarpFamily = Literal["kaldi", "htk", "control"]


class Warp(NamedTuple):
    """Straight lines through the points (before[i], after[i]), in Hz."""

    before: tuple[float, ...]
    after: tuple[float, ...]

    def of_mel(self, mel: np.ndarray) -> np.ndarray:
        return exact_mel(np.interp(_hertz(mel.astype(np.float64)), self.before, self.after))


def exact_mel(hertz: np.ndarray) -> np.ndarray:
    return 1127.0 * np.log1p(hertz / 700.0)


def _hertz(mel: np.ndarray) -> np.ndarray:
    return 700.0 * np.expm1(mel / 1127.0)


def _scaling(alpha: float, bottom: float, low: float, high: float, top: float) -> Warp | None:
    return None if alpha == 1 else Warp((bottom, low, high, top), (bottom, low / alpha, high / alpha, top))


def kaldi_warp(alpha: float, settings: FeatureSettings) -> Warp | None:
    nyquist = settings.sample_rate / 2
    return _scaling(alpha, LOWEST_HZ, 100 * max(1, alpha), (nyquist - 500) * min(1, alpha), nyquist)


def htk_warp(alpha: float, settings: FeatureSettings) -> Warp | None:
    """With the companion paper's cut-offs: 20 Hz and 85% of Nyquist."""
    nyquist, factor = settings.sample_rate / 2, 2 * alpha / (1 + alpha)
    return _scaling(alpha, 0, 20 * factor, 0.85 * nyquist * factor, nyquist)


def control_warp(alpha: float, settings: FeatureSettings) -> Warp | None:
    """A fixed random, monotonic warp that moves frequencies as far as HTK's does (RMS, in mel)."""
    if (model := htk_warp(alpha, settings)) is None:
        return None
    low, high = exact_mel(np.array([LOWEST_HZ, settings.sample_rate / 2]))
    grid, knots = np.linspace(low, high, 200), np.linspace(low, high, CONTROL_KNOTS + 2)
    size, random = np.linalg.norm(model.of_mel(grid) - grid), np.random.default_rng(round(1000 * alpha))
    while True:
        shifts = np.pad(random.normal(size=CONTROL_KNOTS), 1)
        moved = knots + shifts * size / np.linalg.norm(np.interp(grid, knots, shifts))
        if (np.diff(moved) > np.diff(knots) / 2).all():  # Squeezed further, a triangle could hold no FFT bin.
            return Warp(tuple(_hertz(knots)), tuple(_hertz(moved)))


def warp_set(family: WarpFamily, settings: FeatureSettings) -> list[Warp | None]:
    """A warp for each of `ALPHAS`. None is no warp."""
    make = {"kaldi": kaldi_warp, "htk": htk_warp, "control": control_warp}[family]
    return [make(alpha, settings) for alpha in ALPHAS]
