"""`serve` on loopback and on a Unix socket. Zeroconf is only ever a stand-in."""

import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager
from unittest import mock

import numpy as np
import pytest
from wyoming import wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.ping import Ping

from tests.stream.standins import LONG_AUDIO, detector_file
from wakeheads import Detector
from wakeheads.errors import InputError
from wakeheads.stream import server
from wakeheads.stream.verifier import Verifier
from wakeheads.stream.wyoming_protocol import Connection


def free_uri():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def serving(uri, *options):
    """At the end it must stop cleanly when told to, as under systemd or Docker. The list then holds its log."""
    command, log = [sys.executable, "-m", "wakeheads", "serve", "--uri", uri, *map(str, options)], []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "serving computer, jarvis" in process.stderr.readline()
            yield log
            process.terminate()
            log += process.communicate(timeout=30)[1].splitlines()
            assert "Traceback" not in "".join(log) and process.returncode == 0
        finally:
            process.kill()


@asynccontextmanager
async def in_process(detector):
    def converse(reader, writer):
        return Connection(detector, None, reader, writer).run()

    listening = await asyncio.start_server(converse, "127.0.0.1", 0)
    yield f"tcp://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
    listening.close()


def audio_events(samples, size, channels=1, start_ms=None):
    """Only the last channel has a microphone."""
    audio = np.pad(samples[:, None], ((0, 0), (channels - 1, 0))).tobytes()
    yield AudioStart(16_000, 2, channels).event()
    for at in range(0, len(audio), size):
        timestamp = None if start_ms is None else start_ms + at // (32 * channels)
        yield AudioChunk(16_000, 2, channels, audio[at : at + size], timestamp).event()


async def converse(uri, *events):
    """What comes back, up to the answer to a final `describe`."""
    answers = []
    async with AsyncClient.from_uri(uri) as client:
        for event in (*events, Describe().event()):
            await client.write_event(event)
            await asyncio.sleep(0)
        while not Info.is_type((event := await client.read_event()).type):
            answers.append((event.type, event.data.get("name"), event.data.get("timestamp")))
    return answers


def converse_alone(detector, *events):
    async def run():
        async with in_process(detector) as uri:
            return await asyncio.wait_for(converse(uri, *events), 60)

    return asyncio.run(run())


def firing_times(model, samples):
    """In milliseconds, found by giving the detector 5 ms at a time."""
    detector = Detector(model)
    return [5 * step for step, chunk in enumerate(samples.reshape(-1, 80), 1) for _ in detector.process(chunk)]


def test_twenty_streams_at_once_beside_broken_clients_and_a_stop_among_others(demo, speech):
    uri = free_uri()
    address = server.parse_uri(uri)
    pieces = [speech[0][i % 4 * 16_000 :][:96_000] for i in range(20)]
    broken = [b"junk\n", b"[1]\n", b"{}\n", b"x" * 10**5]
    broken += [b'{"type":"audio-chunk","payload_length":%d}\nab' % size for size in (9, 10**12)]

    async def misbehave(data):
        _, writer = await asyncio.open_connection(*address)
        writer.write(data)
        await asyncio.sleep(0.05)
        writer.transport.abort()

    async def run():
        streams = [converse(uri, *audio_events(own, 2047 + i, channels=1 + i % 2)) for i, own in enumerate(pieces)]
        return (await asyncio.wait_for(asyncio.gather(*streams, *map(misbehave, broken)), 120))[:20]

    with ExitStack() as staying, serving(uri, "--model", demo) as log:
        answered = asyncio.run(run())
        for client in [staying.enter_context(socket.create_connection(address)) for _ in range(10)]:
            client.sendall(b'{"type":"ping"}\n')
            assert b"pong" in client.recv(1000)
    expected = [[("detection", "computer", time) for time in firing_times(demo, own)] for own in pieces[:4]]
    assert all(expected) and answered == expected * 5
    assert sum(": computer at " in line for line in log) == sum(map(len, answered))


