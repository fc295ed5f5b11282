"""Live audio as (samples, channels) blocks of floats at a detector's rate."""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import soxr

from wakeheads.data.audio import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, Source, read_blocks, read_pipe
from wakeheads.data.bad_audio import BadAudio
from wakeheads.errors import InputError, needs_extra
from wakeheads.stream.detector import MAX_CHANNELS

log = logging.getLogger(__name__)

CHUNK_SECONDS = 0.08
PIPE_BYTES = 2**16
MOST_MICROPHONES = 8  # A sound server's default device claims 32 channels or more, and fills only two.

# How audio files begin: WAV, Wave64, FLAC, Ogg, AIFF, CAF, Sun, SPHERE, AMR, WavPack, Matroska, WMA, FLV, MP4, ID3.
_SIGNATURE = re.compile(
    rb"RIF[FX]|RF64|BW64|riff|fLaC|OggS|FORM|caff|\.snd|NIST|#!AMR|wvpk|\x1aE\xdf\xa3|0&\xb2u|FLV\x01|....ftyp|ID3[\2-\4]",
    re.DOTALL,
)
SNIFFED_BYTES = 2**13  # A quarter of a second of PCM, and several frames of MP3 or AAC.
FRAMES_TO_BELIEVE = 3
FRAMED_FORMATS = ("mp3", "aac", "ac3", "eac3", "mpegts", "loas")  # These have no signature.


class PcmFormat(NamedTuple):
    rate: int
    width: int
    channels: int

    @property
    def bytes_per_second(self) -> int:
        return self.rate * self.width * self.channels


class PcmDecoder:
    """Little-endian PCM bytes, cut anywhere, to (samples, channels) floats at `target_rate`."""

    def __init__(self, pcm: PcmFormat, target_rate: int) -> None:
        rate, width, channels = pcm
        if not (MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE and width in (2, 3, 4) and 1 <= channels <= MAX_CHANNELS):
            found = f"{channels} channel(s) of {width}-byte samples at {rate} Hz"
            raise InputError(f"cannot take {found}; send 16-bit mono")
        self.format = pcm
        self._unused = b""
        self._resampler = None if rate == target_rate else soxr.ResampleStream(rate, target_rate, channels)

    def __call__(self, data: bytes, last: bool = False) -> np.ndarray:
        _, width, channels = self.format
        data = self._unused + data
        whole = len(data) - len(data) % (width * channels)
        self._unused = data[whole:]
        words = np.zeros((whole // width, 4), np.uint8)  # A sample of any width fills a word's top bytes.
        words[:, 4 - width :] = np.frombuffer(data, np.uint8, whole).reshape(-1, width)
        samples = words.view("<i4").reshape(-1, channels).astype(np.float32) * np.float32(2**-31)
        return self._resampler.resample_chunk(samples, last) if self._resampler else samples


class _Replayed(io.RawIOBase):
    """A pipe with its first bytes put back."""

    def __init__(self, first: bytes, pipe: io.BufferedIOBase) -> None:
        self._first = io.BytesIO(first)
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._first.readinto(buffer) or self._pipe.readinto1(buffer)


def is_audio_file(first: bytes) -> bool:
    """Whether these first bytes are a file's, and not raw PCM."""
    import av

    if _SIGNATURE.match(first):
        return True
    # Quiet PCM often begins with an MP3's sync bits, so only frames that decode will do.
    try:
        with av.open(io.BytesIO(first), "r", options={"format_whitelist": ",".join(FRAMED_FORMATS)}) as container:
            frames = container.decode(audio=0)
            return all(next(frames, None) for _ in range(FRAMES_TO_BELIEVE))
    except (av.FFmpegError, IndexError):
        return False


def _few_channels(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        if block.shape[1] > MAX_CHANNELS:
            raise BadAudio(f"it has {block.shape[1]} channels, and a detector takes up to {MAX_CHANNELS}")
        yield block


def from_file(source: Source, target_rate: int) -> Iterator[np.ndarray]:
    return _few_channels(read_blocks(source._replace(channel=None), target_rate))


def from_pipe(pipe: io.BufferedIOBase, raw: PcmFormat, target_rate: int) -> Iterator[np.ndarray]:
    """An audio file of any kind, or else raw PCM of the given format, as soon as it arrives."""
    data = pipe.read(SNIFFED_BYTES)
    if is_audio_file(data):
        yield from _few_channels(read_pipe(cast(BinaryIO, _Replayed(data, pipe)), target_rate))
        return
    decode = PcmDecoder(raw, target_rate)
    while data:
        yield decode(data)
        data = pipe.read1(PIPE_BYTES)
    yield decode(b"", last=True)


def from_microphone(device: str | None, channels: int | None, target_rate: int) -> Iterator[np.ndarray]:
    """Without `channels`, all that the device has."""
    try:
        with needs_extra("microphone"):
            import sounddevice
    except OSError as error:
        raise InputError(f"the microphone cannot be used ({error}); install PortAudio (libportaudio2)") from None
    try:
        chosen = int(device) if device and device.isdigit() else device
        if channels is None:
            offered = sounddevice.query_devices(chosen, "input")["max_input_channels"]
            channels = offered if offered <= MOST_MICROPHONES else 2
        with sounddevice.RawInputStream(device=chosen, channels=channels, dtype="int16") as stream:
            rate = round(stream.samplerate)
            decode = PcmDecoder(PcmFormat(rate, 2, channels), target_rate)
            while True:
                data, overflowed = stream.read(round(CHUNK_SECONDS * rate))
                if overflowed:
                    log.warning("the microphone's buffer overflowed, and some audio was lost")
                yield decode(bytes(data))
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(f"the microphone cannot be used ({error}); choose one with --device, or name a file") from None
