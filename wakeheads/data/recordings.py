"""Audio that is read again and again: checked once, and kept in memory if it is small."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from wakeheads.constants import INT16_STEP
from wakeheads.data.audio import Source, describe, read_audio, read_blocks, report_skipped, source_of
from wakeheads.data.bad_audio import BadAudio, NothingReadable, UnreadableAudio
from wakeheads.data.conditions import Sounds
from wakeheads.data.folders import list_of_files
from wakeheads.data.identity import audio_identity
from wakeheads.data.lists import DataList, Utterance, read_list
from wakeheads.data.sounds import Random
from wakeheads.errors import InputError
from wakeheads.formats.work_folder import fingerprint
from wakeheads.parallel import progress, thread_map

CACHE_SAMPLES = 2**29  # Nine hours: 1 GB of 16-bit audio, or else 2 GB.
CLIPS_PER_TASK = 32
MAX_WHOLE_SECONDS = 120


class Recordings:
    """A list's clips. `rows` gives each clip's place in the list; a long utterance may have several clips."""

    def __init__(
        self,
        data: DataList,
        rate: int,
        workers: int = 0,
        skip_unreadable: bool = False,
        may_cut: np.ndarray | None = None,
        longest: float = 20.0,
        channel: int = 0,
    ) -> None:
        """Utterances marked in `may_cut` are cut into clips of at most `longest` seconds."""
        self.data, self.rate, self.channel = data, rate, channel
        self._clips: list[np.ndarray | Source] = []
        sizes, rows, problems, cached = [], [], {}, 0
        with progress(f"read {data.path.name}", len(data), "clip") as bar:
            groups = (data.utterances[i : i + CLIPS_PER_TASK] for i in range(0, len(data), CLIPS_PER_TASK))
            decoded = (found for group in thread_map(self._decode, groups, workers) for found in group)
            for row, (utterance, (source, samples, size)) in enumerate(zip(data.utterances, decoded, strict=True)):
                bar.update()
                if isinstance(samples, BadAudio):
                    problems[utterance.key] = describe(data, utterance, samples)
                    continue
                pieces = max(-(-size // int(longest * rate)), 1) if may_cut is not None and may_cut[row] else 1
                if size > pieces * MAX_WHOLE_SECONDS * rate:
                    raise InputError(
                        f"{data.where(utterance)}: is over {MAX_WHOLE_SECONDS} s; mark its part with `start` and `end`"
                    )
                for start, end in pairwise(np.linspace(0, size, pieces + 1).astype(int).tolist()):
                    cached += end - start
                    if samples is not None and cached <= CACHE_SAMPLES:
                        self._clips.append(samples[start:end])
                    else:
                        offset = source.start or 0
                        piece = Source(source.path, offset + start / rate, offset + end / rate, channel=channel)
                        self._clips.append(piece if pieces > 1 else source)
                    sizes.append(end - start)
                    rows.append(row)
        if problems and not skip_unreadable:
            raise UnreadableAudio(list(problems.values()))
        if not rows:
            raise NothingReadable(problems)
        report_skipped(problems.values())
        self.sizes, self.rows, self.skipped = np.array(sizes), np.array(rows), problems
        self._cached_clips = np.searchsorted(np.cumsum(sizes), CACHE_SAMPLES)

    def _decode(self, utterances: Sequence[Utterance]) -> list[tuple[Source, np.ndarray | BadAudio | None, int]]:
        """Each one's source, its samples if they are one block, and its size."""
        found: list[tuple[Source, np.ndarray | BadAudio | None, int]] = []
        for utterance in utterances:
            source = source_of(self.data, utterance, self.channel)
            try:
                blocks = read_blocks(source, self.rate)
                first, rest = next(blocks), sum(map(len, blocks))
                found.append((source, None if rest else _packed(first), len(first) + rest))
            except BadAudio as reason:
                found.append((source, reason, 0))
        return found

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, clip: int) -> np.ndarray:
        if not isinstance(stored := self._clips[clip], Source):
            return _unpacked(stored)
        try:
            samples = read_audio(stored, self.rate)
        except BadAudio as reason:
            raise UnreadableAudio([describe(self.data, self.data.utterances[self.rows[clip]], reason)]) from None
        if clip < self._cached_clips:
            self._clips[clip] = _packed(samples)
        return samples

    def fingerprint(self) -> str:
        """Changes with the audio, the labels and how the clips are cut."""
        labels = [utterance.txt for utterance in self.data.utterances]
        return fingerprint(audio_identity(self.data), labels, self.sizes.tolist(), self.channel)

    def sounds(self, allowed: np.ndarray | None = None) -> Sounds | None:
        """Draws from the clips marked in `allowed`, or from all."""
        clips = np.flatnonzero((self.sizes > 0) & (True if allowed is None else allowed))

        def draw(random: Random) -> np.ndarray:
            return self[clips[random.integers(len(clips))]]

        return draw if len(clips) else None


def _packed(samples: np.ndarray) -> np.ndarray:
    """As 16-bit integers, if that loses nothing."""
    integers = (samples.clip(-1, 1 - INT16_STEP) / INT16_STEP).astype(np.int16)
    return integers if np.array_equal(_unpacked(integers), samples) else samples


def _unpacked(samples: np.ndarray) -> np.ndarray:
    return samples * np.float32(INT16_STEP) if samples.dtype == np.int16 else samples


def read_sounds(path: Path, rate: int) -> Recordings:
    """Noises or room responses, from a list or a folder of audio."""
    data = list_of_files(path) if path.is_dir() else read_list(path)
    return Recordings(data, rate, may_cut=np.ones(len(data), bool))