def test_a_unix_socket_with_saving(cli, demo, speech, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")  # A socket's path must be short.
    uri, samples = f"unix://{folder}/wake.sock", speech[0][:96_000]
    with serving(uri, "--model", demo, "--save_dir", folder / "saved"):
        answers = asyncio.run(converse(uri, *audio_events(samples, 320)))
        assert "another server" in cli.refuses("serve", uri=uri)
    assert len(answers) == len(firing_times(demo, samples)) == len(list((folder / "saved/wakes").iterdir()))
    assert not (folder / "wake.sock").exists()
    (folder / "wake.sock").write_text("mine")
    assert "not a socket" in cli.refuses("serve", uri=uri)
    assert (folder / "wake.sock").read_text() == "mine"


def test_a_conversation_as_home_assistant_holds_it(demo, speech):
    """It names one word, stamps each 10 ms chunk by its own clock, and sends no audio-stop."""
    samples = speech[0][:96_000]
    events = [wake.Detect(["Computer"]).event(), *audio_events(samples, 320, start_ms=60_000)]
    expected = [("detection", "Computer", 60_000 + time) for time in firing_times(demo, samples)]
    assert expected and converse_alone(Detector(demo), *events) == expected


def test_other_wake_words_and_malformed_events(demo, speech, caplog):
    before = [Event("audio-chunk", {"rate": "fast"}), Event("unheard-of"), wake.Detect(["okay_nabu"]).event()]
    events = [*before, wake.Detect(["jarvis", "alexa"]).event(), *audio_events(speech[0][:96_000], 2048)]
    answers = converse_alone(Detector(demo), *events, AudioStop().event())
    assert [answer[0] for answer in answers] == ["error", "error", "not-detected"]
    assert "no wake word okay_nabu; this server has computer, jarvis" in caplog.text
    assert "no wake word alexa" in caplog.text


@pytest.mark.parametrize("kind", ["describe", "audio-stop"])
def test_a_flood_of_events_does_not_hold_up_another_client(kind, monkeypatch):
    """Counted in events and not in seconds, so that a busy machine cannot change it."""
    handled, handle = [], Connection.handle_event
    monkeypatch.setattr(
        Connection, "handle_event", lambda self, event: handled.append(event.type) or handle(self, event)
    )

    async def run():
        async with in_process(Detector()) as uri, AsyncClient.from_uri(uri) as other:
            _, flooder = await asyncio.open_connection(*server.parse_uri(uri))
            flooder.write(b'{"type":"%s"}\n' % kind.encode() * 2000)
            while not handled:
                await asyncio.sleep(0)
            await other.write_event(Ping().event())
            await other.read_event()
            flooder.transport.abort()

    asyncio.run(run())
    assert handled.index("ping") < 20


def test_a_verification_holds_up_no_other_stream_and_loses_no_audio(monkeypatch):
    detector = Detector(detector_file())
    events = [*audio_events((LONG_AUDIO * 32768).astype(np.int16), 2560), AudioStop().event()]
    expected = converse_alone(detector, *events)
    started, may_end, verify = threading.Event(), threading.Event(), Verifier.__call__

    def first_is_slow(self, samples):
        if not started.is_set():
            started.set()
            assert may_end.wait(60)
        return verify(self, samples)

    async def run():
        async with in_process(detector) as uri:
            held = asyncio.create_task(converse(uri, *events))
            await asyncio.to_thread(started.wait, 60)
            other = await converse(uri, *events)
            assert not held.done()
            may_end.set()
            return other, await held

    monkeypatch.setattr(Verifier, "__call__", first_is_slow)
    assert len(expected) > 3 and asyncio.run(run()) == (expected, expected)


def test_zeroconf_announces_what_home_assistant_looks_for(monkeypatch):
    network = mock.AsyncMock()
    monkeypatch.setattr("wyoming.zeroconf.AsyncZeroconf", lambda: network)
    asyncio.run(server.announce(server.TcpAddress("127.0.0.1", 10_401)))
    (service,) = network.async_register_service.call_args.args
    assert (service.type, service.parsed_addresses(), service.port) == ("_wyoming._tcp.local.", ["127.0.0.1"], 10_401)
    assert service.name.startswith("wakeheads-")


def test_zeroconf_without_a_network_names_the_remedy(monkeypatch):
    monkeypatch.setattr("wyoming.zeroconf.HomeAssistantZeroconf", mock.Mock(side_effect=OSError("unreachable")))
    with pytest.raises(InputError, match=r"found no network .* --uri"):
        asyncio.run(server.announce(server.TcpAddress("127.0.0.1", 10_401)))


def test_zeroconf_never_opens_the_server_by_itself(cli, tmp_path):
    for uri in (free_uri(), "tcp://localhost:10400", f"unix://{tmp_path}/a"):
        assert "--zeroconf needs" in cli.refuses("serve", uri=uri, zeroconf=True)
    assert "is not an address" in cli.refuses("serve", uri="127.0.0.1:10400")
