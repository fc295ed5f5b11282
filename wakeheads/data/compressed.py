"""All audio that is not plain samples in a file, through PyAV. A length is what decodes, not what a header says."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from wakeheads.data.bad_audio import CUT_SHORT, BadAudio

# FFmpeg also reads playlists, which would have it open other files and addresses.
CONTAINERS = "aac,aiff,amr,ape,asf,au,avi,caf,flac,ircam,matroska,mov,mp3,nistsphere,ogg,voc,w64,wav,wv"
OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
LIVE_OPTIONS = {"probesize": "4096", "analyzeduration": "1"}  # The defaults wait for seconds of audio.

PRE_ROLL_SECONDS = 0.5  # A lossy decoder needs some of the past to settle after a seek.
CLOCK_TOLERANCE_SECONDS = 0.002  # Matroska rounds its timestamps to milliseconds.
LENGTH_TOLERANCE_SECONDS = 0.1
MAX_OGG_PAGE_BYTES, MAX_MP3_FRAME_BYTES = 65_307, 1441


class _Clock(NamedTuple):
    """The timestamps, in seconds, of a file's first sample and of its end."""

    origin: float
    end: float


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise BadAudio(f"it cannot be decoded as audio: {error.strerror}") from None


class CompressedFile:
    """The first audio stream of a file or a pipe. `length`, in frames, is known once the end has been read."""

    def __init__(self, source: str | BinaryIO) -> None:
        self._path = source if isinstance(source, str) else None
        with _explained():
            if self._path:
                self._container = av.open(f"file:{self._path}", container_options=OPTIONS)
            else:
                self._container = av.open(source, "r", options=OPTIONS | LIVE_OPTIONS)
        streams = self._container.streams.audio
        if not streams or not streams[0].codec_context or not streams[0].codec_context.channels:
            self.close()
            raise BadAudio("it holds no audio that can be decoded")
        self._stream = streams[0]
        decoder = self._stream.codec_context
        decoder.thread_count = 1
        self._format = self._container.format.name.partition(",")[0]
        if self._format == "mov" and not self._path:
            self.close()
            raise BadAudio("an m4a or MP4 file may have its index at the end, so it cannot be read from a pipe")
        self.rate: int = decoder.sample_rate
        self.channels: int = decoder.channels
        self._layout = decoder.layout.name
        self.length: int | None = None
        self._last_time = 0.0  # Later than `length` if the recorder paused.

    def close(self) -> None:
        self._container.close()

    def read(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        """Frames `first:last`, as (frames, channels) floats in blocks of `size`."""
        waiting: list[np.ndarray] = []
        count = 0
        for piece in self.pieces(first, last):
            waiting.append(piece)
            count += len(piece)
            while count >= size:
                joined = np.concatenate(waiting)
                yield joined[:size]
                waiting, count = [joined[size:]], count - size
        if count:
            yield np.concatenate(waiting)

    def pieces(self, first: int = 0, last: int | None = None) -> Iterator[np.ndarray]:
        """The same frames, each few as soon as they are decoded."""
        with _explained():
            position, frames = self._frames_from(first)
            for piece in self._as_arrays(frames):
                end = position + len(piece)
                if end > first:
                    yield piece[max(first - position, 0) : None if last is None else max(last - position, 0)]
                if last is not None and end >= last:
                    return
                position = end
        self.length = position
        if self._path and self._is_cut_short(self._path, position / self.rate):
            raise BadAudio(CUT_SHORT)

    def _frames_from(self, first: int) -> tuple[int, Iterator[av.AudioFrame]]:
        """Decoded frames from some place at or before `first`, and that place."""
        skipped = first / self.rate - PRE_ROLL_SECONDS
        if not self._path or skipped <= PRE_ROLL_SECONDS:
            return 0, self._frames()
        status = os.stat(self._path)
        clock = _steady_clock(self._path, status.st_size, status.st_ctime_ns)
        if clock is None or clock.origin + skipped >= clock.end:
            return 0, self._frames()
        assert self._stream.time_base
        next(self._frames(), None)  # A fresh decoder drops the encoder's delay from whatever it is given first.
        self._container.seek(int((clock.origin + skipped) / self._stream.time_base), stream=self._stream)
        frames = self._frames()
        frame = next(frames, None)
        if frame is None or frame.time is None or (position := round((frame.time - clock.origin) * self.rate)) > first:
            raise BadAudio("its index is damaged, so that no segment can be found in it")
        return position, chain([frame], frames)

    def _frames(self) -> Iterator[av.AudioFrame]:
        unit = float(self._stream.time_base or 0)
        for packet in self._container.demux(self._stream):
            if packet.pts is not None:
                self._last_time = (packet.pts + (packet.duration or 0)) * unit
            try:
                yield from self._stream.decode(packet)
            except av.InvalidDataError:
                if self._format != "mp3":
                    raise
                yield self._silence_for(packet)  # The tag between two joined MP3 files reaches the decoder.

    def _silence_for(self, packet: av.Packet) -> av.AudioFrame:
        """Keeps later audio at the place that its timestamps give it."""
        size = max(round((packet.duration or 0) * packet.time_base * self.rate), 1)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, size), np.float32), format="flt", layout="mono")
        frame.rate, frame.pts, frame.time_base = self.rate, packet.pts, packet.time_base
        return frame

    def _as_arrays(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        """Joined files may change their rate or channels midway; all come out as the first."""
        for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            converter = av.AudioResampler("flt", self._layout, self.rate)
            for frame in chain(alike, [None]):
                for converted in converter.resample(frame):
                    plane: Any = converted.planes[0]  # A buffer, though PyAV's types do not say so.
                    values = np.frombuffer(plane, np.float32, converted.samples * self.channels)
                    yield values.reshape(-1, self.channels)

    def clock(self) -> _Clock | None:
        """None unless the timestamps tell where each sample is.

        They restart in joined files, and jump where a recorder paused.
        """
        unit = float(self._stream.time_base or 0)
        origin, expected = None, None
        for packet in self._container.demux(self._stream):
            if origin is None and (frames := self._stream.decode(packet)):
                origin = frames[0].time
            if not packet.size:
                continue
            if packet.pts is None or not packet.duration:
                return None
            if expected is not None and abs(packet.pts - expected) * unit > CLOCK_TOLERANCE_SECONDS:
                return None
            expected = packet.pts + packet.duration
        return None if origin is None or expected is None else _Clock(origin, expected * unit)

    def _is_cut_short(self, path: str, seconds: float) -> bool:
        """FFmpeg plays what there is of a cut file. Only some headers can tell that there was more."""
        if self._format == "ogg":
            return _ends_inside_a_page(path)
        if self._format == "mp3":
            return os.path.getsize(path) < _declared_mp3_bytes(path)
        if self._format in ("flac", "mov") and self._stream.duration and self._stream.time_base:
            declared = float(self._stream.duration * self._stream.time_base)
        elif self._format == "matroska" and len(self._container.streams) == 1:
            declared = (self._container.duration or 0) / av.time_base
        else:
            return False
        return declared - max(seconds, self._last_time) > LENGTH_TOLERANCE_SECONDS


@lru_cache(maxsize=4096)
def _steady_clock(path: str, *state: int) -> _Clock | None:
    with closing(CompressedFile(path)) as file:
        return file.clock()


def _ends_inside_a_page(path: str) -> bool:
    """An Ogg page is 27 bytes of header, of which the last counts the sizes that follow, and then the data."""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - MAX_OGG_PAGE_BYTES, 0))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _declared_mp3_bytes(path: str) -> int:
    """From the Xing header, which follows any ID3 tag. An MP3 written to a pipe has none."""
    with open(path, "rb") as file:
        tag = file.read(10)
        tag_size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
        file.seek(10 + tag_size if tag.startswith(b"ID3") else 0)
        header = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", file.read(MAX_MP3_FRAME_BYTES), re.S)
    return int.from_bytes(header[1]) if header else 0
