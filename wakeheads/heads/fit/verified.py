"""`fit --verifier`: the verifier of `create`, trained on what a fitted head proposes in rooms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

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

KEYWORDS_ROUND, FIRST_ROUND = 99, 100  # Seeds past those of the proposer, so that the audio is new to it.
MOST_ROUNDS = 8
SCALING_EXCERPTS = 128
NO_GATE = float(np.finfo(np.float32).min)

ExcerptEnd = Callable[[int, int], int]  # From a candidate's frame, and the frames that its head looks ahead.


@dataclass(frozen=True)
class VerifierMethod:
    """The same for every keyword and backbone."""

    candidates_per_hour: float = 200
    keyword_copies: int = 1000
    negatives: int = 1000
    steps: int = 14
    shifts: int = 5
    rounds: int = 2
    decay: float = 2.5
    proposer_weight: float = 0.2


class VerifierLearner:
    """One keyword's examples: the last steps of Whisper's states, at the candidates that reach the verifier's gate."""

    def __init__(self, proposer: Head, column: int, frame_seconds: float, method: VerifierMethod) -> None:
        self.proposer, self.column, self.frame_seconds, self.method = proposer, column, frame_seconds, method
        self.gate = -np.inf
        self.keywords: list[np.ndarray] = []
        self.negatives: list[np.ndarray] = []

    def propose(self, heard: Heard, of_keywords: bool) -> tuple[Candidates, np.ndarray]:
        """With their logits: each keyword clip's best candidate, or else the other clips' best in each second."""
        found = candidates_in(heard.frames, self.column, self.proposer.gate)
        found = found.only((heard.labels[found.segments] == self.column) == of_keywords)
        [logits] = logits_at(heard.frames, found, [self.proposer])
        seconds = 0 if of_keywords else (found.times * self.frame_seconds).astype(np.int64)
        best = top_of_each(seconds * len(heard.labels) + found.segments, logits, 1)
        best = best[logits[best] >= self.gate]
        return found.only(best), logits[best]

    def negative_logits(self, heard: Heard) -> tuple[np.ndarray, float]:
        """With the hours that they came from."""
        _, logits = self.propose(heard, of_keywords=False)
        frames = heard.frame_counts[heard.labels != self.column].sum()
        return logits, frames * self.frame_seconds / 3600

    def set_gate(self, found: Sequence[tuple[np.ndarray, float]]) -> None:
        """So that `candidates_per_hour` of the negatives pass, or all if there are fewer."""
        logits, hours = zip(*found, strict=True)
        highest_first = np.sort(np.concatenate(logits))[::-1]
        allowed = max(round(self.method.candidates_per_hour * sum(hours)), 1)
        self.gate = float(highest_first[allowed]) if allowed < len(highest_first) else NO_GATE

    def finished(self, model: bytes) -> VerifiedHead:
        method, negatives = self.method, np.stack(self.negatives)
        head = train_verifier(np.stack(self.keywords), lambda _: negatives, method.shifts, method.rounds, method.decay)
        weights = head.shifted_weights(STEPS).reshape(method.shifts, -1)
        verification = Verification(model, weights, head.bias, method.proposer_weight, self.gate)
        return VerifiedHead.of(self.proposer, verification)


class Gatherer:
    """Hears the clips in rooms for some learners. They share the negatives' rounds, and none affects another."""

    def __init__(self, clips: AugmentedClips, model: bytes, excerpt_end: ExcerptEnd, seed: int) -> None:
        self.clips, self.hear, self.excerpt_end, self.seed = clips, runner(model), excerpt_end, seed

    def gather(self, learners: Sequence[VerifierLearner]) -> None:
        by_learner = self._round(FIRST_ROUND, learners, VerifierLearner.negative_logits)
        for learner, found in zip(learners, by_learner, strict=True):
            learner.set_gate(found)
            learner.keywords = self._keywords(learner)
        for number in range(FIRST_ROUND + 1, FIRST_ROUND + 1 + MOST_ROUNDS):
            lacking = [learner for learner in learners if len(learner.negatives) < learner.method.negatives]
            if not lacking:
                break
            by_learner = self._round(number, lacking, partial(self._examples, of_keywords=False))
            for learner, found in zip(lacking, by_learner, strict=True):
                learner.negatives += chain.from_iterable(found)
        if not all(learner.keywords and learner.negatives for learner in learners):
            cause = "the fitted head proposes none of its keyword clips, or none of the others, to the verifier"
            raise InputError(f"{self.clips.recordings.data.path}: {cause}; give more clips, or leave the verifier out")

    def _round(self, number: int, learners: Sequence[VerifierLearner], take: Callable) -> list[tuple]:
        """For each learner, what `take` makes of each few clips."""
        seed = (self.seed, number)
        found = self._scan(self.clips.choose("room", seed), seed, lambda heard: [take(own, heard) for own in learners])
        return list(zip(*found, strict=True))

    def _keywords(self, learner: VerifierLearner) -> list[np.ndarray]:
        """Its keyword's clips take turns, each time in another room."""
        seed = (self.seed, KEYWORDS_ROUND)
        own = np.random.default_rng(seed).permutation(np.flatnonzero(self.clips.labels == learner.column))
        copies = np.resize(own, learner.method.keyword_copies)
        return list(chain.from_iterable(self._scan(copies, seed, partial(self._examples, learner, of_keywords=True))))

    def _scan(self, chosen: np.ndarray, seed: tuple[int, ...], collect: Callable[[Heard], list]) -> list[list]:
        with progress("verifier", len(chosen), "clip", leave=False) as bar:

            def counted(heard: Heard) -> list:
                bar.update(len(heard.labels))
                return collect(heard)

            return list(self.clips.scan(chosen, "room", seed, counted))

    def _examples(self, learner: VerifierLearner, heard: Heard, of_keywords: bool) -> list[np.ndarray]:
        found, _ = learner.propose(heard, of_keywords)
        span, examples = learner.method.steps + learner.method.shifts - 1, []
        for segment, time in zip(found.segments, found.times.tolist(), strict=True):
            samples = _at_whispers_rate(heard.waves[segment], self.clips.backbone.sample_rate)
            states = self.hear(excerpt_before(samples, self.excerpt_end(time, learner.proposer.context)))
            examples.append(states[-span:].copy())
        return examples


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
    Gatherer(clips, model, excerpt_end, seed).gather(learners)
    return list(thread_map(lambda learner: learner.finished(model), learners, clips.workers))


def _at_whispers_rate(samples: np.ndarray, rate: int) -> np.ndarray:
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)
