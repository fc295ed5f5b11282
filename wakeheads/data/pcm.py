"""Files of plain samples, such as most WAV files, through libsndfile."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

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

# libsndfile plays what there is of a cut file, and says so only in its log.
_DECLARED_SIZE = re.compile(r"(?:data|SSND) : (\d+) \(should be")


class PcmFile:
    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self.rate: int = file.samplerate
        self.channels: int = file.channels
        self.length: int = file.frames

    def close(self) -> None:
        self._file.close()

    def read(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        """Frames `first:last`, as (frames, channels) blocks of `size`. 16-bit samples stay integers."""
        last = self.length if last is None else min(last, self.length)
        # libsndfile's own conversion to floats gives the same numbers, a few kilobytes at a time.
        dtype = "int16" if self._file.subtype == "PCM_16" else "float32"
        if 0 < first < last:
            self._file.seek(first)
        for start in range(first, last, size):
            block = np.empty((min(size, last - start), self.channels), dtype)
            if self._file.buffer_read_into(block, dtype) < len(block):
                raise BadAudio(CUT_SHORT)
            yield block


def open_usual_wav(path: str, size: int) -> PcmFile | None:
    """None unless it is a 16-bit WAV file whose `size` bytes are nearly all samples. That needs no second look."""
    if not os.fspath(path).endswith(".wav"):
        return None
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError:
        return None
    is_all_samples = file.subtype == "PCM_16" and size <= 2 * file.frames * file.channels + MAX_PADDING_BYTES
    if file.format == "WAV" and is_all_samples and not _DECLARED_SIZE.search(file.extra_info):
        return PcmFile(file)
    file.close()
    return None


def open_pcm(path: str) -> PcmFile | None:
    """None if the file holds anything else."""
    with open(path, "rb", buffering=0) as raw:
        start = raw.read(8)
        if start[:4] not in SIGNATURES:
            return None
        header_end = _early_end(raw, start)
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
        return PcmFile(file)
    file.close()
    if problem:
        raise BadAudio(problem)
    return None


def _early_end(raw: BinaryIO, start: bytes) -> int | None:
    """Where a WAV file's header says that it ends, if more than padding or a tag follows."""
    end = 8 + int.from_bytes(start[4:], "little")
    if start[:4] != b"RIFF" or os.fstat(raw.fileno()).st_size <= end + MAX_PADDING_BYTES:
        return None
    raw.seek(end)
    return None if raw.read(5).lstrip(b"\0").startswith(TAGS) else end
