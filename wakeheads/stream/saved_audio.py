"""Keeping the audio of wakes and near-wakes, for a person to sort and for `adapt` to learn from."""

import io
import logging
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from wakeheads.formats.atomic import write_file
from wakeheads.stream.candidates import Candidate
from wakeheads.stream.contents import CALL_SAMPLES
from wakeheads.stream.detector import Detector

log = logging.getLogger(__name__)

WAKES, NEAR_WAKES = "wakes", "near_wakes"
CLIP_SECONDS = 4
NEAR_MARGIN = 3.0  # A near-wake's logit is at most this far under the threshold.
SAME_WORD_SECONDS = 1  # Candidates this close are one saying of the word.

_OUR_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_\w*_[01]\.\d{3}\.wav")


class SaveFolder:
    """A folder of wakes and one of near-wakes. Each has half the space, and drops its oldest clips for more."""

    def __init__(self, path: Path, megabytes: float) -> None:
        self.path = path
        self._bytes_each = megabytes * 1e6 / 2
        self._lock = threading.Lock()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for kind in (WAKES, NEAR_WAKES):
            self._private_folder(kind)

    def save(self, kind: str, keyword: str, score: float, samples: np.ndarray, rate: int) -> None:
        """A full disk is logged, and does not stop the detector."""
        wav = io.BytesIO()
        soundfile.write(wav, samples, rate, "PCM_16", format="WAV")
        word = re.sub(r"\W+", "_", keyword.lower()).strip("_")[:40]
        try:
            with self._lock:
                folder = self._private_folder(kind)
                path = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}_{word}_{score:.3f}.wav"
                write_file(path, wav.getvalue())
                path.chmod(0o600)
                self._drop_oldest(folder)
        except OSError as error:
            log.warning("could not save a clip in %s: %s", self.path, error)
        else:
            log.info("saved %s", path)

    def _private_folder(self, kind: str) -> Path:
        folder = self.path / kind
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        return folder

    def _drop_oldest(self, folder: Path) -> None:
        """Files with other names are the user's, and stay."""
        used = 0
        for name in sorted(filter(_OUR_NAME.fullmatch, os.listdir(folder)), reverse=True):
            with suppress(FileNotFoundError):  # Someone is sorting them.
                used += (folder / name).stat().st_size
                if used > self._bytes_each:
                    (folder / name).unlink()


class _Clip(NamedTuple):
    candidate: Candidate
    samples: np.ndarray


class Recorder:
    """Cuts one stream's clips. Each ends at the decision, so what is said after the word is not kept."""

    def __init__(self, detector: Detector, folder: SaveFolder) -> None:
        self._detector = detector
        self._folder = folder
        self._clip_samples = CLIP_SECONDS * detector.sample_rate // CALL_SAMPLES * CALL_SAMPLES
        self._same_word = SAME_WORD_SECONDS * detector.sample_rate
        self._audio: np.ndarray | None = None
        self._heard = 0
        self._near: dict[str, _Clip] = {}  # Each keyword's best near-wake, held back in case a wake follows.
        self._woke_at: dict[str, int] = {}

    def hear(self, samples: np.ndarray) -> None:
        """The next (n, channels) samples. Call it before `note` with their candidates."""
        kept = [] if self._audio is None else [self._audio[-self._clip_samples - CALL_SAMPLES :]]
        self._audio = np.concatenate([*kept, samples])
        self._heard += len(samples)

    def note(self, candidates: Sequence[Candidate], alarms: Sequence[Candidate]) -> None:
        for candidate in candidates:
            self._save_near_wakes(before=candidate.decided - self._same_word)
            head = self._detector.heads[candidate.head]
            if candidate in alarms:
                self._near.pop(head.keyword, None)
                self._woke_at[head.keyword] = candidate.decided
                self._save(WAKES, self._cut(candidate))
            elif candidate.logit >= head.threshold - NEAR_MARGIN and self._is_best_of_its_word(candidate, head.keyword):
                self._near[head.keyword] = self._cut(candidate)
        self._save_near_wakes(before=self._heard - self._same_word)

    def close(self) -> None:
        self._save_near_wakes(before=np.inf)

    def _is_best_of_its_word(self, candidate: Candidate, keyword: str) -> bool:
        if candidate.decided - self._woke_at.get(keyword, -np.inf) < self._same_word:
            return False
        return keyword not in self._near or candidate.logit > self._near[keyword].candidate.logit

    def _cut(self, candidate: Candidate) -> _Clip:
        """It starts on a whole call, so that a detector finds the same frames in it."""
        assert self._audio is not None
        start = max(candidate.decided // CALL_SAMPLES * CALL_SAMPLES - self._clip_samples, 0)
        oldest = self._heard - len(self._audio)
        return _Clip(candidate, self._audio[start - oldest : candidate.decided - oldest, candidate.channel].copy())

    def _save_near_wakes(self, before: float) -> None:
        for keyword, clip in list(self._near.items()):
            if clip.candidate.decided < before:
                self._save(NEAR_WAKES, self._near.pop(keyword))

    def _save(self, kind: str, clip: _Clip) -> None:
        found = self._detector.describe(clip.candidate)
        self._folder.save(kind, found.keyword, found.score, clip.samples, self._detector.sample_rate)
