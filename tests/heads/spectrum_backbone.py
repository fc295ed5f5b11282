"""A backbone that knows where a sound is but not which, and whose hidden states show which."""

SOURCE = """
import numpy as np
import wakeheads as wh

HOP = RATE // 50


def detect(samples):
    spectra = np.abs(np.fft.rfft(samples[: len(samples) // HOP * HOP].reshape(-1, HOP) * np.hanning(HOP))) ** 2
    bands = spectra[:, 8:68].reshape(-1, 20, 3).sum(axis=2)
    energy = bands.sum(axis=1, keepdims=True)
    return np.tile(0.5 * energy / (energy.max(initial=0) + 1e-20), 2), bands / (energy + 1e-20)


backbone = wh.Backbone.from_callable(detect, RATE, 0.02, keywords=["hey snips", "other word"])
"""


def write_spectrum_backbone(path, rate=16000):
    path.write_text(SOURCE.replace("RATE", str(rate)))
    return path
