"""From one phrase's takes to its heads and its forecast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.creation.background import STEP_SECONDS, Background, hear_background
from wakeheads.creation.examples import Copier
from wakeheads.creation.forecast import Forecast, Forecaster
from wakeheads.creation.heads import Learnt
from wakeheads.creation.learner import Learner
from wakeheads.creation.method import Method
from wakeheads.creation.pretrained import Pretrained, home
from wakeheads.creation.sources import Material
from wakeheads.data.conditions import Scene, Surroundings
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random
from wakeheads.heads.verifier.excerpts import STEPS
from wakeheads.heads.verifier.whisper import RATE

FEWEST_STEPS = 10
SLOW_SPEAKER = 1.15
RIVAL_TAKES = 4


@dataclass(frozen=True)
class Maker:
    copier: Copier
    learner: Learner

    @classmethod
    def of(
        cls, pretrained: Pretrained, own_audio: Recordings | None, method: Method, seed: int, workers: int = 0
    ) -> "Maker":
        """`own_audio` joins the background, and is mixed into the takes as noise."""
        background = _background(pretrained, own_audio, workers)
        return cls(
            Copier(pretrained.encoder, home(own_audio), method, seed, workers),
            Learner(pretrained.encoder, pretrained.hear, background, method, workers),
        )

    def learn(self, material: Material, among: Sequence[Material] = ()) -> Learnt:
        """The other phrases `among` which it will listen are negatives, unless they hold this one."""
        rivals = [other for other in among if material.phrase not in other.phrase]
        others = [
            take for rival in rivals for takes in (rival.recorded, rival.synthetic) for take in takes[:RIVAL_TAKES]
        ]
        examples = self.copier.examples(material, others, with_calm=self.learner.verifier is not None)
        return self.learner.learn(examples, steps=steps_for(material.seconds, self.learner.method))

    def forecast(self, material: Material, learnt: Learnt, fa_target: float) -> Forecast:
        threshold = learnt.tail.threshold(fa_target)
        return Forecaster(self.learner, learnt, threshold, self.copier.surroundings).forecast(material)


def steps_for(seconds: float, method: Method) -> int:
    """A head's window. Of a very long phrase it holds the end."""
    steps = round(seconds * SLOW_SPEAKER / STEP_SECONDS) + method.extra_steps
    return int(np.clip(steps, FEWEST_STEPS, STEPS - method.shifts))


def _background(pretrained: Pretrained, own_audio: Recordings | None, workers: int) -> Background:
    if own_audio is None:
        return pretrained.background
    clips, as_it_is = np.arange(len(own_audio)), Surroundings(RATE)
    own = hear_background(own_audio, clips, pretrained.encoder, pretrained.hear, _unchanged, as_it_is, workers)
    return Background.joined([pretrained.background, own])


def _unchanged(scene: Scene, surroundings: Surroundings, random: Random) -> Scene:
    return scene
