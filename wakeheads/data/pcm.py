"""Files of plain samples, such as most WAV files."""

import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO

import numpy as np
import soundfile

from wakeheads.data.bad_audio import CUT_SHORT, BadAudio

# The first bytes of WAV in its four forms, AIFF, AU, CAF and NIST SPHERE.
SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"caff", b"NIST")
PLAIN_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
STREAMED_WAV_SIZE = 0x7FFF0000  # Writers to a pipe declare about 2 or 4 GiB.
PARTLY_DECLARED = "its header covers only a part of it, as when WAV files are joined or a recorder is stopped"
MAX_PADDING_BYTES = 1024
TAGS = (b"ID3", b"id3", b"TAG", b"APE", b"LIST")  # Some programs append these without telling the header.
USUAL_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")  # Of 16-bit WAV with no chunks but its format and its samples.

# libsndfile plays what there is of a cut file, and says so only in its log.
_DECLARED_SIZE = re.compile(r"(?:data|SSND) : (\d+) \(should be")


class PcmFile(ABC):
    rate: int
    channels: int
    length: int

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _frames(self, start: int, count: int) -> np.ndarray:
        """As many of them as there are."""

    def read(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        """Frames `first:last`, as (frames, channels) blocks of `size`. 16-bit samples stay integers."""
        last = self.length if last is None else min(last, self.length)
        for start in range(first, last, size):
            count = min(size, last - start)
            if len(block := self._frames(start, count)) < count:
                raise BadAudio(CUT_SHORT)
            yield block


class _UsualWav(PcmFile):
    """Read directly. Each of libsndfile's many calls hands over the GIL, and threads then queue for it."""

    def __init__(self, raw: FileIO, rate: int, channels: int, length: int) -> None:
        self._raw, self.rate, self.channels, self.length = raw, rate, channels, length
        self._next_frame = 0

    def close(self) -> None:
        self._raw.close()

    def _frames(self, start: int, count: int) -> np.ndarray:
        frame_bytes = 2 * self.channels
        if start != self._next_frame:
            self._raw.seek(USUAL_HEADER.size + start * frame_bytes)
        block, self._next_frame = np.empty((count, self.channels), "<i2"), start + count
        return block[: (self._raw.readinto(block.data) or 0) // frame_bytes]


class _SoundFile(PcmFile):
    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file, self.rate, self.channels, self.length = file, file.samplerate, file.channels, file.frames

    def close(self) -> None:
        self._file.close()

    def _frames(self, start: int, count: int) -> np.ndarray:
        self._file.seek(start)
        # libsndfile's own conversion to floats gives the same numbers, a few kilobytes at a time.
        return self._file.read(count, "int16" if self._file.subtype == "PCM_16" else "float32", always_2d=True)


def open_pcm(path: str, size: int) -> PcmFile | None:
    """None if the file, of `size` bytes, holds anything else."""
    with ExitStack() as stack:
        raw = stack.enter_context(FileIO(path))
        start = raw.read(USUAL_HEADER.size)
        if shape := _usual_shape(start, size):
            stack.pop_all()
            return _UsualWav(raw, *shape)
        if start[:4] not in SIGNATURES:
            return None
        return _open_with_libsndfile(path, _early_end(raw, start, size))


def _usual_shape(start: bytes, size: int) -> tuple[int, int, int] | None:
    """The rate, channels and frames, if every field of the header is just what such a file must have."""
    if len(start) < USUAL_HEADER.size:
        return None
    fields, sample_bytes = USUAL_HEADER.unpack(start), size - USUAL_HEADER.size
    channels, rate = fields[5:7]
    form = (1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    if not channels or fields != (b"RIFF", size - 8, b"WAVEfmt ", 16, *form, b"data", sample_bytes):
        return None
    return rate, channels, sample_bytes // (2 * channels)


def _open_with_libsndfile(path: str, header_end: int | None) -> PcmFile | None:
    try:
        file = soundfile.SoundFile(path)
    except (soundfile.LibsndfileError, TypeError):  # The second is for a name that ends in .raw.
        if header_end:  # FFmpeg would stop there without a word.
            raise BadAudio(PARTLY_DECLARED) from None
        return None
    declared = _DECLARED_SIZE.search(file.extra_info)
    is_plain, problem = file.subtype.startswith(PLAIN_SUBTYPES), None
    if declared and int(declared[1]) < STREAMED_WAV_SIZE:
        problem = CUT_SHORT
    elif header_end and file.frames * file.channels <= header_end:  # Else libsndfile has found the rest itself.
        problem = PARTLY_DECLARED
    if is_plain and not problem:
        return _SoundFile(file)
    file.close()
    if problem:
        raise BadAudio(problem)
    return None


def _early_end(raw: FileIO, start: bytes, size: int) -> int | None:
    """Where a WAV file's header says that it ends, if more than padding or a tag follows."""
    end = 8 + int.from_bytes(start[4:8], "little")
    if start[:4] != b"RIFF" or size <= end + MAX_PADDING_BYTES:
        return None
    raw.seek(end)
    return None if raw.read(5).lstrip(b"\0").startswith(TAGS) else end
