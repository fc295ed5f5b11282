"""`fit --verifier`: the verifier of `create`, trained on what a fitted head proposes in rooms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr

from wakeheads.data.sounds import excerpt
from wakeheads.errors import InputError
from wakeheads.heads.batches import Candidates, candidates_in, logits_at
from wakeheads.heads.fit.augmented import AugmentedClips, Heard
from wakeheads.heads.fit.learner import top_of_each
from wakeheads.heads.head import Head
from wakeheads.heads.verifier.excerpts import EXCERPT_SAMPLES, STEPS, Scaling, excerpt_before, verifier_model
from wakeheads.heads.verifier.training import train_verifier
from wakeheads.heads.verifier.verified_head import Verification, VerifiedHead
from wakeheads.heads.verifier.whisper import RATE, Whisper, runner
from wakeheads.parallel import progress, thread_map

FIRST_ROUND = 100  # Past those of the proposer, so that the audio is new to it.
MOST_ROUNDS = 8
SCALING_EXCERPTS = 128

ExcerptEnd = Callable[[int, int], int]  # From a candidate's frame, and the frames that its head looks ahead.


@dataclass(frozen=True)
class VerifierMethod:
    """The same for every keyword and backbone."""

    candidates_per_hour: float = 200
    keywords: int = 800
    negatives: int = 1000
    steps: int = 12
    shifts: int = 3
    rounds: int = 3
    decay: float = 2.5
    proposer_weight: float = 0.2


class Proposals(NamedTuple):
    """A keyword clip's best candidate, and any other clip's best in each second."""

    at: Candidates
    logits: np.ndarray
    is_keyword: np.ndarray


class VerifierLearner:
    """One keyword's examples: Whisper's states at the candidates that reach the verifier's gate."""

    def __init__(self, proposer: Head, column: int, frame_seconds: float, method: VerifierMethod) -> None:
        self.proposer, self.column, self.frame_seconds, self.method = proposer, column, frame_seconds, method
        self.gate = -np.inf
        self.keywords: list[np.ndarray] = []
        self.negatives: list[np.ndarray] = []

    def propose(self, heard: Heard) -> Proposals:
        found = candidates_in(heard.frames, self.column, self.proposer.gate)
        [logits] = logits_at(heard.frames, found, [self.proposer])
        is_keyword = heard.labels[found.segments] == self.column
        seconds = np.where(is_keyword, 0, found.times * self.frame_seconds).astype(np.int64)
        best = top_of_each(seconds * len(heard.labels) + found.segments, logits, 1)
        return Proposals(found.only(best), logits[best], is_keyword[best])

    def negative_logits(self, heard: Heard) -> tuple[np.ndarray, float]:
        """With the hours that they came from."""
        proposals = self.propose(heard)
        frames = heard.frame_counts[heard.labels != self.column].sum()
        return proposals.logits[~proposals.is_keyword], frames * self.frame_seconds / 3600

    def set_gate(self, found: Sequence[tuple[np.ndarray, float]]) -> None:
        """So that `candidates_per_hour` of the negatives pass, or all if there are fewer."""
        logits, hours = zip(*found, strict=True)
        highest_first = np.sort(np.concatenate(logits))[::-1]
        allowed = max(round(self.method.candidates_per_hour * sum(hours)), 1)
        self.gate = float(highest_first[allowed]) if allowed < len(highest_first) else float(np.finfo(np.float32).min)

    def wanted(self, heard: Heard) -> Proposals:
        """Those that reach the gate, of the classes of which it has too few."""
        at, logits, is_keyword = self.propose(heard)
        lacks = np.where(is_keyword, self._lacks_keywords, self._lacks_negatives)
        chosen = lacks & (logits >= self.gate)
        return Proposals(at.only(chosen), logits[chosen], is_keyword[chosen])

    @property
    def _lacks_keywords(self) -> bool:
        return len(self.keywords) < self.method.keywords

    @property
    def _lacks_negatives(self) -> bool:
        return len(self.negatives) < self.method.negatives

    @property
    def has_enough(self) -> bool:
        return not (self._lacks_keywords or self._lacks_negatives)

    def finished(self, model: bytes) -> VerifiedHead:
        method = self.method
        span = method.steps + method.shifts - 1
        keywords, negatives = (np.stack([steps[-span:] for steps in own]) for own in (self.keywords, self.negatives))
        head = train_verifier(keywords, lambda _: negatives, method.shifts, method.rounds, method.decay)
        weights = head.shifted_weights(STEPS).reshape(method.shifts, -1)
        return VerifiedHead.of(
            self.proposer, Verification(model, weights, head.bias, method.proposer_weight, self.gate)
        )


