"""Correcting a detector by its mistakes.

False wakes get a veto of their own. For missed words, and where there is no verifier, a head moves as little as it can.
Neither changes the logit of the keyword's mean, so none of the audio that it first learnt from is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from wakeheads.creation.copies import Copy, heard
from wakeheads.creation.finished import Finished
from wakeheads.creation.heads import Heads
from wakeheads.creation.learner import END_FRAME, FRAME_SAMPLES, Learner, best_frames, windows_of
from wakeheads.creation.method import CALM_ROOM
from wakeheads.creation.networks import FRAMES_PER_STEP
from wakeheads.data.conditions import Scene, Surroundings, change_speed
from wakeheads.data.sounds import log_uniform
from wakeheads.heads.verifier.steps_head import StepsHead
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.parallel import thread_map
from wakeheads.stream.candidates import peak_frames

COPIES_IN_ALL, MOST_COPIES = 400, 16
PITCHES = (0.9, 1.11)
NEAR = 2.0  # A candidate this far under the threshold is part of a false wake too.
MARGIN = 1.0  # How far past the threshold a mistake should end up.
DECAY, VETO_DECAY = 3.0, 0.3
VETO_HEADROOM = 20.0  # A new veto's value for the keyword's mean. The higher, the closer to the false wakes it begins.
SEARCH_FRAMES = 4
TOP_ALARMS = 30

Moment = tuple[np.ndarray, int]  # A clip, and a frame of it.


@dataclass
class Corrector:
    learner: Learner
    surroundings: Surroundings

    def wakes(self, keyword: Finished, clips: Sequence[np.ndarray]) -> int:
        states = self.learner.encoder.states
        return sum(self.learner.best_logit(keyword.heads, states(clip), clip) >= keyword.threshold for clip in clips)

    def corrected(self, keyword: Finished, missed: Sequence[np.ndarray], false: Sequence[np.ndarray]) -> Finished:
        if missed:
            moments = [(clip, self._keyword_frame(keyword.heads, clip)) for clip in missed]
            keyword = self._at_the_same_rate(keyword, self._hearing(keyword, moments))
        if moments := [(clip, frame) for clip in false for frame in self._false_frames(keyword, clip)]:
            windows, excerpts = self._features(keyword.heads, moments)
            if keyword.heads.verifier:  # A veto only ever lowers a logit, so the threshold can stay.
                veto = _veto(keyword, keyword.heads.verifier, keyword.heads.proposer(windows), excerpts)
                return replace(keyword, heads=replace(keyword.heads, vetoes=[*keyword.heads.vetoes, veto]))
            proposer = _moved(
                keyword.heads.proposer, windows, keyword.threshold, keyword.keyword_means[0], upwards=False
            )
            keyword = self._at_the_same_rate(keyword, replace(keyword.heads, proposer=proposer))
        return keyword

    def _hearing(self, keyword: Finished, moments: Sequence[Moment]) -> Heads:
        heads, means = keyword.heads, keyword.keyword_means
        windows, excerpts = self._features(heads, moments)
        if not heads.verifier:
            return replace(heads, proposer=_moved(heads.proposer, windows, keyword.threshold, means[0]))
        proposer = _moved(heads.proposer, windows, heads.gate, means[0])  # It has only to let them through.
        vetoes = [_moved(veto, excerpts, 0, means[1], decay=VETO_DECAY) for veto in heads.vetoes]
        bars = keyword.threshold - heads.proposer_weight * proposer(windows)
        return replace(
            heads, proposer=proposer, verifier=_moved(heads.verifier, excerpts, bars, means[1]), vetoes=vetoes
        )

    def _at_the_same_rate(self, keyword: Finished, heads: Heads) -> Finished:
        """The threshold follows the background's highest logits, so that its rate of false alarms holds."""
        before, after = (self.learner.background_logits(own)[:TOP_ALARMS].mean() for own in (keyword.heads, heads))
        shift = float(after - before)
        tail = replace(keyword.tail, logits=tuple(logit + shift for logit in keyword.tail.logits))
        return replace(keyword, heads=heads, threshold=float(np.float32(keyword.threshold + shift)), tail=tail)

    def _features(self, heads: Heads, moments: Sequence[Moment]) -> tuple[np.ndarray, np.ndarray]:
        """The proposer's windows and the verifier's stretches, for several copies of each moment."""
        repeated = [*moments] * int(np.clip(COPIES_IN_ALL // len(moments), 1, MOST_COPIES))
        copies = list(
            thread_map(lambda i: self._copy(*repeated[i], seed=i), range(len(repeated)), self.learner.workers)
        )
        frames = best_frames(heads.proposer, copies, END_FRAME - SEARCH_FRAMES, END_FRAME + SEARCH_FRAMES)
        windows = windows_of(copies, frames, heads.proposer.steps)
        return windows, self.learner.excerpts(copies, frames, heads.verifier.span) if heads.verifier else windows[:0]

    def _keyword_frame(self, heads: Heads, clip: np.ndarray) -> int:
        """The likeliest place, though it may lie under the gate."""
        states = self.learner.encoder.states(clip)
        proposed = heads.proposer.along(states, FRAMES_PER_STEP)
        peaks = peak_frames(proposed, replace(heads, gate=-np.inf).peaks)
        lowest = proposed[peaks[np.argsort(-proposed[peaks])[:3]]].min()
        frames, logits = self.learner.candidates(replace(heads, gate=float(lowest)), states, clip)
        return int(frames[logits.argmax()])

    def _false_frames(self, keyword: Finished, clip: np.ndarray) -> list[int]:
        frames, logits = self.learner.candidates(keyword.heads, self.learner.encoder.states(clip), clip)
        return frames[logits >= keyword.threshold - NEAR].tolist()

    def _copy(self, clip: np.ndarray, frame: int, seed: int) -> Copy:
        """A little changed, so that the head learns the kind of sound and not the recording."""
        random, end = np.random.default_rng(seed), (frame + 1) * FRAME_SAMPLES
        scene = Scene(clip, max(end - RATE, 0), end).cut(max(end - 3 * RATE, 0), end + RATE)
        scene = scene.with_samples(change_speed(scene.samples, log_uniform(random, *PITCHES)))
        return heard(CALM_ROOM(scene, self.surroundings, random), 0, self.learner.encoder)


def _veto(keyword: Finished, verifier: StepsHead, proposed: np.ndarray, excerpts: np.ndarray) -> StepsHead:
    """It takes from the false wakes what they have over the threshold, at every shift at which they come near it."""
    over = verifier.by_shift(excerpts) + keyword.heads.proposer_weight * proposed[:, None] - keyword.threshold
    copies, shifts = np.nonzero(over > -NEAR)
    windows = verifier.windows(excerpts, copies, shifts)
    idle = StepsHead(np.zeros_like(verifier.weight), VETO_HEADROOM)
    veto = _moved(idle, windows, -over[copies, shifts], keyword.keyword_means[1], upwards=False, decay=VETO_DECAY)
    return replace(veto, shifts=verifier.shifts)


def _moved(
    head: StepsHead,
    windows: np.ndarray,
    bars: float | np.ndarray,
    keyword_mean: np.ndarray,
    upwards: bool = True,
    decay: float = DECAY,
) -> StepsHead:
    """The nearest head that puts each window over its bar, or under it."""
    if not len(windows):
        return head
    sign = 1 if upwards else -1
    shortfalls = MARGIN - sign * (head(windows) - bars)
    anchor = keyword_mean.ravel() / np.linalg.norm(keyword_mean)
    rows = head.best_windows(windows).reshape(len(windows), -1).astype(np.float64)
    rows = sign * (rows - np.outer(rows @ anchor, anchor))

    def loss_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
        left = shortfalls - rows @ step
        loss = np.logaddexp(0, left).mean() + decay / 2 * step @ step
        return loss, decay * step - special.expit(left) @ rows / len(rows)

    step = optimize.minimize(loss_and_gradient, np.zeros(len(anchor)), jac=True, method="L-BFGS-B").x
    return replace(head, weight=head.weight + step.reshape(head.weight.shape).astype(np.float32))
