"""What to expect of a new detector, from takes and background that the judging heads were not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeheads.creation.copies import BOTH_FOLDS, Take, heard, in_silence
from wakeheads.creation.heads import Learnt
from wakeheads.creation.learner import Learner
from wakeheads.creation.sources import Material
from wakeheads.data.conditions import Condition, Surroundings
from wakeheads.data.sounds import power
from wakeheads.metrics import Threshold
from wakeheads.parallel import thread_map

CONDITIONS = ("clean", "noise", "talker", "sentence", "room")
TRIALS = 60
LEVEL = 0.03
SHORTEST_SECONDS = 0.45
LOWEST_RECALL = 0.9
MOST_SIMILAR = 12


@dataclass(frozen=True)
class Forecast:
    """`recall` is the share of held-out takes that wake it, by condition. `similar` phrases wake it too."""

    keyword: str
    threshold: Threshold
    takes: int
    takes_are: str
    recall: dict[str, float]
    similar: list[str] | None
    warnings: list[str]

    def __str__(self) -> str:
        lines = [f"False alarms amid constant talk: {self.threshold}."]
        if self.recall:
            shares = ", ".join(f"{name} {share:.0%}" for name, share in self.recall.items())
            lines.append(f"Recall on {self.takes} held-out {self.takes_are} takes: {shares}.")
        if self.similar is not None:
            lines.append(f"Similar phrases that still wake it: {', '.join(self.similar) or 'none of those tried'}.")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "\n  ".join([f"{self.keyword}:", *lines])


@dataclass
class Forecaster:
    learner: Learner
    learnt: Learnt
    threshold: Threshold
    surroundings: Surroundings

    def forecast(self, material: Material) -> Forecast:
        recorded = [take for take in material.recorded if take.fold != BOTH_FOLDS]
        takes = recorded or material.synthetic
        tried = [takes[number % len(takes)] for number in range(TRIALS if takes else 0)]
        recall = {name: float(np.mean(self._wakes(tried, name))) for name in CONDITIONS if tried}
        return Forecast(
            keyword=material.phrase,
            threshold=self.threshold,
            takes=min(len(takes), TRIALS),
            takes_are="recorded" if recorded else "synthetic",
            recall=recall,
            similar=self._similar(material.similar),
            warnings=self._warnings(material, recall),
        )

    def _similar(self, takes: Sequence[Take]) -> list[str] | None:
        """Those whose every take wakes it."""
        if not takes:
            return None
        ignored = {take.text for take, wakes in zip(takes, self._wakes(takes, "clean"), strict=True) if not wakes}
        return list(dict.fromkeys(take.text for take in takes if take.text not in ignored))[:MOST_SIMILAR]

    def _warnings(self, material: Material, recall: dict[str, float]) -> list[str]:
        warnings = [self.threshold.note] if self.threshold.note else []
        if not recall:
            warnings.append("one take cannot be both learnt and tested; record five or more")
        if material.seconds < SHORTEST_SECONDS:
            length = f"at {material.seconds:.2f} s the phrase is too short to stand out from other speech"
            warnings.append(f"{length}; choose one of three syllables or more")
        if recall and np.mean(list(recall.values())) < LOWEST_RECALL:
            cause = "the phrase, or something like it, is too common in ordinary speech, or its takes differ too much"
            warnings.append(f"it will miss often: {cause}; choose a rarer or longer one, or give more recordings")
        return warnings

    def _wakes(self, takes: Sequence[Take], condition: str) -> list[bool]:
        conditions = Condition.parse(f"{condition}+hiss:-70")

        def wakes(number: int) -> bool:
            take, random = takes[number], np.random.default_rng(number)
            scene = in_silence(take.samples * (LEVEL / power(take.samples) ** 0.5))
            copy = heard(conditions(scene, self.surroundings, random), take.fold, self.learner.encoder)
            heads = self.learnt.without_fold[take.fold]
            return self.learner.best_logit(heads, copy.states, copy.samples) >= self.threshold.logit

        return list(thread_map(wakes, range(len(takes)), self.learner.workers))
