"""Live audio as chunks of mono float samples at a detector's rate."""

import io
import logging
from collections.abc import Iterator

import numpy as np
import soxr

from wakeheads.errors import InputError, needs_extra

log = logging.getLogger(__name__)

CHUNK_SECONDS = 0.08


class PcmDecoder:
    """Little-endian PCM bytes, cut anywhere, to channel 0 at `target_rate`."""

    def __init__(self, rate: int, width: int, channels: int, target_rate: int) -> None:
        if not (4000 <= rate <= 384_000 and width in (2, 3, 4) and 1 <= channels <= 64):
            raise InputError(
                f"cannot take {channels} channel(s) of {width}-byte samples at {rate} Hz; send 16-bit mono"
            )
        self.format, self._unused = (rate, width, channels), b""
        self._resampler = None if rate == target_rate else soxr.ResampleStream(rate, target_rate, 1)

    def __call__(self, data: bytes, last: bool = False) -> np.ndarray:
        (_, width, channels), data = self.format, self._unused + data
        whole = len(data) - len(data) % (width * channels)
        self._unused, words = data[whole:], np.zeros((whole // (width * channels), 4), np.uint8)
        words[:, 4 - width :] = np.frombuffer(data, np.uint8, whole).reshape(-1, width * channels)[:, :width]
        samples = words.view("<i4")[:, 0].astype(np.float32) * np.float32(2**-31)
        return self._resampler.resample_chunk(samples, last) if self._resampler else samples


def from_pipe(pipe: io.BufferedIOBase, rate: int, target_rate: int) -> Iterator[np.ndarray]:
    """16-bit mono PCM, as soon as it arrives."""
    decode = PcmDecoder(rate, 2, 1, target_rate)
    data = pipe.read(4)
    if data in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError(
            "standard input is an audio file, not raw PCM; name the file, or convert it to raw 16-bit mono"
        )
    while data:
        yield decode(data)
        data = pipe.read1(2**16)
    yield decode(b"", last=True)


def from_microphone(device: str | None, target_rate: int) -> Iterator[np.ndarray]:
    try:
        with needs_extra("microphone"):
            import sounddevice
    except OSError as error:
        raise InputError(f"the microphone cannot be used ({error}); install PortAudio (libportaudio2)") from None
    try:
        chosen = int(device) if device and device.isdigit() else device
        with sounddevice.RawInputStream(device=chosen, channels=1, dtype="int16") as stream:
            decode = PcmDecoder(rate := round(stream.samplerate), 2, 1, target_rate)
            while True:
                data, overflowed = stream.read(round(CHUNK_SECONDS * rate))
                if overflowed:
                    log.warning("the microphone's buffer overflowed, and some audio was lost")
                yield decode(bytes(data))
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(f"the microphone cannot be used ({error}); choose one with --device, or name a file") from None
