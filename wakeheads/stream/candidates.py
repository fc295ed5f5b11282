"""One channel's samples to its candidates and their logits. No threshold has a part in this."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.kernels import sigmoid
from wakeheads.backbones.frames import Overlap
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.heads.batches import candidates_in, windows_in_parts
from wakeheads.stream.contents import CALL_SAMPLES, Peaks, Windows
from wakeheads.stream.models import Encoder, Models
from wakeheads.stream.verifier import Allowance, Verifier

Proposal = tuple[int, int, float]  # A head's number, a frame and a logit.


class Candidate(NamedTuple):
    """`decided` is how many samples it took to decide, and `head` a place in `Detector.heads`."""

    decided: int
    frame: int
    head: int
    channel: int
    logit: float


def peak_frames(z: np.ndarray, peaks: Peaks) -> np.ndarray:
    """The frames that `peaks` proposes, from one utterance's (T,) logits."""
    padded = np.pad(z, (peaks.before, peaks.after), constant_values=-np.inf)
    return _inner_peaks(padded, peaks)


def _inner_peaks(z: np.ndarray, peaks: Peaks) -> np.ndarray:
    """Of the frames that have all their neighbours, counted from the first of those."""
    frames = np.flatnonzero(z[peaks.before : max(len(z) - peaks.after, 0)] >= np.float32(peaks.gate))
    windows = z[frames[:, None] + np.arange(peaks.before + 1 + peaks.after)]
    return frames[windows.argmax(axis=1) == peaks.before]  # The first of equals wins.


def excerpt_end(settings: FeatureSettings, frame: int, after: int) -> int:
    """The sample at which a verifier's excerpt ends, for a proposal that looked `after` frames ahead."""
    return _end_of_call(settings.samples_for(frame + after + 1))


