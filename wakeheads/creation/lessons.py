"""Batches for distillation: the encoder hears speech in a room, and must tell what Whisper makes of it clean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wakeheads.backbones.clips import Clips
from wakeheads.constants import INT16_STEP
from wakeheads.creation.teacher import FRAME_SAMPLES
from wakeheads.data.conditions import EverydayMix, Scene, Surroundings, change_pace, change_speed
from wakeheads.data.sounds import Random, log_uniform
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.warps import kaldi_warp
from wakeheads.training.batches import Epoch

FEATURES = FeatureSettings("fbank", num_mel_bins=48, left_context=5, frame_skip=4)
LESSON_FRAMES = 125
LAG_FRAMES = 4  # The encoder answers 160 ms late, so that it hears a little of what follows.
SPEEDS, PACES, PACE_SHARE = (0.85, 1.2), (0.75, 1.45), 0.25
WARPS = (0.9, 0.95, 1.0, 1.0, 1.05, 1.1)
MIX = EverydayMix(before=0, after=0, talker=0.45)  # Clips follow each other already.


class Lesson(NamedTuple):
    features: Tensor  # (frames, dim)
    clips: Clips
    targets: Tensor  # (clips, LESSON_FRAMES - LAG_FRAMES, teacher's width)


@dataclass
class Lessons:
    """Random stretches of the teacher's audio and targets. `identity` stands for where they came from."""

    audio: np.ndarray
    targets: np.ndarray
    surroundings: Surroundings
    identity: str
    last_epoch_differs = False

    def __post_init__(self) -> None:
        self._front_ends = [FrontEnd(FEATURES, [kaldi_warp(alpha, FEATURES)]) for alpha in WARPS]

    @property
    def seconds(self) -> float:
        return len(self.audio) * FEATURES.frame_seconds

    def fingerprint(self) -> str:
        return self.identity

    def batches(self, epoch: Epoch) -> Sequence[Callable[[], Lesson]]:
        return [partial(self._batch, epoch, share) for share in epoch.shares(len(self.audio) // LESSON_FRAMES)]

    def _batch(self, epoch: Epoch, numbers: np.ndarray) -> Lesson:
        randoms = (np.random.default_rng([epoch.seed, epoch.number, number]) for number in numbers)
        features, targets = zip(*epoch.map(self.draw, randoms), strict=True)
        device = epoch.processes.device
        return Lesson(
            features=torch.from_numpy(np.concatenate(features)).to(device),
            clips=Clips(torch.full((len(numbers),), LESSON_FRAMES), device=device),
            targets=torch.from_numpy(np.stack(targets)).to(device).float(),
        )

    def draw(self, random: Random) -> tuple[np.ndarray, np.ndarray]:
        """One lesson's features and targets."""
        speed = log_uniform(random, *SPEEDS)
        pace = log_uniform(random, *PACES) if random.random() < PACE_SHARE else 1
        needed = int(LESSON_FRAMES * speed * pace) + 2
        frames = (random.integers(len(self.audio)) + np.arange(needed)) % len(self.audio)
        samples = change_speed(self.audio[frames].ravel() * np.float32(INT16_STEP), speed)
        if pace != 1:
            samples = change_pace(samples, FEATURES.sample_rate, pace)
        samples = samples[: LESSON_FRAMES * FRAME_SAMPLES]
        heard = MIX(Scene(samples, 0, len(samples)), self.surroundings, random)
        front_end = self._front_ends[random.integers(len(self._front_ends))]
        told = np.round(np.arange(LESSON_FRAMES - LAG_FRAMES) * speed * pace).astype(int)
        return front_end(heard.samples), self.targets[frames[told]]


def squared_error(model: nn.Module, lesson: Lesson) -> Tensor:
    outputs = model(lesson.features, lesson.clips)[0].view(len(lesson.targets), LESSON_FRAMES, -1)
    return nn.functional.mse_loss(outputs[:, LAG_FRAMES:].float(), lesson.targets, reduction="none").mean(dim=(1, 2))
