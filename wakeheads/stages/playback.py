"""A list played to a detector, as clips or as streams: every candidate, and the clip that it belongs to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wakeheads.constants import INT16_STEP
from wakeheads.data.audio import describe, source_of
from wakeheads.data.bad_audio import BadAudio, UnreadableAudio
from wakeheads.data.conditions import Scene
from wakeheads.data.lists import DataList, Utterance
from wakeheads.parallel import progress, thread_map
from wakeheads.stages.conditions import Conditioner, Plan, Take, loudest_channel, word_end_of
from wakeheads.stream.candidates import Candidate
from wakeheads.stream.detector import Detector
from wakeheads.stream.sources import from_file

TAKES_PER_TASK = 16
GRACE_SECONDS = 0.75  # In a stream, a peak this soon after a word's end is that word's, even in the next clip.

# A candidate's head, clip, frame in that clip and logit, and the seconds from the clip's start to the decision.
FOUND = np.dtype([("head", "i8"), ("clip", "i8"), ("frame", "i8"), ("logit", "f4"), ("decided", "f8")])


class _Played(NamedTuple):
    """One stream's rows as they were heard, where their words end, and its candidates."""

    rows: list[Utterance]
    seconds: list[float]
    word_ends: list[float]
    found: np.ndarray


@dataclass(frozen=True)
class Playback:
    """`data` has the clips as they were heard. `word_ends` is NaN for a clip of no keyword."""

    data: DataList
    seconds: np.ndarray
    word_ends: np.ndarray
    found: np.ndarray


class _Player:
    def __init__(self, detector: Detector, conditioner: Conditioner, says: Sequence[set[int]]) -> None:
        self._detector, self._conditioner = detector, conditioner
        self._says = dict(zip(conditioner.data.keys, says, strict=True))

    def streams(self) -> list[list[Take]]:
        """Without a plan, neighbouring rows of one file with the same `stream` are heard without a break."""
        plan = self._conditioner.plan
        if plan.conditions or plan.join:
            return self._conditioner.streams()
        streams = groupby(self._conditioner.data.utterances, key=_stream_of)
        return [[Take(utterance, None) for utterance in utterances] for _, utterances in streams]

    def play(self, takes: Sequence[Take], count: Callable[[], object]) -> _Played:
        detector, rate = self._detector.new_stream(), self._detector.sample_rate
        played, says, candidates = _Played([], [], [], np.zeros(0, FOUND)), [], []
        for take in takes:
            for row, blocks in self._clips(take):
                says.append(self._says[take.utterance.key])
                word_end = np.nan
                if says[-1]:
                    blocks = list(blocks)
                    word_end = self._word_end(row, blocks)
                size = 0
                for block in blocks:
                    candidates += detector.candidates(block)
                    size += len(block)
                played.rows.append(row)
                played.seconds.append(size / rate)
                played.word_ends.append(word_end)
            count()
        return played._replace(found=self._assign(candidates + detector.last_candidates(), played, says))

    def _clips(self, take: Take) -> Iterator[tuple[Utterance, Iterable[np.ndarray]]]:
        if take.condition or self._conditioner.plan.join:
            for row, samples in self._conditioner.make(take):
                yield row, [samples[:, None] * np.float32(INT16_STEP)]
        else:
            yield take.utterance, self._blocks(take.utterance)

    def _blocks(self, utterance: Utterance) -> Iterator[np.ndarray]:
        data = self._conditioner.data
        try:
            yield from from_file(source_of(data, utterance), self._detector.sample_rate)
        except BadAudio as reason:
            raise UnreadableAudio([describe(data, utterance, reason)]) from None

    def _word_end(self, row: Utterance, blocks: list[np.ndarray]) -> float:
        given, rate = word_end_of(self._conditioner.data, row), self._detector.sample_rate
        return Scene.of(loudest_channel(blocks), rate).end / rate if given is None else given

    def _assign(self, candidates: list[Candidate], played: _Played, says: list[set[int]]) -> np.ndarray:
        rate = self._detector.sample_rate
        starts = np.round(np.cumsum([0, *played.seconds[:-1]]) * rate).astype(np.int64)
        found = []
        for candidate in candidates:
            step = self._detector.frame_samples(candidate.head)
            peak = candidate.frame * step
            clip = int(starts.searchsorted(peak, "right")) - 1
            follows_word = clip > 0 and candidate.head in says[clip - 1]
            if follows_word and (peak - starts[clip - 1]) / rate < played.word_ends[clip - 1] + GRACE_SECONDS:
                clip -= 1
            frame = (peak - starts[clip]) // step
            found.append((candidate.head, clip, frame, candidate.logit, (candidate.decided - starts[clip]) / rate))
        return np.array(found, FOUND)


def _stream_of(utterance: Utterance) -> object:
    return utterance.key if utterance.get("stream") is None else (utterance.get("stream"), utterance.wav)


def play(detector: Detector, data: DataList, says: Sequence[set[int]], plan: Plan, workers: int = 0) -> Playback:
    """`says` has, for each row, the heads whose keyword it is. It only decides whose a late peak in a stream is."""
    player = _Player(detector, Conditioner(data, plan, detector.sample_rate), says)
    streams = player.streams()
    size = 1 if len(streams) < TAKES_PER_TASK**2 else TAKES_PER_TASK
    tasks = (streams[start : start + size] for start in range(0, len(streams), size))
    with progress(f"test {data.path.name}", sum(map(len, streams)), "clip") as bar:
        results = thread_map(lambda task: [player.play(takes, bar.update) for takes in task], tasks, workers)
        played = [stream for task in results for stream in task]
    rows: list[Utterance] = []
    for stream in played:
        stream.found["clip"] += len(rows)
        rows += stream.rows
    return Playback(
        DataList(data.path, rows),
        seconds=np.concatenate([stream.seconds for stream in played]),
        word_ends=np.concatenate([stream.word_ends for stream in played]),
        found=np.concatenate([stream.found for stream in played]),
    )