def _end_of_call(samples: int) -> int:
    return -(-samples // CALL_SAMPLES) * CALL_SAMPLES


class _PeakFinder:
    """For an encoder's heads of one span, together, so that a keyword that is not being said costs almost nothing."""

    def __init__(self, proposers: dict[int, Peaks], encoder: Encoder, before: int, after: int) -> None:
        self._proposers = list(proposers.items())
        self._columns = np.array([encoder.columns[head] for head in proposers])
        self._gates = np.array([peaks.gate for peaks in proposers.values()], np.float32)
        self._before, self._after = before, after
        self._recent = np.full((before, len(proposers)), -np.inf, np.float32)
        self._next_frame = 0

    def push(self, logits: np.ndarray, hidden: np.ndarray, final: bool) -> Iterator[Proposal]:
        ending = [np.full((self._after, len(self._columns)), -np.inf, np.float32)] if final else []
        z = np.concatenate([self._recent, logits.take(self._columns, axis=1), *ending])
        first, count = self._next_frame, max(len(z) - self._before - self._after, 0)
        self._recent, self._next_frame = z[count:], first + count
        _, reaching = (z[self._before : self._before + count] >= self._gates).nonzero()
        for place in sorted(set(reaching.tolist())):
            head, peaks = self._proposers[place]
            for frame in _inner_peaks(z[:, place], peaks).tolist():
                yield head, first + frame, float(z[self._before + frame, place])


class _WindowFinder:
    """The scoring stage's candidates and features, for an encoder's heads of one span."""

    def __init__(self, proposers: dict[int, Windows], encoder: Encoder, before: int, after: int) -> None:
        self._proposers, self._encoder = proposers, encoder
        self._overlap = Overlap(after, before)

    def push(self, outputs: np.ndarray, hidden: np.ndarray, final: bool) -> Iterator[Proposal]:
        frames = self._overlap.push(sigmoid(outputs) if self._encoder.gives_logits else outputs, hidden, final)
        highest = frames.posteriors.max(axis=0, initial=0)
        for head, windows in self._proposers.items():
            column = self._encoder.columns[head]
            if highest[column] < windows.gate:
                continue
            found, hidden_dim = candidates_in(frames, column, windows.gate), self._encoder.engine.hidden_dim
            parts = windows_in_parts(frames, found, windows.before, windows.after, hidden_dim)
            logits = [logit for h, p in parts for logit in windows.classifier.logits(windows.features(h, p)).tolist()]
            for frame, logit in zip(found.times.tolist(), logits, strict=True):
                yield head, frame, logit


class _EncoderStream:
    def __init__(self, models: Models, encoder: Encoder) -> None:
        self.settings = encoder.engine.settings
        self._advance = encoder.engine.stream()
        groups: dict[tuple[type, int, int], dict] = {}
        for head in encoder.columns:
            proposer = models.heads[head].proposer
            finder = _PeakFinder if isinstance(proposer, Peaks) else _WindowFinder
            groups.setdefault((finder, proposer.before, proposer.after), {})[head] = proposer
        self._finders = [finder(own, encoder, before, after) for (finder, before, after), own in groups.items()]

    def push(self, samples: np.ndarray, final: bool) -> list[Proposal]:
        outputs, hidden = self._advance(samples)
        if not len(outputs) and not final:
            return []
        return [proposal for finder in self._finders for proposal in finder.push(outputs, hidden, final)]


class _Verification:
    """Holds proposals until their excerpts are whole. Those that end together share one run of a verifier."""

    def __init__(self, models: Models) -> None:
        self.waiting: list[Candidate] = []
        self._models = models
        self._allowances = {head: Allowance(models.sample_rate) for head in models.checks}
        self._longest = max(check.verifier.excerpt for check in models.checks.values())
        self._blocks = [np.zeros(self._longest, np.float32)]
        self._first = -self._longest  # The sample at which the blocks begin.
        self._heard = 0

    def push(self, samples: np.ndarray, final: bool) -> list[Candidate]:
        if self._heard - self._first > 2 * self._longest:  # Not at each call, to spare the copying.
            self._blocks = [np.concatenate(self._blocks)[-self._longest :]]
            self._first = self._heard - self._longest
        self._blocks.append(samples.copy())
        self._heard += len(samples)
        if not self.waiting:
            return []
        ready = sorted(proposal for proposal in self.waiting if final or proposal.decided <= self._heard)
        self.waiting = [proposal for proposal in self.waiting if not final and proposal.decided > self._heard]
        by_end = groupby(ready, key=lambda proposal: proposal.decided)
        return [candidate for end, proposals in by_end for candidate in self._verify(list(proposals), end)]

    def _verify(self, proposals: list[Candidate], end: int) -> Iterator[Candidate]:
        checks = self._models.checks
        allowed = {head for head in {proposal.head for proposal in proposals} if self._allowances[head].take(end)}
        outputs: dict[Verifier, np.ndarray] = {}
        for proposal in proposals:
            verifier, arrays = checks[proposal.head]
            head = self._models.heads[proposal.head].verifier
            if head and proposal.head in allowed:
                if verifier not in outputs:
                    outputs[verifier] = verifier(self._excerpt(end, verifier.excerpt))
                logit = arrays.logit(outputs[verifier]) + head.proposer_weight * proposal.logit
                yield proposal._replace(logit=float(np.float32(logit)))

    def _excerpt(self, end: int, size: int) -> np.ndarray:
        """Zeros stand for whatever lies outside the stream."""
        start = end - size - self._first
        heard = np.concatenate(self._blocks)[start : start + size]
        return np.pad(heard, (0, size - len(heard)))


class CandidateStream:
    """However the samples are cut up, it gives the same candidates, to the last bit."""

    def __init__(self, models: Models, channel: int = 0) -> None:
        self._heads, self._channel = models.heads, channel
        self._encoders = [_EncoderStream(models, encoder) for encoder in models.encoders]
        self._verification = _Verification(models) if models.checks else None

    def push(self, samples: np.ndarray, final: bool = False) -> list[Candidate]:
        """Takes float32 in ±1. `final` ends the stream, and decides its last frames."""
        found = []
        for encoder in self._encoders:
            for number, frame, logit in encoder.push(samples, final):
                head = self._heads[number]
                decided = encoder.settings.samples_for(frame + head.proposer.after + 1)
                if not (head.verifier and self._verification):
                    found.append(Candidate(decided, frame, number, self._channel, logit))
                elif logit >= np.float32(head.verifier.gate):
                    self._verification.waiting.append(
                        Candidate(_end_of_call(decided), frame, number, self._channel, logit)
                    )
        return found + self._verification.push(samples, final) if self._verification else found
