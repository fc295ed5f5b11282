import asyncio
import io
import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import soxr
from wyoming import wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event
from wyoming.info import Describe, Info

from tests import kit, slow
from wakeheads import Detector
from wakeheads.backbones.loader import load_backbone
from wakeheads.errors import InputError

_random = np.random.default_rng(5)
AUDIO = (np.concatenate([kit.sound(_random, 0.9, word) for word in (0, -1, 1, 0, 0)]) * 32768).astype(np.int16)


def detect(detector, samples, size):
    found = [hit for start in range(0, len(samples), size) for hit in detector.process(samples[start : start + size])]
    return found + detector.flush()


@pytest.fixture(scope="module", params=kit.SHAPES)
def exported(request, cli, lists, tmp_path_factory):
    """A folder with a model, one of the paper's heads and a fitted one, their scores of AUDIO, and the export."""
    folder = tmp_path_factory.mktemp(request.param)
    model, dev = kit.write_model(folder, request.param), lists / "dev.list"
    cli("extract", checkpoint=model, test_data=dev, output_dir=folder / "pool")
    cli(
        "train-head",
        train_feats=folder / "pool",
        dev_feats=folder / "pool",
        dev_list=dev,
        out_model=folder / "paper.pt",
        variant="v3",
        epochs=9,
    )
    cli(
        "fit",
        checkpoint=model,
        train_list=lists / "train.list",
        dev_list=dev,
        keyword="hey snips",
        out_model=folder / "fit.pt",
        fa_target=900,
    )
    data = kit.write_rows(folder / "list", [kit.clip_row(folder / "audio.wav", AUDIO)])
    cli(
        "score", checkpoint=model, test_data=data, jobs=kit.write_jobs(folder, [folder / "paper.pt", folder / "fit.pt"])
    )
    cli(
        "export",
        "--heads",
        folder / "paper.pt",
        folder / "fit.pt",
        checkpoint=model,
        out_model=folder / "detector.onnx",
    )
    return folder


@pytest.mark.parametrize("size", [1, 160, 1279, len(AUDIO)])
def test_streaming_equals_offline(exported, size):
    every_candidate = detect(Detector(exported / "detector.onnx", threshold=0, window_shift=1), AUDIO, size)
    alarms = detect(Detector(exported / "detector.onnx"), AUDIO / 32768, max(size, 7))
    stored = json.loads(onnx.load(exported / "detector.onnx").metadata_props[0].value)
    for head in stored["heads"]:
        scores = kit.read_score_file(exported / f"{head['name']}.score")["audio"]
        found = [(round(hit.time * 100), hit.score) for hit in every_candidate if hit.head == head["name"]]
        assert found and found == [(t, scores[t]) for t in np.flatnonzero(scores)]
        assert [round(hit.time * 100) for hit in alarms if hit.head == head["name"]] == slow.alarm_frames(
            scores, head["threshold"], 50
        )
    assert alarms and {hit.keyword for hit in alarms} == {"<HEY_SNIPS>"}


def test_a_detection_comes_15_frames_after_its_peak_and_reset_is_a_new_object(exported):
    detector = Detector(exported / "detector.onnx", threshold=0)
    expected = detect(detector, AUDIO, 999)
    detector.process(AUDIO[:12_345])
    detector.reset()
    detector.process(AUDIO[:240])
    timed = [
        (frame, hit)
        for frame, chunk in enumerate(AUDIO[240:-80].reshape(-1, 160))
        for hit in detector.process(chunk.tobytes())
    ]
    assert timed and all(frame == round(hit.time * 100) + 15 for frame, hit in timed)
    assert [hit for _, hit in timed] + detector.flush() == expected


def test_onnx_runtime_runs_the_graph_in_chunks(exported):
    onnx.checker.check_model(exported / "detector.onnx", full_check=True)
    engine = load_backbone(exported / "model.pt").engine
    session = onnxruntime.InferenceSession(exported / "detector.onnx")
    caches, chunks = {cache.name: np.zeros(cache.shape, np.float32) for cache in session.get_inputs()[1:]}, []
    for features in np.array_split(engine.front_end(AUDIO / 32768), 90):
        names = ["posteriors", "hidden", *(f"next_{name}" for name in caches)]
        posteriors, hidden, *rest = session.run(names, {"features": features, **caches})
        caches = dict(zip(caches, rest, strict=True))
        chunks.append(np.hstack([posteriors, hidden]))
    expected = np.hstack(engine.batch([AUDIO / 32768])[:2])[:, : 2 + engine.hidden_dim]
    np.testing.assert_allclose(np.vstack(chunks), expected, atol=1e-4)


def test_a_damaged_file_or_wrong_samples_are_refused(tmp_path):
    model = onnx.load(kit.ROOT / "checkpoints/demo/detector.onnx")
    text = model.metadata_props[0].value
    for old, new in (
        ('"source":3', '"source":99'),
        ('"column":1', '"column":7'),
        ('"num_mel_bins":40', '"num_mel_bins":80'),
        ('"version":1', '"version":2'),
    ):
        model.metadata_props[0].value = text.replace(old, new)
        onnx.save(model, tmp_path / "bad.onnx")
        with pytest.raises(InputError, match=r"bad\.onnx"):
            Detector(tmp_path / "bad.onnx")
    for samples in (np.zeros((9, 2)), np.array([np.nan]), AUDIO.astype(float), np.array([2**20])):
        with pytest.raises(ValueError, match="samples must be"):
            Detector().process(samples)


