"""The copies that one phrase's heads are trained on. Both classes get the same voices and the same conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.creation.copies import Copy, Take, another_voice, faded, heard, in_silence, spoiled
from wakeheads.creation.method import Method
from wakeheads.creation.networks import AlwaysOn
from wakeheads.creation.sources import Material
from wakeheads.data.conditions import Surroundings
from wakeheads.data.sounds import Random
from wakeheads.parallel import progress, thread_map

Alter = Callable[[np.ndarray, Random], np.ndarray]


@dataclass
class Copier:
    encoder: AlwaysOn
    surroundings: Surroundings
    method: Method
    seed: int
    workers: int = 0

    def examples(self, material: Material, others: Sequence[Take] = ()) -> tuple[list[Copy], list[Copy]]:
        """The positives and the negatives. `others` are takes of other phrases."""
        method = self.method
        sources = [takes for takes in (material.synthetic, material.recorded) if takes]
        positives = [job for takes in sources for job in _jobs(takes, method.keyword_copies, _unaltered)]
        negatives = [
            *_jobs(material.near, method.near_copies, _unaltered),
            *_jobs(others, method.other_copies, _unaltered),
            *(job for takes in sources for job in _jobs(takes, method.spoiled_copies, self._spoil)),
            *_jobs(sources[0], method.other_copies, self._replace),
        ]
        jobs, copies = [*positives, *negatives], []
        with progress(f"hear {material.phrase} in rooms", len(jobs), "clip") as bar:
            for copy in thread_map(self._copy, enumerate(jobs), self.workers):
                copies.append(copy)
                bar.update()
        return copies[: len(positives)], copies[len(positives) :]

    def _copy(self, job: tuple[int, tuple[Take, Alter]]) -> Copy:
        number, (take, alter) = job
        random = np.random.default_rng([self.seed, number])
        speech = another_voice(alter(take.samples, random), random, self.method.paces, self.method.pitches)
        return heard(self.method.mix(in_silence(speech), self.surroundings, random), take.fold, self.encoder)

    def _spoil(self, speech: np.ndarray, random: Random) -> np.ndarray:
        return spoiled(speech, self.surroundings, random)

    def _replace(self, speech: np.ndarray, random: Random) -> np.ndarray:
        """Other speech of the same length, so that a head cannot live on the pauses around a keyword."""
        return faded(self.surroundings.unbroken_speech(len(speech), random)) / 8


def _unaltered(speech: np.ndarray, random: Random) -> np.ndarray:
    return speech


def _jobs(takes: Sequence[Take], count: int, alter: Alter) -> list[tuple[Take, Alter]]:
    return [(takes[number % len(takes)], alter) for number in range(count if takes else 0)]