def gather_examples(
    clips: AugmentedClips, learners: Sequence[VerifierLearner], model: bytes, excerpt_end: ExcerptEnd, seed: int
) -> None:
    """One round sets the gates, and more follow until each learner has enough. None affects another."""
    hear = runner(model)

    def scan(number: int, collect: Callable[[Heard], list]) -> list[tuple]:
        """Each learner's results, task by task."""
        chosen = clips.choose("room", (seed, number))
        with progress("verifier", len(chosen), "clip", leave=False) as bar:

            def counted(heard: Heard) -> list:
                bar.update(len(heard.labels))
                return collect(heard)

            return list(zip(*clips.scan(chosen, "room", (seed, number), counted), strict=True))

    def examples(learner: VerifierLearner, heard: Heard) -> list[tuple[bool, np.ndarray]]:
        if learner.has_enough:
            return []
        at, _, is_keyword = learner.wanted(heard)
        waves = (_at_whispers_rate(heard.waves[segment], clips.backbone.sample_rate) for segment in at.segments)
        ends = (excerpt_end(time, learner.proposer.context) for time in at.times.tolist())
        return list(zip(is_keyword, map(hear, map(excerpt_before, waves, ends)), strict=True))

    negatives = scan(FIRST_ROUND, lambda heard: [learner.negative_logits(heard) for learner in learners])
    for learner, found in zip(learners, negatives, strict=True):
        learner.set_gate(found)
    for number in range(FIRST_ROUND + 1, FIRST_ROUND + 1 + MOST_ROUNDS):
        by_learner = scan(number, lambda heard: [examples(learner, heard) for learner in learners])
        for learner, tasks in zip(learners, by_learner, strict=True):
            for is_keyword, steps in (example for task in tasks for example in task):
                (learner.keywords if is_keyword else learner.negatives).append(steps)
        if all(learner.has_enough for learner in learners):
            break
    if not all(learner.keywords and learner.negatives for learner in learners):
        cause = "the fitted head proposes none of its keyword clips, or none of the others, to the verifier"
        raise InputError(f"{clips.recordings.data.path}: {cause}; give more clips, or fit without the verifier")


def scaled_model(clips: AugmentedClips, whisper: Whisper) -> bytes:
    """Whisper with its states standardised. No seed has a part in it, so heads from one list can share a detector."""
    random = np.random.default_rng(0)
    chosen = random.choice(np.flatnonzero(clips.recordings.sizes), SCALING_EXCERPTS)
    waves = (wave for waves in clips.scan(chosen, "room", (0,), lambda heard: heard.waves) for wave in waves)
    resampled = (_at_whispers_rate(wave, clips.backbone.sample_rate) for wave in waves)
    scaling = Scaling.measure(whisper, (excerpt(wave, EXCERPT_SAMPLES, random) for wave in resampled))
    return verifier_model(whisper, scaling)


def add_verifiers(
    clips: AugmentedClips, learners: Sequence[VerifierLearner], whisper: Whisper, excerpt_end: ExcerptEnd, seed: int
) -> list[VerifiedHead]:
    model = scaled_model(clips, whisper)
    gather_examples(clips, learners, model, excerpt_end, seed)
    return list(thread_map(lambda learner: learner.finished(model), learners, clips.workers))


def _at_whispers_rate(samples: np.ndarray, rate: int) -> np.ndarray:
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)
