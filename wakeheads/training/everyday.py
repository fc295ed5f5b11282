"""Keyword clips as a device hears them: in a stream, in a room, with other people talking.

Recorded keywords have silence around them and other speech mostly has none, and a network learns that.
So every clip is cut from its own silence and given new surroundings, whatever its label.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, convert

from wakeheads.data.augment import Share, Speed
from wakeheads.data.conditions import EverydayMix, Scene, Surroundings, change_speed
from wakeheads.data.sounds import Random
from wakeheads.data.words import is_one_word, part_of_word, speech_span
from wakeheads.training.examples import Example, Examples

NOT_A_KEYWORD = -1
MAX_REPEATS = 20

# Ranges, in seconds.
BEFORE, AFTER = (0.1, 0.9), (0.2, 0.4)
MUTED = (0.1, 1.2)


class Everyday(Struct, frozen=True, forbid_unknown_fields=True):
    """A config's `everyday_conf`.

    A keyword's clips are repeated until they are `keyword_share` of the fillers' number. `partial_prob` of
    them lose their start or their end, and count as fillers. `muted_prob` of all clips follow exact zeros.
    """

    mix: dict[str, Any] = {}  # Fields of `EverydayMix`.
    speed_range: tuple[Speed, Speed] = (0.85, 1.15)
    keyword_share: Annotated[float, Meta(ge=0, le=10)] = 0.15
    partial_prob: Share = 0.12
    muted_prob: Share = 0.04

    def __post_init__(self) -> None:
        self.conditions()

    def conditions(self) -> EverydayMix:
        defaults = asdict(EverydayMix())
        if unknown := self.mix.keys() - defaults.keys():
            raise ValueError(f"mix has no entry {min(unknown)}, but only {', '.join(defaults)}")
        mix = convert(self.mix, EverydayMix, strict=False)
        if not all(0 <= value <= 1 for value in asdict(mix).values() if isinstance(value, float)):
            raise ValueError("mix takes shares from 0 to 1")
        return mix


@dataclass(kw_only=True)
class EverydayExamples(Examples):
    """Targets are keyword columns. An example's `start` and `end` are the word's, if that is short enough to tell."""

    everyday: Everyday
    surroundings: Surroundings
    is_training: bool
    _spans: dict[int, tuple[int, int]] = field(default_factory=dict)

    cmvn_clips = 1500  # Each is dear to make.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._mix = self.everyday.conditions()
        if self.is_training:
            self.usable = np.repeat(self.usable, self._repeats())

    def _repeats(self) -> np.ndarray:
        """How often an epoch hears each usable clip."""
        labels = np.array(self.targets)[self.recordings.rows[self.usable]]
        wanted = self.everyday.keyword_share * (labels < 0).sum()
        repeats = np.ones(len(labels), int)
        for column in np.unique(labels[labels >= 0]):
            is_own = labels == column
            repeats[is_own] = np.clip(math.ceil(wanted / is_own.sum()), 1, MAX_REPEATS)
        return repeats

    def hear(self, clip: int, random: Random) -> Example:
        everyday, target = self.everyday, self.target(clip)
        scene = self._scene(clip)
        may_be_cut = self.is_training and is_one_word(scene, self.settings.sample_rate)
        if may_be_cut and random.random() < everyday.partial_prob:
            scene, target = part_of_word(scene, random), NOT_A_KEYWORD
        before, after = self._samples(BEFORE, random), self._samples(AFTER, random)
        scene = _framed(scene, before, after)
        scene = scene.with_samples(change_speed(scene.samples, random.uniform(*everyday.speed_range)))
        scene = self._mix(scene, self.surroundings, random)
        scene = scene.cut(max(scene.start - before, 0), scene.end + after)
        if random.random() < everyday.muted_prob:
            scene = scene.padded(self._samples(MUTED, random), 0)
        return Example(scene.samples, target, scene.start, scene.end)

    typical = hear

    def _samples(self, seconds: tuple[float, float], random: Random) -> int:
        return int(random.uniform(*seconds) * self.settings.sample_rate)

    def _scene(self, clip: int) -> Scene:
        samples, rate = self.recordings[clip], self.settings.sample_rate
        if clip not in self._spans:
            self._spans[clip] = speech_span(samples, rate)
        return Scene(samples, *self._spans[clip])


def _framed(scene: Scene, before: int, after: int) -> Scene:
    """The speech with so many samples on either side: its own as far as it has them, and then zeros."""
    scene = scene.cut(max(scene.start - before, 0), scene.end + after)
    return scene.padded(before - scene.start, after - (len(scene.samples) - scene.end))
