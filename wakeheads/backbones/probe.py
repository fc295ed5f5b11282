"""Telling networks apart by what they do, where their weights alone do not say."""

import hashlib

import numpy as np

from wakeheads.backbones.engines.interface import Engine

PROBE_SECONDS = 4
PROJECTIONS, PROJECTION_STEP = 6, 0.01


def probe_signal(sample_rate: int, seconds: int = PROBE_SECONDS) -> np.ndarray:
    """A gliding buzz in bursts, over noise. Heads record what it gives, so it must not change."""
    time = np.arange(seconds * sample_rate) / sample_rate
    phase = 2 * np.pi * (140 * time + 8 * np.sin(5 * time))
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 13))
    noise = _fixed_noise(len(time))
    return (0.1 * buzz * np.sin(9 * time) ** 2 + 0.02 * noise).astype(np.float32)


def _fixed_noise(count: int) -> np.ndarray:
    """Uniform in ±1, and the same in every release of NumPy, which its generators need not be."""
    return np.frombuffer(hashlib.shake_128(b"probe").digest(2 * count), "<i2") / 2**15


def probe_outputs(engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    posteriors, hidden, _ = engine.batch([probe_signal(engine.sample_rate)])
    return posteriors, hidden[:, : engine.hidden_dim]


def behaviour_digest(outputs: tuple[np.ndarray, np.ndarray]) -> str:
    """A digest of a few coarse projections, so that another machine's rounding leaves it alone."""
    summary = []
    for values in outputs:
        flat = values.astype(np.float64).ravel()
        directions = _fixed_noise(PROJECTIONS * len(flat)).reshape(PROJECTIONS, -1)
        projections = directions @ flat / (np.linalg.norm(flat) or 1)
        summary += [*values.shape, *(round(value / PROJECTION_STEP) for value in projections.tolist())]
    return digest_of(repr(summary).encode())


def digest_of(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
