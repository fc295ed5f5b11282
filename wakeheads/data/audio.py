"""Decoding an utterance: channel 0 of its segment, at the front end's rate, as float32 in ±1."""

import logging
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from wakeheads.constants import INT16_STEP, MAX_FLOAT_SAMPLE
from wakeheads.data.lists import MAX_SECONDS, DataList, Utterance, contradicts
from wakeheads.errors import InputError, some_of
from wakeheads.parallel import progress, thread_map

log = logging.getLogger(__name__)

BLOCK_SECONDS = 40
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 384_000
STREAMED_WAV_SIZE = 0x7FFF0000  # Writers to a pipe declare about 2 or 4 GiB.

# libsndfile plays what there is of a cut file, and says so only in its log.
_CUT_SHORT = re.compile(r"(?:data|SSND) : (\d+) \(should be|lacks an end-of-stream|ended unexpectedly")


class Source(NamedTuple):
    path: str
    start: float | None = None
    end: float | None = None
    duration: float | None = None

    def anywhere(self) -> "Source":
        """For a worker with another working directory."""
        return self._replace(path=os.path.abspath(self.path))


class BadAudio(Exception):
    """One file cannot be used; the message says why."""


class UnreadableAudio(InputError):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        remedy = "repair them, or pass --skip_unreadable to go on without them"
        super().__init__(f"{len(problems)} audio file(s) cannot be used: {some_of(problems, '; ')}; {remedy}")


class NothingReadable(InputError):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(f"no audio can be read, as in {next(iter(problems.values()))}; check the paths")


def source_of(data: DataList, utterance: Utterance) -> Source:
    return Source(data.audio_path(utterance), utterance.start, utterance.end, utterance.duration)


@contextmanager
def _open(source: Source) -> Iterator[tuple[soundfile.SoundFile, int]]:
    """The file at the segment's start, and the segment's length in samples."""
    try:
        with soundfile.SoundFile(source.path) as file:
            rate, frames = file.samplerate, file.frames
            if (cut := _CUT_SHORT.search(file.extra_info)) and int(cut[1] or 0) < STREAMED_WAV_SIZE:
                raise BadAudio("the file is cut short")
            if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
                raise BadAudio(f"{rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}")
            if (reach := max(source.start or 0, source.end or 0)) > frames / rate + 0.1:
                raise BadAudio(f"the segment reaches {reach:g} s of a {frames / rate:g} s file")
            first = min(int((source.start or 0) * rate), frames)
            last = frames if source.end is None else min(int(source.end * rate), frames)
            if last - first > MAX_SECONDS * rate:
                raise BadAudio(f"its length is unknown or over {MAX_SECONDS // 3600} hours")
            if first:
                file.seek(first)
            yield file, last - first
    except soundfile.LibsndfileError as error:
        raise BadAudio(error.error_string.rstrip(".") if os.path.exists(source.path) else "no such file") from None
    except (TypeError, ValueError) as error:  # soundfile's own, for a .raw name.
        raise BadAudio(str(error)) from None


def read_blocks(source: Source, rate: int) -> Iterator[np.ndarray]:
    """At least one block, each of about `BLOCK_SECONDS` at most."""
    with _open(source) as (file, total):
        own_rate, subtype, done, last = file.samplerate, file.subtype, 0, False
        resampler = None if own_rate == rate else soxr.ResampleStream(own_rate, rate, 1)
        # libsndfile's own conversion of 16-bit samples gives the same floats, a few kilobytes at a time.
        dtype, step = ("int16", np.float32(INT16_STEP)) if subtype == "PCM_16" else ("float32", np.float32(1))
        while not last:
            wanted = min(BLOCK_SECONDS * own_rate, total - done)
            frames = np.empty((wanted, file.channels), dtype)
            got = file.buffer_read_into(frames, dtype) if wanted else 0
            block, done = frames[:got, 0] * step, done + got
            if subtype in ("FLOAT", "DOUBLE") and not np.abs(block).max(initial=0) <= MAX_FLOAT_SAMPLE:
                raise BadAudio("its float samples are NaN or far outside ±1")
            if last := got < wanted or done == total:
                _check_length(source, done / own_rate, total / own_rate)
            yield resampler.resample_chunk(block, last) if resampler else block


def _check_length(source: Source, decoded: float, declared: float) -> None:
    if declared - decoded > 0.1:  # An MP3's header may only estimate.
        raise BadAudio(f"only {decoded:g} s of {declared:g} s can be decoded")
    if source.duration is not None and contradicts(source.duration, decoded):
        raise BadAudio(f"it lasts {decoded:g} s but the list's `duration` is {source.duration:g}")


def read_audio(source: Source, rate: int) -> np.ndarray:
    return np.concatenate(list(read_blocks(source, rate)))


def read_excerpt(source: Source, rate: int, skip: int, size: int) -> np.ndarray:
    """`size` samples from sample `skip` of an utterance on, or as many as it has."""
    with _open(source) as (file, total):
        scale = file.samplerate / rate
        skip = min(int(skip * scale), total)
        file.seek(skip, soundfile.SEEK_CUR)
        samples = file.read(min(math.ceil(size * scale), total - skip), "float32", always_2d=True)[:, 0]
        return samples if scale == 1 else soxr.resample(samples, file.samplerate, rate)


def header_seconds(source: Source) -> float:
    with _open(source) as (file, frames):
        return frames / file.samplerate


def describe(data: DataList, utterance: Utterance, reason: object) -> str:
    return f"{data.where(utterance)}: {utterance.wav} ({reason})"


def find_unreadable(data: DataList, workers: int = 0) -> dict[str, str]:
    """Decode everything, and describe each utterance that fails, by key."""

    def check(utterances: list[Utterance]) -> dict[str, str]:
        problems = {}
        for utterance in utterances:
            try:
                for _ in read_blocks(source_of(data, utterance), 16_000):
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


def without_unreadable(data: DataList, workers: int = 0) -> DataList:
    problems = find_unreadable(data, workers)
    if len(problems) == len(data):
        raise NothingReadable(problems)
    report_skipped(problems.values())
    return data.without(problems)


def durations(data: DataList) -> np.ndarray:
    """Seconds as the list gives them, or else from the segment or the audio's header."""
    seconds, problems = np.zeros(len(data)), []
    for i, utterance in enumerate(data.utterances):
        if utterance.duration is not None:
            seconds[i] = utterance.duration
        elif utterance.end is not None:
            seconds[i] = utterance.end - (utterance.start or 0)
        else:
            try:
                seconds[i] = header_seconds(source_of(data, utterance))
            except BadAudio as reason:
                problems.append(describe(data, utterance, f"no `duration`, and {reason}"))
    if problems:
        raise UnreadableAudio(problems)
    return seconds