@pytest.fixture(scope="module")
def speech():
    """Half a minute of the demo's keywords, and what the bundled detector hears in it."""
    row = next(row for row in kit.read_rows(kit.ROOT / "wakeheads/demo_corpus/test.list") if row["txt"] == "<COMPUTER>")
    samples, _ = soundfile.read(
        kit.ROOT / "wakeheads/demo_corpus" / row["wav"], 30 * 16_000, int(row["start"] * 16_000), dtype="int16"
    )
    expected = detect(Detector(), samples, len(samples))
    assert len(expected) > 8 and {hit.keyword for hit in expected} == {"<COMPUTER>"}
    return samples, expected


def test_listen_reads_a_pipe_without_torch(speech):
    command = [sys.executable, "-X", "importtime", "-m", "wakeheads", "listen", "-", "--json"]
    run = subprocess.run(command, input=speech[0].tobytes(), capture_output=True, check=True)
    assert [tuple(json.loads(line).values()) for line in run.stdout.splitlines()] == speech[1]
    assert b" onnx\n" in run.stderr and b" torch\n" not in run.stderr


def test_listen_reads_a_file_at_another_rate(cli, speech, tmp_path):
    soundfile.write(tmp_path / "a.flac", soxr.resample(speech[0] / 32768, 16_000, 44_100), 44_100)
    times = [float(line.split()[0]) for line in cli("listen", tmp_path / "a.flac").splitlines()]
    assert times == pytest.approx([hit.time for hit in speech[1]], abs=0.2)
    assert "no such file" in cli.refuses("listen", tmp_path / "gone.wav")


def test_listen_reads_the_microphone(cli, speech, monkeypatch):
    recording = io.BytesIO(speech[0].tobytes())

    def read(frames):
        if not (data := recording.read(2 * frames)):
            raise KeyboardInterrupt
        return data, False

    stream = contextmanager(lambda **_: (yield SimpleNamespace(samplerate=16_000.0, read=read)))
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawInputStream=stream, PortAudioError=OSError))
    assert cli.status("listen") == 130
    assert cli.out.splitlines()[:8] == [f"{hit.time:.2f} <COMPUTER> {hit.score:.6f}" for hit in speech[1][:8]]


@contextmanager
def serving():
    """A server's port. At the end it must stop cleanly when told to, as under systemd or Docker."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        number = probe.getsockname()[1]
    command = [sys.executable, "-m", "wakeheads", "serve", "--uri", f"tcp://127.0.0.1:{number}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert b"serving computer, jarvis" in server.stderr.readline()
            yield number
            server.terminate()
            assert b"Traceback" not in server.communicate(timeout=30)[1] and server.returncode == 0
        finally:
            server.kill()


@pytest.fixture(scope="module")
def port():
    with serving() as number:
        yield number


def test_the_server_stops_while_clients_come_and_go():
    with ExitStack() as staying, serving() as port:
        clients = [staying.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(40)]
        for client in clients:
            client.sendall(b'{"type":"ping"}\n')
            assert b"pong" in client.recv(1000)
        for client in clients[5:]:
            client.close()


async def converse(port, samples, size, before=(), channels=1):
    """The events that come back for one stream, up to the answer to a final `describe`."""
    audio, answers = np.repeat(samples, channels).tobytes(), []
    async with AsyncClient.from_uri(f"tcp://127.0.0.1:{port}") as client:
        chunks = (AudioChunk(16_000, 2, channels, audio[at : at + size]).event() for at in range(0, len(audio), size))
        for event in (
            *before,
            AudioStart(16_000, 2, channels).event(),
            *chunks,
            AudioStop().event(),
            Describe().event(),
        ):
            await client.write_event(event)
            await asyncio.sleep(0)
        while not Info.is_type((event := await client.read_event()).type):
            answers.append(event)
    assert [model.name for model in Info.from_event(event).wake[0].models] == ["computer", "jarvis"]
    return [(event.type, event.data.get("name"), event.data.get("timestamp")) for event in answers]


def test_twenty_streams_at_once_beside_broken_clients(port, speech):
    async def misbehave(data):
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(data)
        await asyncio.sleep(0.05)
        writer.transport.abort()

    async def run():
        broken = [
            b"junk\n",
            b"[1]\n",
            b"{}\n",
            b"x" * 10**5,
            *(b'{"type":"audio-chunk","payload_length":%d}\nab' % n for n in (9, 10**12)),
        ]
        streams = [converse(port, speech[0][i * 16_000 :][:160_000], 2047 + i, channels=1 + i % 2) for i in range(20)]
        return (await asyncio.wait_for(asyncio.gather(*streams, *map(misbehave, broken)), 120))[:20]

    for i, answers in enumerate(asyncio.run(run())):
        alone = detect(Detector(), speech[0][i * 16_000 :][:160_000], 10**6)
        assert answers == [("detection", "computer", round(1000 * hit.time)) for hit in alone]


def test_other_wake_words_and_malformed_events(port, speech):
    before = [Event("audio-chunk", {"rate": "fast"}), Event("unheard-of"), wake.Detect(["jarvis"]).event()]
    assert [answer[0] for answer in asyncio.run(converse(port, speech[0], 2048, before))] == ["error", "not-detected"]
