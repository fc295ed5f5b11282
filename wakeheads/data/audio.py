"""Decoding an utterance: one channel of its segment, or all, at the rate asked for, as float32 in ±1."""

import logging
import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import soxr

from wakeheads.constants import INT16_STEP, MAX_FLOAT_SAMPLE
from wakeheads.data.bad_audio import BadAudio, NothingReadable, UnreadableAudio
from wakeheads.data.lists import MAX_SECONDS, DataList, Utterance, contradicts
from wakeheads.data.pcm import PcmFile, open_pcm
from wakeheads.errors import InputError
from wakeheads.parallel import progress, thread_map

if TYPE_CHECKING:
    from wakeheads.data.compressed import CompressedFile

log = logging.getLogger(__name__)

BLOCK_SECONDS = 40
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 384_000
OVERSHOOT_SECONDS = 0.1  # How far a segment may reach past its file's end.
DEAD_CHANNEL_DB = 30  # A channel this far under another has no microphone on it.
AUDIBLE_DBFS = -70


class Source(NamedTuple):
    """A segment of a file, in seconds. With `channel` None, samples are (frames, channels)."""

    path: str
    start: float | None = None
    end: float | None = None
    duration: float | None = None
    channel: int | None = 0

    def anywhere(self) -> "Source":
        """For a worker with another working directory."""
        return self._replace(path=os.path.abspath(self.path))


def source_of(data: DataList, utterance: Utterance, channel: int | None = 0) -> Source:
    return Source(data.audio_path(utterance), utterance.start, utterance.end, utterance.duration, channel)


def _open_compressed(source: str | BinaryIO) -> "CompressedFile":
    from wakeheads.data.compressed import CompressedFile  # PyAV takes longer to load than many WAV files to read.

    return CompressedFile(source)


@contextmanager
def _open(source: Source) -> Iterator["PcmFile | CompressedFile"]:
    try:
        status = os.stat(source.path)
    except (OSError, ValueError):
        raise BadAudio("no such file") from None
    if not stat.S_ISREG(status.st_mode):
        raise BadAudio("it is not an ordinary file")
    try:
        file = open_pcm(source.path, status.st_size) or _open_compressed(source.path)
    except OSError as error:
        raise BadAudio(error.strerror) from None
    with closing(file):
        _check_rate(file.rate)
        if source.channel is not None and source.channel >= file.channels:
            raise BadAudio(f"it has no channel {source.channel}, counting from 0")
        _check_reach(source, file)
        yield file


def _check_rate(rate: int) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise BadAudio(f"{rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}")


def _check_reach(source: Source, file: "PcmFile | CompressedFile") -> None:
    reach = max(source.start or 0, source.end or 0)
    if file.length is not None and reach > file.length / file.rate + OVERSHOOT_SECONDS:
        raise BadAudio(f"the segment reaches {reach:g} s of a {file.length / file.rate:g} s file")


def _check_length(source: Source, seconds: float) -> None:
    if source.duration is not None and contradicts(source.duration, seconds):
        raise BadAudio(f"it lasts {seconds:g} s but the list's `duration` is {source.duration:g}")


def _check_channel(channel: int, powers: np.ndarray) -> None:
    loudest = int(powers.argmax())
    is_audible = powers[loudest] > 10 ** (AUDIBLE_DBFS / 10)
    if is_audible and powers[channel] < powers[loudest] / 10 ** (DEAD_CHANNEL_DB / 10):
        remedy = f"save it as mono, or set singal_channel_conf: {{channel: {loudest}}} in the config's dataset_conf"
        raise BadAudio(f"channel {channel} is silent but channel {loudest} is not: {remedy}")


def _span(source: Source, rate: int) -> tuple[int, int | None]:
    return int((source.start or 0) * rate), None if source.end is None else int(source.end * rate)


def _as_floats(frames: np.ndarray) -> np.ndarray:
    if frames.dtype == np.int16:
        return frames * np.float32(INT16_STEP)
    if not np.abs(frames).max(initial=0) <= MAX_FLOAT_SAMPLE:
        raise BadAudio("its float samples are NaN or far outside ±1")
    return frames


def _chosen(frames: np.ndarray, channel: int | None) -> np.ndarray:
    return frames if channel is None else np.ascontiguousarray(frames[:, channel])


def _energies(frames: np.ndarray) -> np.ndarray:
    return np.array([np.einsum("i,i", channel, channel) for channel in frames.T], np.float64)


