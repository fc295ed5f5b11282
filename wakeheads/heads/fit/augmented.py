"""The train clips as they would sound in a room, run through the frozen backbone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.frames import END, START, Frames, whole_clips
from wakeheads.data.conditions import EverydayMix, Scene, Surroundings, change_speed
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random
from wakeheads.data.words import is_one_word, part_of_word, speech_span
from wakeheads.parallel import thread_map

Result = TypeVar("Result")
Kind = Literal["clean", "room"]

CLIPS_PER_TASK = 16
HOURS = {"clean": 24, "room": 3}  # The most that a round draws, which bounds the time.
NOT_A_KEYWORD = -1
SPEED = (0.85, 1.15)
SILENCE_SECONDS = (0.2, 2.0)


class Heard(NamedTuple):
    """The backbone's outputs for some clips, and the label and samples of each as it now sounds."""

    frames: Frames
    labels: np.ndarray
    waves: Sequence[np.ndarray] = ()

    @property
    def frame_counts(self) -> np.ndarray:
        return self.frames.segments[:, END] - self.frames.segments[:, START]


@dataclass
class AugmentedClips:
    """`labels` has each clip's dictionary id. Fillers are also the speech that is mixed in.

    Keywords and other clips get the same conditions, so that a condition says nothing of the label. A `muted` share
    start or end in exact zeros, as when a microphone is switched on or off. A `partial` share of the single words
    lose their start or their end, and then count as fillers.
    """

    backbone: Backbone
    recordings: Recordings
    labels: np.ndarray
    workers: int = 0
    mix: EverydayMix = field(default_factory=lambda: EverydayMix(talker=0.5))
    muted: float = 0.1
    partial: float = 0.1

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
            waves, labels = [self.recordings[clip] for clip in own], self.labels[own]
            if kind == "room":
                for place, samples in enumerate(waves):
                    if (part := self._perhaps_a_part(samples, random)) is not None:
                        samples, labels[place] = part, NOT_A_KEYWORD
                    waves[place] = self._in_a_room(samples, surroundings, random)
            posteriors, hidden, counts = self.backbone.engine.batch(waves)
            return collect(Heard(Frames(posteriors, hidden, whole_clips(counts, own)), labels, waves))

        return thread_map(task, range(0, len(clips), CLIPS_PER_TASK), self.workers)

    def _perhaps_a_part(self, samples: np.ndarray, random: Random) -> np.ndarray | None:
        if random.random() >= self.partial:
            return None
        rate = self.backbone.sample_rate
        scene = Scene(samples, *speech_span(samples, rate))
        return part_of_word(scene, random).samples if is_one_word(scene, rate) else None

    def _in_a_room(self, samples: np.ndarray, surroundings: Surroundings, random: Random) -> np.ndarray:
        scene = Scene.of(change_speed(samples, random.uniform(*SPEED)), surroundings.rate)
        scene = self.mix(scene, surroundings, random)
        silences = random.uniform(*SILENCE_SECONDS, 2) * (random.random(2) < self.muted / 2)
        return scene.padded(*(silences * surroundings.rate).astype(int)).samples
