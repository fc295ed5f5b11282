"""A phrase's takes, and things that are not quite it, as a device might hear them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wakeheads.constants import INT16_STEP
from wakeheads.creation.networks import AlwaysOn
from wakeheads.data.conditions import Scene, Surroundings, change_pace, change_speed
from wakeheads.data.sounds import Random, log_uniform, power
from wakeheads.heads.verifier.whisper import RATE

BEFORE_END, AFTER_END = int(2.6 * RATE), int(0.6 * RATE)
FADE_SAMPLES = RATE // 100
PART_SHARES, HALF_SHARES = (0.35, 0.65), (0.4, 0.55)
FIRST_HALVES = 2 / 3  # They wake a detector more often than second ones.
FOLDS, BOTH_FOLDS = (0, 1), -1


@dataclass(frozen=True)
class Take:
    """Speech without pauses at its ends. A take and all that is made of it stay in one `fold`.

    Only a similar phrase has a `text`.
    """

    samples: np.ndarray
    text: str = ""
    fold: int = 0


class Copy(NamedTuple):
    """`BEFORE_END` samples up to the end of the speech, and `AFTER_END` more. Thousands are kept, so in 16 bits."""

    pcm: np.ndarray
    half_states: np.ndarray
    fold: int
    text: str = ""

    @property
    def samples(self) -> np.ndarray:
        return self.pcm * np.float32(INT16_STEP)

    @property
    def states(self) -> np.ndarray:
        return self.half_states.astype(np.float32)


def heard(scene: Scene, fold: int, encoder: AlwaysOn) -> Copy:
    padded = scene.padded(BEFORE_END, AFTER_END)
    samples = padded.samples[padded.end - BEFORE_END : padded.end + AFTER_END]
    pcm = np.round(samples / INT16_STEP).clip(-(2**15), 2**15 - 1).astype(np.int16)
    return Copy(pcm, encoder.states(pcm).astype(np.float16), fold)


def in_silence(speech: np.ndarray) -> Scene:
    """With room for conditions to fill."""
    return Scene(speech, 0, len(speech)).padded(max(BEFORE_END - len(speech), 0), AFTER_END)


def another_voice(
    speech: np.ndarray, random: Random, paces: tuple[float, float], pitches: tuple[float, float]
) -> np.ndarray:
    pace, pitch = log_uniform(random, *paces), log_uniform(random, *pitches)
    return change_speed(change_pace(speech, RATE, pace / pitch), pitch)


def spoiled(speech: np.ndarray, surroundings: Surroundings, random: Random) -> np.ndarray:
    """Not the phrase, but in its voice: a part, alone or completed by other speech; its parts swapped; or reversed."""
    cut = int(len(speech) * random.uniform(*PART_SHARES))
    start, end = faded(speech[:cut]), faded(speech[cut:])
    other = faded(surroundings.unbroken_speech(len(end), random)) * power(speech) ** 0.5
    choices: Sequence[list[np.ndarray]] = ([start], [end], [start, other], [other, end], [end, start], [speech[::-1]])
    return np.concatenate(choices[int(random.integers(len(choices)))])


def half(speech: np.ndarray, random: Random) -> np.ndarray:
    cut = int(len(speech) * random.uniform(*HALF_SHARES))
    return faded(speech[:cut] if random.random() < FIRST_HALVES else speech[cut:])


def faded(samples: np.ndarray) -> np.ndarray:
    """A click at a cut would tell it apart."""
    places = np.arange(len(samples), dtype=np.float32)
    return samples * np.minimum(np.minimum(places, places[::-1]) / FADE_SAMPLES, 1)
