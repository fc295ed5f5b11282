"""Correcting a detector by its mistakes.

Each head moves as little as it can to put the mistakes on the right side of its threshold, and only in directions
that leave the logit of the keyword's mean alone. So it needs none of the audio that it first learnt from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import optimize, special

from wakeheads.creation.copies import Copy, heard
from wakeheads.creation.finished import Finished, as_detector, keywords_of
from wakeheads.creation.heads import Heads
from wakeheads.creation.learner import END_FRAME, FRAME_SAMPLES, Learner, best_frames, windows_of
from wakeheads.creation.method import Method
from wakeheads.creation.networks import FRAMES_PER_STEP
from wakeheads.creation.pretrained import home, read_pretrained
from wakeheads.data.audio import durations, read_recording
from wakeheads.data.conditions import EverydayMix, Scene, Surroundings, change_speed
from wakeheads.data.folders import list_of_files
from wakeheads.data.keywords import canonical
from wakeheads.data.sounds import log_uniform
from wakeheads.errors import InputError
from wakeheads.formats.atomic import refuse_to_overwrite
from wakeheads.heads.verifier.steps_head import StepsHead
from wakeheads.heads.verifier.whisper import RATE, runner
from wakeheads.parallel import thread_map
from wakeheads.stream.candidates import peak_frames
from wakeheads.stream.detector_file import read_detector, write_detector

MAX_CLIPS, MAX_MINUTES = 500, 30
COPIES_IN_ALL, MOST_COPIES = 400, 16
PITCHES = (0.9, 1.11)
LIGHT_MIX = EverydayMix(before=0, after=0, talker=0.15, room=0.2, noise=0.25, clipping=0, dropouts=0)
NEAR = 2.0  # A candidate this far under the threshold is part of a false wake too.
MARGIN = 2.0  # How far past the threshold a mistake should end up.
DECAY = 1.0
SEARCH_FRAMES = 4
TOP_ALARMS = 30


@dataclass(frozen=True)
class Change:
    """Counts of the given clips, before and after. They were learnt from, so new ones will do less well."""

    keyword: str
    false_wakes: tuple[int, int]
    missed: tuple[int, int]

    def __str__(self) -> str:
        false_wakes, missed = ("{} before, {} now".format(*counts) for counts in (self.false_wakes, self.missed))
        return f"{self.keyword}: on the clips given, false wakes: {false_wakes}; missed: {missed}."


def adapt(
    model: str | Path,
    out_model: str | Path,
    *,
    false_wakes: str | Path | None = None,
    missed: str | Path | None = None,
    keyword: str | None = None,
    encoder: str | Path | None = None,
    workers: int = 0,
) -> list[Change]:
    """Write a corrected copy of a detector that `create` made. Each clip in `missed` holds `keyword` once."""
    if not false_wakes and not missed:
        raise InputError("there is nothing to learn from; pass --false_wakes, --missed or both")
    refuse_to_overwrite(Path(out_model), Path(model))
    file = read_detector(model)
    negatives, positives = (_read_clips(Path(folder)) if folder else [] for folder in (false_wakes, missed))
    missed_keyword = _missed_keyword([head.name for head in file.heads], keyword) if positives else None
    always_on, stored = read_pretrained(Path(encoder) if encoder else None, workers)
    keywords = keywords_of(file, always_on)
    if keywords is None:
        remedy = "pass its --encoder; for a detector from `export`, add the clips to your lists and run `fit` again"
        raise InputError(f"{model}: was not made by `create` with this encoder; {remedy}")
    learner = Learner(always_on, runner(file.verifier) if file.verifier else None, stored.background, Method(), workers)
    corrector = _Corrector(learner, home())

    corrected, changes = [], []
    for old in keywords:
        own_positives = positives if old.phrase == missed_keyword else []
        new = corrector.corrected(old, own_positives, negatives)
        wrong_wakes = corrector.wakes(old, negatives), corrector.wakes(new, negatives)
        misses = [len(own_positives) - corrector.wakes(version, own_positives) for version in (old, new)]
        corrected.append(new)
        changes.append(Change(old.phrase, wrong_wakes, (misses[0], misses[1])))
    write_detector(out_model, as_detector(corrected, always_on, file.verifier))
    return changes


def _read_clips(folder: Path) -> list[np.ndarray]:
    """With a pause after each, since a saved clip ends where the detector decided."""
    data = list_of_files(folder)
    if len(data) > MAX_CLIPS or durations(data).sum() > MAX_MINUTES * 60:
        cause = f"holds over {MAX_CLIPS} clips or {MAX_MINUTES} minutes"
        raise InputError(f"{folder}: {cause}; give so much to `create`, as --background or --recordings")
    return [np.pad(read_recording(data.audio_path(row), RATE), (0, RATE // 2)) for row in data.utterances]


def _missed_keyword(keywords: Sequence[str], named: str | None) -> str:
    matches = [own for own in keywords if named is None or canonical(f"<{own}>") == canonical(f"<{named}>")]
    if len(matches) != 1:
        raise InputError(f"say which phrase was missed, with --keyword and one of: {', '.join(keywords)}")
    return matches[0]


@dataclass
class _Corrector:
    learner: Learner
    surroundings: Surroundings

    def wakes(self, keyword: Finished, clips: Sequence[np.ndarray]) -> int:
        logits = (self.learner.best_logit(keyword.heads, self.learner.encoder.states(clip), clip) for clip in clips)
        return sum(logit >= keyword.threshold for logit in logits)

    def corrected(self, keyword: Finished, missed: Sequence[np.ndarray], false: Sequence[np.ndarray]) -> Finished:
        heads, learner = keyword.heads, self.learner
        moments = [(clip, self._keyword_frame(heads, clip), 1) for clip in missed]
        moments += [(clip, frame, -1) for clip in false for frame in self._false_frames(keyword, clip)]
        if not moments:
            return keyword
        moments *= int(np.clip(COPIES_IN_ALL // len(moments), 1, MOST_COPIES))
        copies = list(thread_map(lambda i: self._copy(*moments[i][:2], seed=i), range(len(moments)), learner.workers))
        signs = np.array([sign for _, _, sign in moments])
        frames = best_frames(heads.proposer, copies, END_FRAME - SEARCH_FRAMES, END_FRAME + SEARCH_FRAMES)
        windows = windows_of(copies, frames, heads.proposer.steps)

        # Where a verifier decides, the proposer has only to let the missed words through.
        taught, bar = (signs > 0, heads.gate) if heads.verifier else (signs != 0, keyword.threshold)
        proposer = _moved(heads.proposer, windows[taught], signs[taught], bar, keyword.keyword_means[0])
        new = replace(heads, proposer=proposer)
        if heads.verifier:
            excerpts = learner.excerpts(copies, frames, heads.verifier.span)
            mean, is_missed = keyword.keyword_means[1], signs > 0
            new = replace(
                new, vetoes=[_moved(veto, excerpts[is_missed], signs[is_missed], 0, mean) for veto in new.vetoes]
            )
            from_others = new.logits(proposer(windows), excerpts) - heads.verifier(excerpts)
            new = replace(new, verifier=_moved(heads.verifier, excerpts, signs, keyword.threshold - from_others, mean))

        # The threshold follows the background's highest logits, so that its rate of false alarms holds.
        before, after = (learner.background_logits(version)[:TOP_ALARMS].mean() for version in (heads, new))
        shift = float(after - before)
        tail = replace(keyword.tail, logits=tuple(logit + shift for logit in keyword.tail.logits))
        return replace(keyword, heads=new, threshold=float(np.float32(keyword.threshold + shift)), tail=tail)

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
        return heard(LIGHT_MIX(scene, self.surroundings, random), 0, self.learner.encoder)


def _moved(
    head: StepsHead, windows: np.ndarray, signs: np.ndarray, bars: float | np.ndarray, keyword_mean: np.ndarray
) -> StepsHead:
    """The nearest head that puts each window over its bar, or under it for a sign of -1."""
    if not len(windows):
        return head
    shortfalls = MARGIN - signs * (head(windows) - bars)
    anchor = keyword_mean.ravel() / np.linalg.norm(keyword_mean)
    rows = head.best_windows(windows).reshape(len(windows), -1).astype(np.float64)
    rows = (rows - np.outer(rows @ anchor, anchor)) * signs[:, None]

    def loss_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
        left = shortfalls - rows @ step
        loss = np.logaddexp(0, left).mean() + DECAY / 2 * step @ step
        return loss, DECAY * step - special.expit(left) @ rows / len(rows)

    step = optimize.minimize(loss_and_gradient, np.zeros(len(anchor)), jac=True, method="L-BFGS-B").x
    return replace(head, weight=head.weight + step.reshape(head.weight.shape).astype(np.float32))
