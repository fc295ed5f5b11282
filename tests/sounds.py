"""Made-up keywords. This needs no torch, so tests on a small device can use it."""

import numpy as np

RATE = 16_000


def sound(random, seconds, word=-1):
    """Noise, with a rising or falling tone for keyword 0 or 1 and a steady one for filler."""
    time = np.arange(int(seconds * RATE)) / RATE
    slope, middle = {0: 2500, 1: -2500, -1: 0}[word], random.uniform(0.5, 0.7) * seconds
    tone = np.sin(2 * np.pi * (random.uniform(1200, 2000) * time + slope * (time - middle) ** 2))
    samples = 0.3 * tone * np.exp(-(((time - middle) / 0.1) ** 2)) + random.normal(0, 0.01, len(time))
    return (np.round(samples * 32768) / 32768).astype(np.float32)
