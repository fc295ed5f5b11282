"""Random changes to a clip's samples and features."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from wakeheads.constants import INT16_STEP
from wakeheads.data.conditions import Sounds, change_speed, reverberate
from wakeheads.data.sounds import Random, coloured_noise, excerpt, power, synthetic_room, white_noise

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10_000)]
Speed = Annotated[float, Meta(ge=0.5, le=2)]

WEKWS_SPEEDS = (0.9, 1.0, 1.1)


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


def add_noise(samples: np.ndarray, sound: np.ndarray, snr_db: float, random: Random) -> np.ndarray:
    noise = excerpt(sound, len(samples), random)
    return samples + noise * (power(samples) / power(noise) / 10 ** (snr_db / 10)) ** 0.5


def dither(samples: np.ndarray, amount: float, random: Random) -> np.ndarray:
    """`amount` is in 16-bit steps. It is added once to the signal, where Kaldi adds it to each frame."""
    return samples + white_noise(len(samples), random) * (amount * INT16_STEP) if amount else samples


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
            samples = reverberate(samples, self.rooms(random) if self.rooms else self._room(random))
        if random.random() < settings.noise_prob:
            snr_db = random.uniform(*settings.snr_db)
            if self.others and not self.noises and random.random() < 0.5:
                samples = add_noise(samples, self.others(random), snr_db + 8, random)  # Speech masks more than hiss.
            else:
                samples = add_noise(samples, (self.noises or coloured_noise)(random), snr_db, random)
        if any(settings.gain_db):
            samples = np.clip(samples * 10 ** (random.uniform(*settings.gain_db) / 20), -1, 1)
        return samples, lead_in

    def _room(self, random: Random) -> np.ndarray:
        return synthetic_room(random, self.rate, seconds=random.uniform(0.1, 0.7), tail_db=random.uniform(-12, 3))
