"""The train clips as they would sound in a room, run through the frozen backbone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.data.conditions import EverydayMix, Scene, Surroundings, change_speed
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random
from wakeheads.parallel import thread_map

Result = TypeVar("Result")
Kind = Literal["clean", "room"]

CLIPS_PER_TASK = 16
HOURS = {"clean": 24, "room": 3}  # The most that a round draws, which bounds the time.
SPEED = (0.85, 1.15)
SILENCE_SECONDS = (0.2, 2.0)


class Heard(NamedTuple):
    """The backbone's outputs for some clips, and the label of each as it now sounds."""

    frames: Frames
    labels: np.ndarray


@dataclass
class AugmentedClips:
    """`labels` has each clip's dictionary id. Fillers are also the speech that is mixed in.

    Keywords and other clips get the same conditions, so that a condition says nothing of the label. A `muted` share
    start or end in exact zeros, as when a microphone is switched on or off.
    """

    backbone: Backbone
    recordings: Recordings
    labels: np.ndarray
    workers: int = 0
    mix: EverydayMix = field(default_factory=EverydayMix)
    muted: float = 0.1

    def choose(self, kind: Kind, seed: tuple[int, ...]) -> np.ndarray:
        """Every clip, or of a large list a random part in which the rarer labels are kept whole."""
        random, sizes = np.random.default_rng(seed), self.recordings.sizes
        groups = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        room, chosen = HOURS[kind] * 3600 * self.backbone.sample_rate, []
        for done, group in enumerate(sorted(groups, key=lambda clips: sizes[clips].sum())):
            shuffled = random.permutation(group)
            chosen.append(shuffled[np.cumsum(sizes[shuffled]) <= room / (len(groups) - done)])
            room -= sizes[chosen[-1]].sum()
        return np.sort(np.concatenate(chosen))

    def scan(
        self, clips: np.ndarray, kind: Kind, seed: tuple[int, ...], collect: Callable[[Heard], Result]
    ) -> Iterator[Result]:
        """`collect` runs in the workers. The audio depends on the seed, and not on their number."""
        surroundings = Surroundings(self.backbone.sample_rate, speech=self.recordings.sounds(self.labels < 0))

        def task(start: int) -> Result:
            random, own = np.random.default_rng([*seed, start]), clips[start : start + CLIPS_PER_TASK]
            waves = [self.recordings[clip] for clip in own]
            if kind == "room":
                waves = [self._in_a_room(samples, surroundings, random) for samples in waves]
            posteriors, hidden, counts = self.backbone.engine.batch(waves)
            return collect(Heard(Frames(posteriors, hidden, whole_clips(counts, own)), self.labels[own]))

        return thread_map(task, range(0, len(clips), CLIPS_PER_TASK), self.workers)

    def _in_a_room(self, samples: np.ndarray, surroundings: Surroundings, random: Random) -> np.ndarray:
        scene = Scene.of(change_speed(samples, random.uniform(*SPEED)), surroundings.rate)
        scene = self.mix(scene, surroundings, random)
        silences = random.uniform(*SILENCE_SECONDS, 2) * (random.random(2) < self.muted / 2)
        return scene.padded(*(silences * surroundings.rate).astype(int)).samples
