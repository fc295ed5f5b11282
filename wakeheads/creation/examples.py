"""The copies that one phrase's heads are trained on. Both classes get the same voices and the same conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from wakeheads.creation.copies import Copy, Take, another_voice, faded, half, heard, in_silence, spoiled
from wakeheads.creation.method import CALM_ROOM, Method
from wakeheads.creation.networks import AlwaysOn
from wakeheads.creation.sources import Material
from wakeheads.data.conditions import EverydayMix, Surroundings
from wakeheads.data.sounds import Random
from wakeheads.parallel import progress, thread_map

Alter = Callable[[np.ndarray, Random], np.ndarray]


class Examples(NamedTuple):
    """The calm ones are for the verifier alone."""

    positives: list[Copy]
    negatives: list[Copy]
    calm_positives: list[Copy]
    calm_negatives: list[Copy]


class _Job(NamedTuple):
    take: Take
    alter: Alter
    mix: EverydayMix


@dataclass
class Copier:
    encoder: AlwaysOn
    surroundings: Surroundings
    method: Method
    seed: int
    workers: int = 0

    def examples(self, material: Material, others: Sequence[Take], with_calm: bool) -> Examples:
        """`others` are takes of other phrases."""
        method = self.method
        sources = [takes for takes in (material.synthetic, material.recorded) if takes]
        positives = _jobs(sources, method.keyword_copies, method.mix)
        negatives = [
            *_jobs([material.near], method.near_copies, method.mix),
            *_jobs([others], method.other_copies, method.mix),
            *_jobs(sources, method.spoiled_copies, method.mix, self._spoil),
            *_jobs(sources[:1], method.other_copies, method.mix, self._replace),
        ]
        calm_positives = _jobs(sources, method.calm_keyword_copies, CALM_ROOM)
        calm_negatives = [
            *_jobs([material.near], method.calm_near_copies, CALM_ROOM),
            *_jobs([material.similar], method.similar_copies, CALM_ROOM),
            *_jobs(sources, method.half_copies, CALM_ROOM, half),
        ]
        groups = [positives, negatives, *([calm_positives, calm_negatives] if with_calm else [[], []])]
        jobs, copies = list(chain(*groups)), []
        with progress(f"hear {material.phrase} in rooms", len(jobs), "clip") as bar:
            for copy in thread_map(self._copy, enumerate(jobs), self.workers):
                copies.append(copy)
                bar.update()
        in_order = iter(copies)
        return Examples(*(list(islice(in_order, len(group))) for group in groups))

    def _copy(self, numbered: tuple[int, _Job]) -> Copy:
        number, (take, alter, mix) = numbered
        random = np.random.default_rng([self.seed, number])
        speech = another_voice(alter(take.samples, random), random, self.method.paces, self.method.pitches)
        copy = heard(mix(in_silence(speech), self.surroundings, random), take.fold, self.encoder)
        return copy._replace(text=take.text)

    def _spoil(self, speech: np.ndarray, random: Random) -> np.ndarray:
        return spoiled(speech, self.surroundings, random)

    def _replace(self, speech: np.ndarray, random: Random) -> np.ndarray:
        """Other speech of the same length, so that a head cannot live on the pauses around a keyword."""
        return faded(self.surroundings.unbroken_speech(len(speech), random)) / 8


def _unaltered(speech: np.ndarray, random: Random) -> np.ndarray:
    return speech


def _jobs(sources: Sequence[Sequence[Take]], count: int, mix: EverydayMix, alter: Alter = _unaltered) -> list[_Job]:
    """So many for each source, from its takes in turn."""
    return [_Job(takes[number % len(takes)], alter, mix) for takes in sources if takes for number in range(count)]
