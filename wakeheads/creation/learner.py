"""One keyword's two heads: the proposer, on the always-on encoder, and the verifier's, on Whisper.

Each is trained twice, on two halves of the takes and of the background, and the two are averaged. So every take
and every minute of background is new to one of them, which is what thresholds and forecasts rest on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from wakeheads.creation.background import STEP_SECONDS, Background, Hear
from wakeheads.creation.copies import BEFORE_END, FOLDS, Copy
from wakeheads.creation.examples import Examples
from wakeheads.creation.heads import PEAK_AFTER, PEAK_BEFORE, REST_FRAMES, Heads, Learnt
from wakeheads.creation.method import Method
from wakeheads.creation.networks import FRAMES_PER_STEP, AlwaysOn
from wakeheads.creation.proposals import Proposals, with_vetoes
from wakeheads.heads.verifier.excerpts import STEP_SAMPLES, excerpt_before
from wakeheads.heads.verifier.steps_head import StepsHead, windows_at
from wakeheads.heads.verifier.training import train_verifier
from wakeheads.metrics import Tail, Trials, estimate_tail
from wakeheads.parallel import thread_map
from wakeheads.stream.candidates import excerpt_end, peak_frames

FOLD_STEPS = 750  # The background changes fold every minute.
FRAME_SAMPLES = STEP_SAMPLES // FRAMES_PER_STEP
END_FRAME = BEFORE_END // FRAME_SAMPLES


@dataclass
class Learner:
    encoder: AlwaysOn
    verifier: Hear | None
    background: Background
    method: Method
    workers: int = 0

    def __post_init__(self) -> None:
        self._folds = np.arange(len(self.background.encoder)) // FOLD_STEPS % len(FOLDS)

    def learn(self, examples: Examples, steps: int) -> Learnt:
        method, positives, negatives = self.method, examples.positives, examples.negatives
        proposers = list(thread_map(partial(self._proposer, positives, negatives, steps), FOLDS, self.workers))
        proposed = self._held_out(proposers, self.background.encoder)
        peaks = peaks_by_height(proposed)
        candidates = peaks[: max(round(method.candidates_per_hour * self.background.hours), 1)]
        gate = float(proposed[candidates[-1]])
        proposer = StepsHead.mean_of(proposers)
        means = [windows_of(positives, self._keyword_frames(proposer, positives), steps).mean(axis=0)]
        if self.verifier is None:
            by_fold = [Heads(own, gate, None, 1.0) for own in proposers]
            return Learnt(Heads.mean_of(by_fold), by_fold, self._tail(candidates, proposed[candidates]), means)

        span = steps + method.shifts - 1
        keywords = self._proposals(proposer, positives, span, are_keywords=True)
        near = self._proposals(proposer, [*negatives, *examples.calm_negatives], span, are_keywords=False)
        verifiers = [self._verifier(keywords.outside(fold), near.outside(fold), peaks, fold) for fold in FOLDS]
        by_fold = [Heads(proposers[fold], gate, verifiers[fold], method.proposer_weight) for fold in FOLDS]
        heads, stretches = Heads.mean_of(by_fold), self._background_stretches(candidates, span)
        means.append(StepsHead.mean_of(verifiers).best_windows(keywords.stretches).mean(axis=0))

        def tail_with(vetoes: Sequence[StepsHead]) -> Tail:
            """No veto has heard the background, so the finished ones can be judged on it."""
            logits = [replace(own, vetoes=vetoes).logits(proposed[candidates], stretches) for own in by_fold]
            return self._tail(candidates, np.choose(self._folds[candidates], logits))

        if method.phrase_vetoes or method.kind_vetoes:
            keywords = keywords.joined(self._proposals(proposer, examples.calm_positives, span, are_keywords=True))
            vetoing = partial(with_vetoes, threshold=tail_with([]).logit_at(1), method=method)
            heads = vetoing(heads, keywords, near)
            by_fold = [vetoing(by_fold[fold], keywords.outside(fold), near.outside(fold)) for fold in FOLDS]
        return Learnt(heads, by_fold, tail_with(heads.vetoes), means)

    def background_logits(self, heads: Heads) -> np.ndarray:
        """Of its candidates, highest first."""
        proposed = heads.proposer.along(self.background.encoder)
        peaks = peaks_by_height(proposed)
        candidates = peaks[: max(np.count_nonzero(proposed[peaks] >= heads.gate), 1)]
        stretches = self._background_stretches(candidates, heads.verifier.span if heads.verifier else 0)
        return np.sort(heads.logits(proposed[candidates], stretches))[::-1]

    def best_logit(self, heads: Heads, states: np.ndarray, samples: np.ndarray) -> float:
        return float(self.candidates(heads, states, samples)[1].max(initial=-np.inf))

    def candidates(self, heads: Heads, states: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A clip's frames and logits, as the live detector would find them."""
        proposed = heads.proposer.along(states, FRAMES_PER_STEP)
        frames = peak_frames(proposed, heads.peaks)
        if not heads.verifier or not len(frames):
            return frames, proposed[frames]
        return frames, heads.logits(proposed[frames], np.stack([self._verify(samples, frame) for frame in frames]))

    def _proposer(self, positives: Sequence[Copy], negatives: Sequence[Copy], steps: int, left_out: int) -> StepsHead:
        """A keyword counts as its best window near its end, and anything else as its best window."""
        method = self.method
        positives, negatives = _outside(positives, left_out), _outside(negatives, left_out)
        negatives = [negatives[number] for number in _some_of(len(negatives), method.proposer_near_share)]
        earliest, latest = (END_FRAME + frames for frames in method.proposal_frames)
        head = StepsHead.template(windows_of(positives, np.full(len(positives), (earliest + latest) // 2), steps))
        mined = np.zeros(0, int)
        near: list[np.ndarray] = []
        for _ in range(method.rounds):
            keywords = windows_of(positives, best_frames(head, positives, earliest, latest), steps)
            near = [*near[-1:], windows_of(negatives, best_frames(head, negatives), steps)]
            mined = np.union1d(mined, self._hardest(peaks_by_height(head.along(self.background.encoder)), left_out))
            others = np.concatenate([*near, windows_at(self.background.encoder, mined, steps)])
            head = head.refitted(keywords, others, method.proposer_decay)
        return head

    def _verifier(self, keywords: Proposals, near: Proposals, proposer_peaks: np.ndarray, left_out: int) -> StepsHead:
        """It learns on the excerpts that the proposer would send, and on the background that is hard for either."""
        method, whisper = self.method, self.background.whisper
        mined = self._verified_step(self._hardest(proposer_peaks, left_out))
        few_near = near.stretches[_some_of(len(near.stretches), method.verifier_near_share)]

        def negatives_for(head: StepsHead) -> np.ndarray:
            nonlocal mined
            mined = np.union1d(mined, self._hardest(peaks_by_height(head.along(whisper)), left_out))
            return np.concatenate([few_near, windows_at(whisper, mined, head.span)])

        settings = (method.shifts, method.verifier_rounds, method.verifier_decay)
        return train_verifier(keywords.stretches, negatives_for, *settings)

    def _keyword_frames(self, proposer: StepsHead, copies: Sequence[Copy]) -> np.ndarray:
        earliest, latest = (END_FRAME + frames for frames in self.method.proposal_frames)
        return best_frames(proposer, copies, earliest - 2, latest + 2)

    def _proposals(self, proposer: StepsHead, copies: Sequence[Copy], span: int, are_keywords: bool) -> Proposals:
        frames = self._keyword_frames(proposer, copies) if are_keywords else best_frames(proposer, copies)
        logits = proposer(windows_of(copies, frames, proposer.steps))
        folds, texts = np.array([copy.fold for copy in copies]), np.array([copy.text for copy in copies])
        return Proposals(logits, self.excerpts(copies, frames, span), folds, texts)

    def _background_stretches(self, candidates: np.ndarray, span: int) -> np.ndarray:
        return windows_at(self.background.whisper, self._verified_step(candidates), span)

    def excerpts(self, copies: Sequence[Copy], frames: np.ndarray, steps: int) -> np.ndarray:
        """The last steps of what the verifier makes of each copy, for a candidate near its frame."""
        jitter = np.random.default_rng(0).integers(-self.method.jitter, self.method.jitter + 1, len(frames))

        def hear(number: int) -> np.ndarray:
            return self._verify(copies[number].samples, frames[number] + jitter[number])[-steps:]

        return np.stack(list(thread_map(hear, range(len(copies)), self.workers)))

    def _verify(self, samples: np.ndarray, frame: int) -> np.ndarray:
        assert self.verifier
        return self.verifier(excerpt_before(samples, excerpt_end(self.encoder.settings, int(frame), PEAK_AFTER)))

    def _verified_step(self, steps: np.ndarray) -> np.ndarray:
        """The last step of the excerpt for a candidate in each of these."""
        return np.minimum(steps + PEAK_AFTER // FRAMES_PER_STEP, len(self._folds) - 1)

    def _hardest(self, peaks: np.ndarray, left_out: int) -> np.ndarray:
        return peaks[self._folds[peaks] != left_out][: self.method.mined_per_round]

    def _held_out(self, heads: Sequence[StepsHead], states: np.ndarray) -> np.ndarray:
        """Each step's logit by the head that was not trained on it."""
        return np.choose(self._folds, [head.along(states) for head in heads])

    def _tail(self, steps: np.ndarray, logits: np.ndarray) -> Tail:
        trials = Trials.from_candidates(
            clips=np.zeros_like(steps),
            frames=steps * FRAMES_PER_STEP,
            scores=logits,
            is_positive=[False],
            seconds=[len(self._folds) * STEP_SECONDS],
            window_shift=REST_FRAMES,
        )
        tail = estimate_tail(trials)
        margin = self.method.alarm_margin if self.verifier else self.method.unverified_alarm_margin
        return replace(tail, rates=tuple(margin * rate for rate in tail.rates))


def peaks_by_height(logits: np.ndarray) -> np.ndarray:
    """The rule for candidates, in steps of two frames."""
    before, after = PEAK_BEFORE // FRAMES_PER_STEP, PEAK_AFTER // FRAMES_PER_STEP
    size = before + 1 + after
    peaks = np.flatnonzero(logits == ndimage.maximum_filter1d(logits, size, origin=before - size // 2))
    return peaks[np.argsort(-logits[peaks], kind="stable")]


def _some_of(count: int, share: float) -> np.ndarray:
    """At random, since a stride would meet the same takes again and again."""
    return np.random.default_rng(0).permutation(count)[: math.ceil(count * share)]


def _outside(copies: Sequence[Copy], fold: int) -> list[Copy]:
    return [copy for copy in copies if copy.fold != fold]


def best_frames(
    head: StepsHead, copies: Sequence[Copy], first: int = END_FRAME - 25, last: int = END_FRAME + 10
) -> np.ndarray:
    return np.array([first + head.along(copy.states, FRAMES_PER_STEP)[first : last + 1].argmax() for copy in copies])


def windows_of(copies: Sequence[Copy], frames: np.ndarray, steps: int) -> np.ndarray:
    pairs = zip(copies, frames[:, None], strict=True)
    windows = [windows_at(copy.half_states, frame, steps, FRAMES_PER_STEP) for copy, frame in pairs]
    return np.concatenate(windows, dtype=np.float32)
