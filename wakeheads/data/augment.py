"""wekws's kinds of augmentation, of a clip's samples and of its features."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from wakeheads.constants import INT16_STEP
from wakeheads.data.conditions import Scene, Sounds, Surroundings, change_speed
from wakeheads.data.sounds import Random, white_noise

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10_000)]
Speed = Annotated[float, Meta(ge=0.5, le=2)]

WEKWS_SPEEDS = (0.9, 1.0, 1.1)
LEAD_IN_SECONDS = (0.1, 1.5)
ROOM_SECONDS, ROOM_TAIL_DB = (0.1, 0.7), (-12, 3)
SPEECH_MASKS_DB = 8  # How much more than hiss another talker hides.


class SpecAugment(Struct, frozen=True):
    num_t_mask: Count = 2
    num_f_mask: Count = 2
    max_t: Count = 50
    max_f: Count = 10

    def apply(self, features: np.ndarray, random: Random, frame_skip: int = 1) -> None:
        """Zero some runs of frames and of coefficients in (frames, warps or context, dim), as wekws does."""
        max_frames = math.ceil(self.max_t / frame_skip)
        for axis, masks, widest in ((0, self.num_t_mask, max_frames), (2, self.num_f_mask, self.max_f)):
            for at, width in random.random((masks if widest else 0, 2)).tolist():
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
        self.surroundings = Surroundings(rate, others, noises, rooms)

    def __call__(self, samples: np.ndarray, random: Random) -> tuple[np.ndarray, int]:
        """The changed clip, and how many of its samples are lead-in."""
        settings, around, lead_in = self.settings, self.surroundings, 0
        if settings.speed_perturb:
            speed = random.uniform(*settings.speed_range) if settings.speed_range else WEKWS_SPEEDS[random.integers(3)]
            samples = change_speed(samples, speed)
        if around.speech and random.random() < settings.lead_in_prob:
            before = around.speech(random)[-int(random.uniform(*LEAD_IN_SECONDS) * around.rate) :]
            samples, lead_in = np.concatenate([before, samples]), len(before)
        scene = Scene(samples, 0, len(samples))
        if random.random() < settings.reverb_prob:
            scene = around.room(scene, random, random.uniform(*ROOM_SECONDS), random.uniform(*ROOM_TAIL_DB))
        if random.random() < settings.noise_prob:
            snr_db = random.uniform(*settings.snr_db)
            if around.speech and not around.noises and random.random() < 0.5:
                scene = around.talker(scene, random, snr_db + SPEECH_MASKS_DB)
            else:
                scene = around.noise(scene, random, snr_db)
        if any(settings.gain_db):
            scene = around.gain(scene, random, random.uniform(*settings.gain_db))
        return scene.samples, lead_in
