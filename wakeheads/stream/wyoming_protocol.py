"""One client's conversation in the Wyoming wake-word protocol, as Home Assistant speaks it."""

import asyncio
import logging
from collections.abc import Sequence
from typing import cast

from wyoming import wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.server import AsyncEventHandler

from wakeheads.data.keywords import canonical
from wakeheads.errors import InputError
from wakeheads.stream.detector import Detector
from wakeheads.stream.listener import Listener, Wake
from wakeheads.stream.saved_audio import SaveFolder
from wakeheads.stream.sources import CHUNK_SECONDS, PcmDecoder, PcmFormat

log = logging.getLogger(__name__)

MAX_EVENT_BYTES = 2**22  # Two minutes of 16 kHz audio.
MAX_NAMES = 256
MAX_COMPLAINTS = 10  # Lines that one client's mistakes may add to the log.
CREDIT = Attribution(
    "wakeheads, after A. Sloin's context-enriched heads", "https://github.com/sloina/context-enriched-heads"
)


def model_name(keyword: str) -> str:
    return str(canonical(keyword)).strip("<>").lower()


def model_names(detector: Detector) -> list[str]:
    return list(dict.fromkeys(map(model_name, detector.keywords)))


def describe(detector: Detector) -> Info:
    models = []
    for name in model_names(detector):
        phrase = name.replace("_", " ")
        models.append(
            WakeModel(name, CREDIT, installed=True, description=phrase, version=None, languages=[], phrase=phrase)
        )
    program = WakeProgram("wakeheads", CREDIT, installed=True, description="wakeheads", version=None, models=models)
    return Info(wake=[program])


class _BoundedReader:
    """The protocol library would buffer whatever length an event declares."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.readline = reader.readline
        self.feed_eof = reader.feed_eof

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_EVENT_BYTES:
            raise InputError(f"an event is over {MAX_EVENT_BYTES:,} bytes; send smaller chunks")
        return await self._reader.readexactly(size)


class _Audio:
    """Chunks of one format. They are heard 80 ms at a time, which costs far less than Home Assistant's 10 ms."""

    def __init__(self, pcm: PcmFormat, detector: Detector, folder: SaveFolder | None, start_ms: float) -> None:
        self.decoder = PcmDecoder(pcm, detector.sample_rate)
        self.listener = Listener(detector, folder)
        self.start_ms = start_ms  # The client's clock at the first sample.
        self._step = round(CHUNK_SECONDS * pcm.rate) * pcm.width * pcm.channels
        self._received = 0
        self._waiting = bytearray()

    @property
    def now_ms(self) -> float:
        return self.start_ms + 1000 * self._received / self.decoder.format.bytes_per_second

    def add(self, chunk: AudioChunk) -> bool:
        """Whether it is time to `hear`."""
        if chunk.timestamp is not None:
            self.start_ms += int(chunk.timestamp) - self.now_ms
        steps_before = self._received // self._step
        self._waiting += chunk.audio
        self._received += len(chunk.audio)
        return self._received // self._step > steps_before

    def hear(self, last: bool) -> list[Wake]:
        samples = self.decoder(bytes(self._waiting), last)
        self._waiting.clear()
        wakes = self.listener.hear(samples)
        return wakes + self.listener.finish() if last else wakes


class Connection(AsyncEventHandler):
    def __init__(
        self, detector: Detector, folder: SaveFolder | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        super().__init__(cast(asyncio.StreamReader, _BoundedReader(reader)), writer)
        self._detector = detector
        self._folder = folder
        address = writer.get_extra_info("peername")
        self._client = f"{address[0]} port {address[1]}" if isinstance(address, tuple) else "a local client"
        self._names = {keyword: model_name(keyword) for keyword in detector.keywords}  # As the client calls them.
        self._complaints = 0
        self._audio: _Audio | None = None
        self._start_stream(0)

    def _start_stream(self, milliseconds: int) -> None:
        if self._audio:
            self._audio.listener.close()
        self._audio = None
        self._start_ms = milliseconds
        self._has_detected = False

    async def run(self) -> None:
        try:
            await super().run()
        except (OSError, EOFError):
            pass  # The client went away.
        except Exception as error:  # A malformed frame leaves no way to find the next event.
            log.warning("dropped %s, which sent a malformed event: %r", self._client, error)
        self._start_stream(0)

    async def handle_event(self, event: Event) -> bool:
        try:
            await self._answer(event)
        except (InputError, KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = str(error) if isinstance(error, InputError) else f"malformed {event.type} event: {error!r}"
            self._complain(cause)
            await self.write_event(Error(cause, "bad-event").event())
        await asyncio.sleep(0)  # Reading a backlog never waits, so one client could keep the others out.
        return True

    async def _answer(self, event: Event) -> None:
        if AudioChunk.is_type(event.type):
            await self._take(AudioChunk.from_event(event))
        elif AudioStart.is_type(event.type):
            self._start_stream(int(AudioStart.from_event(event).timestamp or 0))
        elif AudioStop.is_type(event.type):
            await self._hear(last=True)
            if not self._has_detected:
                await self.write_event(wake.NotDetected().event())
            self._start_stream(0)
        elif wake.Detect.is_type(event.type):
            self._choose(wake.Detect.from_event(event).names or model_names(self._detector))
        elif Describe.is_type(event.type):
            await self.write_event(describe(self._detector).event())
        elif Ping.is_type(event.type):
            await self.write_event(Pong(Ping.from_event(event).text).event())

    def _choose(self, names: Sequence[str]) -> None:
        if not isinstance(names, list) or len(names) > MAX_NAMES or any(len(name) > MAX_NAMES for name in names):
            raise ValueError(f"names must be a list of at most {MAX_NAMES} short texts")
        asked, known = {model_name(name): name for name in names}, model_names(self._detector)
        keywords = {keyword: model_name(keyword) for keyword in self._detector.keywords}
        self._names = {keyword: asked[name] for keyword, name in keywords.items() if name in asked}
        if unknown := [spelling for name, spelling in asked.items() if name not in known]:
            cause = f"no wake word {', '.join(unknown)}; this server has {', '.join(known)}"
            if not self._names:
                raise InputError(cause)
            self._complain(cause)

    def _complain(self, cause: str) -> None:
        self._complaints += 1
        if self._complaints <= MAX_COMPLAINTS:
            log.warning("%s: %.500r", self._client, cause)

    async def _take(self, chunk: AudioChunk) -> None:
        pcm = PcmFormat(chunk.rate, chunk.width, chunk.channels)
        if self._audio is None or self._audio.decoder.format != pcm:
            audio = _Audio(pcm, self._detector, self._folder, self._audio.now_ms if self._audio else self._start_ms)
            await self._hear(last=True)
            self._audio = audio
        if self._audio.add(chunk):
            await self._hear(last=False)

    async def _hear(self, last: bool) -> None:
        if self._audio is None:
            return
        self._audio.listener.keywords = self._names
        # On a thread, a verification or a long chunk holds up this client alone, whose audio waits in its socket.
        for found, decided in await asyncio.to_thread(self._audio.hear, last):
            self._has_detected = True
            milliseconds = round(self._audio.start_ms + 1000 * decided)
            log.info("%s: %s at %d ms, score %.6f", self._client, model_name(found.keyword), milliseconds, found.score)
            await self.write_event(wake.Detection(self._names[found.keyword], milliseconds).event())
