"""The Wyoming wake-word protocol, as Home Assistant speaks it."""

import asyncio
import logging
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import cast

from wyoming import wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.server import AsyncEventHandler, AsyncTcpServer

from wakeheads.data.keywords import canonical
from wakeheads.errors import InputError
from wakeheads.stream.detector import Detection, Detector
from wakeheads.stream.sources import PcmDecoder

log = logging.getLogger(__name__)

MAX_EVENT_BYTES = 2**22  # Two minutes of 16 kHz audio.
CREDIT = Attribution(
    "wakeheads, after A. Sloin's context-enriched heads", "https://github.com/sloina/context-enriched-heads"
)


def model_name(keyword: str) -> str:
    return str(canonical(keyword)).strip("<>").lower()


def describe(detector: Detector) -> Info:
    models = []
    for name in map(model_name, detector.keywords):
        phrase = name.replace("_", " ")
        models.append(
            WakeModel(name, CREDIT, installed=True, description=phrase, version=None, languages=[], phrase=phrase)
        )
    return Info(
        wake=[WakeProgram("wakeheads", CREDIT, installed=True, description="wakeheads", version=None, models=models)]
    )


class _BoundedReader:
    """The protocol library would buffer whatever length an event declares."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self.readline, self.feed_eof, self._reader = reader.readline, reader.feed_eof, reader

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_EVENT_BYTES:
            raise InputError(f"an event is over {MAX_EVENT_BYTES:,} bytes; send smaller chunks")
        return await self._reader.readexactly(size)


class Connection(AsyncEventHandler):
    def __init__(self, detector: Detector, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(cast(asyncio.StreamReader, _BoundedReader(reader)), writer)
        self.detector, self.wanted = detector.new_stream(), set(map(model_name, detector.keywords))
        self._start_stream(0)

    def _start_stream(self, milliseconds: int) -> None:
        self.detector.reset()
        self.decoder: PcmDecoder | None = None
        self.started_at, self.has_detected = milliseconds, False

    async def run(self) -> None:
        try:
            await super().run()
        except (OSError, EOFError):
            pass  # The client went away.
        except Exception as error:  # A malformed frame leaves no way to find the next event.
            log.warning("dropped a client that sent a malformed event: %r", error)

    async def handle_event(self, event: Event) -> bool:
        try:
            await self._answer(event)
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            cause = str(error) if isinstance(error, InputError) else f"malformed {event.type} event: {error!r}"
            await self.write_event(Error(cause, "bad-event").event())
        return True

    async def _answer(self, event: Event) -> None:
        if Describe.is_type(event.type):
            await self.write_event(describe(self.detector).event())
        elif Ping.is_type(event.type):
            await self.write_event(Pong(Ping.from_event(event).text).event())
        elif wake.Detect.is_type(event.type):
            known = set(map(model_name, self.detector.keywords))
            self.wanted = set(map(model_name, wake.Detect.from_event(event).names or known))
            if not self.wanted & known:
                raise InputError(f"no such wake word; this detector has {', '.join(sorted(known))}")
        elif AudioStart.is_type(event.type):
            self._start_stream(int(AudioStart.from_event(event).timestamp or 0))
        elif AudioChunk.is_type(event.type):
            chunk = AudioChunk.from_event(event)
            if not self.decoder or self.decoder.format != (chunk.rate, chunk.width, chunk.channels):
                self.decoder = PcmDecoder(chunk.rate, chunk.width, chunk.channels, self.detector.sample_rate)
            await self._report(self.detector.process(self.decoder(chunk.audio)))
            await asyncio.sleep(0)  # A client with a backlog must not hold up the others.
        elif AudioStop.is_type(event.type):
            rest = self.detector.process(self.decoder(b"", last=True)) if self.decoder else []
            await self._report(rest + self.detector.flush())
            if not self.has_detected:
                await self.write_event(wake.NotDetected().event())
            self._start_stream(0)

    async def _report(self, detections: Sequence[Detection]) -> None:
        for detection in detections:
            if (name := model_name(detection.keyword)) in self.wanted:
                self.has_detected = True
                await self.write_event(wake.Detection(name, self.started_at + round(1000 * detection.time)).event())


def serve(detector: Detector, uri: str) -> None:
    """Runs until interrupted or terminated."""
    if not (address := re.fullmatch(r"tcp://\[?(.+?)]?:(\d{1,5})", uri)) or int(address[2]) > 65535:
        raise InputError(f"--uri {uri}: is not a TCP address; an example is tcp://127.0.0.1:10400")

    async def run() -> None:
        stop = asyncio.Event()
        # A handler that raises can strike inside the loop's own bookkeeping, and then it never ends.
        with suppress(NotImplementedError):  # Windows ends a process without asking it.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        await AsyncTcpServer(address[1], int(address[2])).start(partial(Connection, detector))
        log.info("serving %s on %s", ", ".join(map(model_name, detector.keywords)), uri)
        await stop.wait()

    asyncio.run(run())
