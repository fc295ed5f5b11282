"""The constant matrices of Kaldi's front end: window, mel filters and cepstral transform.

wekws computes them in float32, and its models hear the difference from exact ones. So each step
here is rounded to float32 too.
"""

from collections.abc import Callable

import numpy as np

from wakeheads.frontend.settings import LOWEST_HZ, FeatureSettings
from wakeheads.frontend.warps import Warp, exact_mel

SAMPLE_SCALE = 32768.0
PREEMPHASIS = 0.97
LOG_FLOOR = float(np.finfo(np.float32).eps)
LIFTER = 22

# Where torch's 400-point Povey window is not correctly rounded: sample, and units in the last place.
# Leaving these out changes the FFT's rounding noise, and an 80-bin model's posteriors by 5e-4.
POVEY_400_LAST_BITS = {
    19: -12,
    68: -1,
    70: 1,
    150: -1,
    155: -1,
    158: -1,
    235: -1,
    267: 1,
    282: 1,
    329: -1,
    337: -1,
    358: 2,
}


def _rounded(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """NumPy's own float32 functions differ between processors; rounding the float64 result does not."""
    return function(x.astype(np.float64)).astype(np.float32)


def _count(n: int) -> np.ndarray:
    return np.arange(n, dtype=np.float32)


def window(settings: FeatureSettings) -> np.ndarray:
    size = settings.window_samples
    cos = _rounded(np.cos, _count(size) * (2 * np.pi / (size - 1)))
    shapes = {
        "povey": _rounded(lambda x: x ** float(np.float32(0.85)), 0.5 - 0.5 * cos),
        "hanning": 0.5 - 0.5 * cos,
        "hamming": 0.54 - 0.46 * cos,
        "blackman": np.blackman(size),
        "rectangular": np.ones(size),
    }
    values = shapes[settings.window_type].astype(np.float32)
    if (settings.window_type, size) == ("povey", 400):
        values.view(np.int32)[list(POVEY_400_LAST_BITS)] += list(POVEY_400_LAST_BITS.values())
    return values


def to_mel(hertz: np.ndarray) -> np.ndarray:
    return 1127.0 * _rounded(np.log, 1 + hertz / 700.0)


def mel_filters(settings: FeatureSettings, warp: Warp | None = None) -> np.ndarray:
    """(mel bins, fft_size / 2) triangles. The Nyquist bin has no weight, so it is left out."""
    low, high = exact_mel(np.array([LOWEST_HZ, settings.sample_rate / 2])).tolist()
    corners = low + _count(settings.num_mel_bins + 2) * ((high - low) / (settings.num_mel_bins + 1))
    if warp:
        corners = warp.of_mel(corners).astype(np.float32)
    left, centre, right = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    bins = to_mel(_count(settings.fft_size // 2) * (settings.sample_rate / settings.fft_size))
    return np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)).clip(min=0)


def cepstral_transform(settings: FeatureSettings) -> np.ndarray:
    """(num_ceps, mel bins): the orthonormal DCT-II with the lifter folded in. No rows for fbank."""
    bins = settings.num_mel_bins
    order = _count(settings.num_ceps if settings.kind == "mfcc" else 0)[:, None]
    dct = _rounded(np.cos, (_count(bins) + 0.5) * (np.pi / bins) * order) * (2 / bins) ** 0.5
    dct[:1] = bins**-0.5
    return dct * (1 + LIFTER / 2 * _rounded(np.sin, np.pi * order / LIFTER))
