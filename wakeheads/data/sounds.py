"""Made-up noise, music and rooms, for users who bring none of their own."""

from functools import cache

import numpy as np

Random = np.random.Generator

TABLE_SIZE = 2**20
TUNES = 16
SCALE = (0, 2, 4, 5, 7, 9, 11)  # Semitones of a major scale.


def power(samples: np.ndarray) -> float:
    """The mean square, and never 0."""
    return float(np.einsum("i,i", samples, samples)) / max(len(samples), 1) + 1e-12  # BLAS would start threads.


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def excerpt(sound: np.ndarray, length: int, random: Random) -> np.ndarray:
    """A random stretch, looped if the sound is too short."""
    if len(sound) < length:
        sound = np.resize(sound, length + len(sound))
    start = random.integers(len(sound) - length + 1)
    return sound[start : start + length]


@cache
def noise_table(colour: float) -> np.ndarray:
    """Unit-power noise whose power falls as 1 / f^colour. Slices of it cost nothing; fresh noise would."""
    spectrum = _white_spectrum()
    frequency = np.linspace(0, 1, len(spectrum))
    noise = np.fft.irfft(spectrum / np.maximum(frequency, 0.005) ** (colour / 2))
    return (noise / noise.std()).astype(np.float32)


@cache
def _white_spectrum() -> np.ndarray:
    return np.fft.rfft(np.random.default_rng(0).standard_normal(TABLE_SIZE))


def white_noise(length: int, random: Random) -> np.ndarray:
    return excerpt(noise_table(0), length, random)


def coloured_noise(random: Random) -> np.ndarray:
    """Between white and brown."""
    return noise_table(int(random.integers(5)) / 2)


def synthetic_room(random: Random, rate: int, seconds: float, tail_db: float) -> np.ndarray:
    """A direct path, and a tail of noise that is `tail_db` stronger and decays by 60 dB in `seconds`."""
    length = max(int(seconds * rate * 2 / 3), 1)  # Cut at -40 dB.
    colour = int(random.integers(2)) / 2
    response = excerpt(noise_table(colour), length, random) * np.logspace(0, -2, length, dtype=np.float32)
    response *= 10 ** (tail_db / 20) / np.sqrt(power(response) * length)
    response[0] = 1
    return response


def synthetic_music(random: Random, rate: int) -> np.ndarray:
    return _tune(int(random.integers(TUNES)), rate)


@cache
def _tune(seed: int, rate: int) -> np.ndarray:
    """Thirty-two beats of a bass, a chord and a melody, with a drum."""
    random = np.random.default_rng(seed)
    times = np.arange(int(random.uniform(0.2, 0.5) * rate), dtype=np.float32) / rate
    tonic = 55 * 2 ** random.uniform(0, 1)
    overtones = np.arange(1, 9, dtype=np.float32)
    beats = np.zeros((32, len(times)), np.float32)
    for octave in (0, 1, 1, 2, 3):
        timbre = (random.random(len(overtones)) / overtones).astype(np.float32)
        envelope = np.minimum(times / 0.01, 1) * np.exp(-times * random.uniform(0, 8))
        pitches = np.float32(tonic) * 2 ** (octave + np.array(SCALE, np.float32) / 12)
        partials = np.outer(pitches, overtones)
        waves = np.sin(2 * np.pi * partials[..., None] * times) * (partials < rate / 2)[..., None]
        notes = np.einsum("o,pot->pt", timbre, waves) * envelope
        beats += notes[random.integers(len(SCALE), size=len(beats))]
    beats[:: random.integers(1, 4)] += white_noise(len(times), random) * np.exp(-times * 30)
    return beats.ravel()