def read_blocks(source: Source, rate: int) -> Iterator[np.ndarray]:
    """At least one block, each of about `BLOCK_SECONDS` at most. A fault may show only with the last."""
    with _open(source) as file:
        width = file.channels if source.channel is None else 1
        resampler = None if file.rate == rate else soxr.ResampleStream(file.rate, rate, width)
        blocks = file.read(*_span(source, file.rate), size=BLOCK_SECONDS * file.rate)
        block: np.ndarray | None = next(blocks, np.zeros((0, file.channels), np.float32))
        energies, done = np.zeros(file.channels), 0
        while block is not None:
            frames, block = _as_floats(block), next(blocks, None)
            done += len(frames)
            if done > MAX_SECONDS * file.rate:
                raise BadAudio(f"it is over {MAX_SECONDS // 3600} hours long")
            if file.channels > width:
                energies += _energies(frames)
            if block is None:
                _check_reach(source, file)
                _check_length(source, done / file.rate)
                if file.channels > width:
                    _check_channel(source.channel or 0, energies / max(done, 1))
            samples = _chosen(frames, source.channel)
            yield resampler.resample_chunk(samples, last=block is None) if resampler else samples


def read_pipe(pipe: BinaryIO, rate: int) -> Iterator[np.ndarray]:
    """(frames, channels) blocks of an audio file that is still arriving, as soon as they can be decoded."""
    with closing(_open_compressed(pipe)) as file:
        _check_rate(file.rate)
        resampler = None if file.rate == rate else soxr.ResampleStream(file.rate, rate, file.channels)
        for frames in map(_as_floats, file.pieces()):
            yield resampler.resample_chunk(frames) if resampler else frames
        if resampler:
            yield resampler.resample_chunk(np.zeros((0, file.channels), np.float32), last=True)


def read_audio(source: Source, rate: int) -> np.ndarray:
    return np.concatenate(list(read_blocks(source, rate)))


def read_recording(path: str | Path, rate: int) -> np.ndarray:
    """The loudest channel of a whole file that a user named."""
    try:
        frames = read_audio(Source(str(path), channel=None), rate)
    except BadAudio as reason:
        raise InputError(f"{path}: {reason}; repair it, or leave it out") from None
    return loudest_channel(frames)


def loudest_channel(frames: np.ndarray) -> np.ndarray:
    return _chosen(frames, int(_energies(frames).argmax()))


def own_rate(source: Source) -> int:
    with _open(source) as file:
        return file.rate


def read_excerpt(source: Source, rate: int, skip: int, size: int) -> np.ndarray:
    """`size` samples from sample `skip` of an utterance on, or as many as it has."""
    with _open(source) as file:
        scale = file.rate / rate
        first, end = _span(source, file.rate)
        first += int(skip * scale)
        last = first + math.ceil(size * scale)
        blocks = file.read(first, last if end is None else min(last, end), size=max(last - first, 1))
        samples = _chosen(_as_floats(next(blocks, np.zeros((0, file.channels), np.float32))), source.channel)
        return samples if scale == 1 else soxr.resample(samples, file.rate, rate)


def audio_seconds(source: Source) -> float:
    """From the header of plain samples. Anything else is decoded, since its header may only estimate."""
    with _open(source) as file:
        first, last = _span(source, file.rate)
        if isinstance(file, PcmFile):
            return max(min(file.length if last is None else last, file.length) - first, 0) / file.rate
        return sum(map(len, file.pieces(first, last))) / file.rate


def describe(data: DataList, utterance: Utterance, reason: object) -> str:
    return f"{data.where(utterance)}: {utterance.wav} ({reason})"


def find_unreadable(data: DataList, workers: int = 0, channel: int | None = 0) -> dict[str, str]:
    """Decode everything, and describe each utterance that fails, by key."""

    def check(utterances: list[Utterance]) -> dict[str, str]:
        problems = {}
        for utterance in utterances:
            try:
                for _ in read_blocks(source_of(data, utterance, channel), 16_000):
                    pass
            except BadAudio as reason:
                problems[utterance.key] = describe(data, utterance, reason)
        bar.update(len(utterances))
        return problems

    with progress(f"check {data.path.name}", len(data), "clip") as bar:
        groups = (data.utterances[i : i + 64] for i in range(0, len(data), 64))
        return {key: problem for found in thread_map(check, groups, workers) for key, problem in found.items()}


def report_skipped(problems: Iterable[str]) -> None:
    for problem in problems:
        log.warning("skipped %s", problem)


def without_unreadable(data: DataList, workers: int = 0, channel: int | None = 0) -> DataList:
    problems = find_unreadable(data, workers, channel)
    if len(problems) == len(data):
        raise NothingReadable(problems)
    report_skipped(problems.values())
    return data.without(problems)


def durations(data: DataList) -> np.ndarray:
    """Seconds as the list gives them, or else from the segment or the audio."""
    seconds, problems = np.zeros(len(data)), []
    for i, utterance in enumerate(data.utterances):
        if utterance.duration is not None:
            seconds[i] = utterance.duration
        elif utterance.end is not None:
            seconds[i] = utterance.end - (utterance.start or 0)
        else:
            try:
                seconds[i] = audio_seconds(source_of(data, utterance))
            except BadAudio as reason:
                problems.append(describe(data, utterance, f"no `duration`, and {reason}"))
    if problems:
        raise UnreadableAudio(problems)
    return seconds
