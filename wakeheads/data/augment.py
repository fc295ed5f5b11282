"""Random changes to a clip's samples and features."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

import numpy as np
import soxr
from msgspec import Meta, Struct, field
from scipy import signal

from wakeheads.constants import INT16_STEP

Random = np.random.Generator
Sounds = Callable[[Random], np.ndarray]  # Draws a recording.
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10_000)]
Speed = Annotated[float, Meta(ge=0.5, le=2)]

WEKWS_SPEEDS = (0.9, 1.0, 1.1)
NOISE_TABLE_SIZE = 2**20


class SpecAugment(Struct, frozen=True):
    num_t_mask: Count = 2
    num_f_mask: Count = 2
    max_t: Count = 50
    max_f: Count = 10

    def apply(self, features: np.ndarray, random: Random) -> None:
        """Zero some runs of frames and of coefficients in (frames, warps, dim), as wekws does."""
        for axis, masks, widest in ((0, self.num_t_mask, self.max_t), (2, self.num_f_mask, self.max_f)):
            for at, width in random.random((masks * bool(widest), 2)).tolist():
                start = int(at * features.shape[axis])
                features.swapaxes(0, axis)[start : start + 1 + int(width * widest)] = 0


class Augmentation(Struct, frozen=True):
    """The first five are wekws's entries under `dataset_conf`; it ignores the rest."""

    speed_perturb: bool = False
    reverb_prob: Share = 0.0
    noise_prob: Share = 0.0
    spec_aug: bool = False
    spec_aug_conf: SpecAugment = field(default_factory=SpecAugment)
    speed_range: tuple[Speed, Speed] | None = None
    snr_db: tuple[float, float] = (0.0, 20.0)
    gain_db: tuple[float, float] = (0.0, 0.0)
    lead_in_prob: Share = 0.0


@cache
def _noise_table(colour: float) -> np.ndarray:
    """Unit-power noise whose power falls as 1 / f^colour. Slices of it cost nothing; fresh noise would."""
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(NOISE_TABLE_SIZE))
    frequency = np.linspace(0, 1, len(spectrum))
    noise = np.fft.irfft(spectrum / np.maximum(frequency, 0.005) ** (colour / 2))
    return (noise / noise.std()).astype(np.float32)


def excerpt(sound: np.ndarray, length: int, random: Random) -> np.ndarray:
    """A random stretch, looped if the sound is too short."""
    if len(sound) < length:
        sound = np.resize(sound, length + len(sound))
    start = random.integers(len(sound) - length + 1)
    return sound[start : start + length]


def coloured_noise(random: Random) -> np.ndarray:
    return _noise_table(int(random.integers(5)) / 2)


def synthetic_room(random: Random, rate: int) -> np.ndarray:
    """A direct path and a tail of noise that decays by 60 dB in 0.1 to 0.7 s."""
    length = int(random.uniform(0.1, 0.7) * rate * 2 / 3)  # Cut at -40 dB.
    response = excerpt(_noise_table(0.5), length, random) * np.logspace(0, -2, length, dtype=np.float32)
    response *= 10 ** (random.uniform(-12, 3) / 20) / np.sqrt(_power(response) * length)
    response[0] = 1
    return response


def _power(samples: np.ndarray) -> float:
    return float(np.einsum("i,i", samples, samples)) / max(len(samples), 1) + 1e-12  # BLAS would start threads.


def change_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Plays faster, so higher too."""
    return samples if speed == 1 else soxr.resample(samples, speed, 1, quality="QQ")


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Keeps the clip's length, timing and power."""
    if not len(samples) or not len(response):
        return samples
    delay = int(np.abs(response).argmax())
    wet = signal.fftconvolve(samples, response)[delay : delay + len(samples)]
    return wet * (_power(samples) / _power(wet)) ** 0.5


def add_noise(samples: np.ndarray, sound: np.ndarray, snr_db: float, random: Random) -> np.ndarray:
    noise = excerpt(sound, len(samples), random)
    return samples + noise * (_power(samples) / _power(noise) / 10 ** (snr_db / 10)) ** 0.5


def dither(samples: np.ndarray, amount: float, random: Random) -> np.ndarray:
    """`amount` is in 16-bit steps. It is added once to the signal, where Kaldi adds it to each frame."""
    return samples + excerpt(_noise_table(0), len(samples), random) * (amount * INT16_STEP) if amount else samples


class Augmenter:
    """`others` draws audio without a keyword. It is the lead-in, and half the noise unless `noises` is given."""

    def __init__(
        self,
        settings: Augmentation,
        rate: int,
        others: Sounds | None = None,
        noises: Sounds | None = None,
        rooms: Sounds | None = None,
    ) -> None:
        self.settings = settings
        self.rate = rate
        self.others = others
        self.noises = noises
        self.rooms = rooms

    def __call__(self, samples: np.ndarray, random: Random) -> tuple[np.ndarray, int]:
        """The changed clip, and how many of its samples are lead-in."""
        settings, lead_in = self.settings, 0
        if settings.speed_perturb:
            speed = random.uniform(*settings.speed_range) if settings.speed_range else WEKWS_SPEEDS[random.integers(3)]
            samples = change_speed(samples, speed)
        if self.others and random.random() < settings.lead_in_prob:
            before = self.others(random)[-int(random.uniform(0.1, 1.5) * self.rate) :]
            samples, lead_in = np.concatenate([before, samples]), len(before)
        if random.random() < settings.reverb_prob:
            samples = reverberate(samples, self.rooms(random) if self.rooms else synthetic_room(random, self.rate))
        if random.random() < settings.noise_prob:
            snr_db = random.uniform(*settings.snr_db)
            if self.others and not self.noises and random.random() < 0.5:
                samples = add_noise(samples, self.others(random), snr_db + 8, random)  # Speech masks more than hiss.
            else:
                samples = add_noise(samples, (self.noises or coloured_noise)(random), snr_db, random)
        if any(settings.gain_db):
            samples = np.clip(samples * 10 ** (random.uniform(*settings.gain_db) / 20), -1, 1)
        return samples, lead_in
