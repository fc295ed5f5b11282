"""Clean and augmented copies of a list, run through the frozen backbone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from msgspec import structs

from wakeheads.backbones.engines.compiled import Engine
from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.data.augment import Augmentation, Augmenter, Random
from wakeheads.data.recordings import Recordings
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import warp_set
from wakeheads.parallel import thread_map

Result = TypeVar("Result")
Kind = Literal["clean", "speed", "warp"]  # Resampled, or vocal-tract warped at another tempo.

CLIPS_PER_TASK = 16
HOURS = {"clean": 24, "speed": 3, "warp": 3}  # The most that a copy holds, which bounds the time.
LEAD_OUT_SECONDS = 0.25
TEMPO = (0.8, 1.25)
WARPS = slice(3, 18)  # Factors 0.86 to 1.14.
WARP_CHANGES = Augmentation(noise_prob=0.5, snr_db=(5, 25), gain_db=(-15, 8), reverb_prob=0.1)
SPEED_CHANGES = structs.replace(WARP_CHANGES, speed_perturb=True, speed_range=(0.85, 1.15))


@dataclass
class Copies:
    """`labels` has each clip's dictionary id. Fillers are also the speech that is mixed in.

    A `surround` share of clips get other audio before them, and as many get some after. A live stream has no
    edges, so a head must not learn to need a clip's start or its end.
    """

    engine: Engine
    recordings: Recordings
    labels: np.ndarray
    workers: int = 0
    surround: float = 0.2

    def __post_init__(self) -> None:
        settings = self.engine.settings
        self._plain = FrontEnd(settings)
        self._warped = [FrontEnd(settings, [warp]) for warp in warp_set("kaldi", settings)[WARPS]]

    def choose(self, kind: Kind, seed: tuple[int, ...]) -> np.ndarray:
        """Every clip, or of a large list a random part in which the rarer labels are kept whole."""
        random, sizes = np.random.default_rng(seed), self.recordings.sizes
        groups = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        room, chosen = HOURS[kind] * 3600 * self.engine.settings.sample_rate, []
        for done, group in enumerate(sorted(groups, key=lambda clips: sizes[clips].sum())):
            shuffled = random.permutation(group)
            chosen.append(shuffled[np.cumsum(sizes[shuffled]) <= room / (len(groups) - done)])
            room -= sizes[chosen[-1]].sum()
        return np.sort(np.concatenate(chosen))

    def scan(
        self,
        clips: np.ndarray,
        kind: Kind,
        seed: tuple[int, ...],
        collect: Callable[[Frames], Result],
        changes: Augmentation | None = None,
    ) -> Iterator[Result]:
        """`collect` runs in the workers. The copy depends on the seed, and not on their number."""
        changes = changes or structs.replace(
            SPEED_CHANGES if kind == "speed" else WARP_CHANGES, lead_in_prob=self.surround
        )
        rate, others = self.engine.settings.sample_rate, self.recordings.sounds(self.labels < 0)
        augmenter = Augmenter(changes, rate, others)

        def changed(samples: np.ndarray, random: Random) -> np.ndarray:
            if others and random.random() < changes.lead_in_prob:
                samples = np.concatenate([samples, others(random)[: int(LEAD_OUT_SECONDS * rate)]])
            return augmenter(samples, random)[0]

        def task(start: int) -> Result:
            random, own = np.random.default_rng([*seed, start]), clips[start : start + CLIPS_PER_TASK]
            waves = [
                self.recordings[clip] if kind == "clean" else changed(self.recordings[clip], random) for clip in own
            ]
            if kind == "warp":
                features, counts = _change_tempo(*self._warped[random.integers(len(self._warped))].batch(waves), random)
            else:
                features, counts = self._plain.batch(waves)
            return collect(Frames(*self.engine.from_features(features, counts), whole_clips(counts, own)))

        return thread_map(task, range(0, len(clips), CLIPS_PER_TASK), self.workers)


def _change_tempo(features: np.ndarray, counts: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Repeat or drop frames evenly, which leaves the pitch alone."""
    new_counts = np.ceil(counts * random.uniform(*TEMPO, len(counts))).astype(np.int64)
    clips = zip(np.cumsum(counts) - counts, counts, new_counts, strict=True)
    rows = [start + (np.arange(new) + 0.5) * old // new for start, old, new in clips if new]
    return features[np.concatenate([[], *rows]).astype(np.int64)], new_counts
