"""Hours of sound without the keyword, as both networks hear it. Heads are trained against it and calibrated on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.creation.networks import FRAMES_PER_STEP, AlwaysOn
from wakeheads.data.conditions import Scene, Surroundings
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random
from wakeheads.heads.verifier.excerpts import STEP_SAMPLES, excerpt_before
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.parallel import progress, thread_map

TRACK_SAMPLES = 60 * RATE
KEPT_STEPS = 15  # Of each excerpt: the part that a head usually reads.
STEP_SECONDS = STEP_SAMPLES / RATE

Hear = Callable[[np.ndarray], np.ndarray]
Change = Callable[[Scene, Surroundings, Random], Scene]


@dataclass(frozen=True)
class Background:
    """A row for each step of 80 ms: the always-on encoder's later state in it, and Whisper's, if it is needed."""

    encoder: np.ndarray
    whisper: np.ndarray

    @property
    def hours(self) -> float:
        return len(self.encoder) * STEP_SECONDS / 3600

    def without_whisper(self) -> "Background":
        return Background(self.encoder, np.zeros((len(self.encoder), 0), np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Background"]) -> "Background":
        return cls(np.concatenate([part.encoder for part in parts]), np.concatenate([part.whisper for part in parts]))

    @classmethod
    def of(cls, samples: np.ndarray, encoder: AlwaysOn, verifier: Hear | None) -> "Background":
        states = encoder.states(samples)[FRAMES_PER_STEP - 1 :: FRAMES_PER_STEP]
        if verifier is None:
            return cls(states, states).without_whisper()
        ends = range(KEPT_STEPS, len(states) + KEPT_STEPS, KEPT_STEPS)
        steps = [verifier(excerpt_before(samples, end * STEP_SAMPLES))[-KEPT_STEPS:] for end in ends]
        return cls(states, np.concatenate(steps)[: len(states)])


def hear_background(
    recordings: Recordings,
    clips: np.ndarray,
    encoder: AlwaysOn,
    verifier: Hear | None,
    change: Change,
    surroundings: Surroundings,
    workers: int = 0,
) -> Background:
    """These clips in their order, each changed, as tracks of about a minute."""

    def hear(track: list[int]) -> tuple[Background, int]:
        scenes = (change(Scene.of(recordings[clip], RATE), surroundings, np.random.default_rng(clip)) for clip in track)
        samples = np.concatenate([scene.samples for scene in scenes])
        long_enough = np.pad(samples, (0, max(2 * STEP_SAMPLES - len(samples), 0)))
        return Background.of(long_enough, encoder, verifier), len(track)

    parts = []
    with progress("hear the background", len(clips), "clip") as bar:
        for part, count in thread_map(hear, _tracks(clips, recordings.sizes), workers):
            parts.append(part)
            bar.update(count)
    return Background.joined(parts)


def _tracks(clips: np.ndarray, sizes: np.ndarray) -> Iterator[list[int]]:
    minutes = np.cumsum(sizes[clips]) // TRACK_SAMPLES
    for track in np.split(clips, np.flatnonzero(np.diff(minutes)) + 1):
        yield track.tolist()
