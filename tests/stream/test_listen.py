import io
import json
import stat
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
import soxr

from tests.stream.standins import LONG_AUDIO, detector_file, in_chunks
from wakeheads import Detector
from wakeheads.stream.detector_file import write_detector
from wakeheads.stream.sources import SNIFFED_BYTES, is_audio_file


def times_of(printed):
    return [float(line.split()[0]) for line in printed.splitlines()]


def assert_heard(printed, speech):
    assert times_of(printed) == pytest.approx([hit.time for hit in speech[1]], abs=0.3)


def pipe_in(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BufferedReader(io.BytesIO(data))))


def encoded(samples, container, codec, **options):
    with av.open(file := io.BytesIO(), "w", container, options=options) as output:
        stream = output.add_stream(codec, 16_000, layout="mono", bit_rate=96_000)
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.rate = 16_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_a_pipe_is_read_with_only_what_a_small_device_has(demo, speech):
    command = [sys.executable, "-X", "importtime", "-m", "wakeheads", "listen", "-", "--json", "--model", demo]
    run = subprocess.run(command, input=speech[0].tobytes(), capture_output=True, check=True)
    assert [tuple(json.loads(line).values()) for line in run.stdout.splitlines()] == speech[1]
    imported = {line.split()[-1] for line in run.stderr.decode().splitlines()}
    assert "onnx" in imported and not imported & {"torch", "matplotlib", "scipy.signal", "jinja2", "filelock"}


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("mp3", "libmp3lame", {}),
        ("mp3", "libmp3lame", {"id3v2_version": "0", "write_xing": "0"}),
        ("adts", "aac", {}),
        ("aiff", "pcm_s16be", {}),
        ("webm", "libopus", {}),
        ("wav", "pcm_s24le", {}),
    ],
)
def test_an_audio_file_on_standard_input_is_decoded(
    cli, demo, speech, tmp_path, monkeypatch, container, codec, options
):
    (tmp_path / "audio").write_bytes(data := encoded(speech[0][:132_000], container, codec, **options))
    pipe_in(monkeypatch, data)
    expected = times_of(cli("listen", tmp_path / "audio", model=demo))
    assert len(expected) > 3 and times_of(cli("listen", "-", model=demo)) == pytest.approx(expected, abs=0.1)


def test_an_m4a_on_standard_input_is_refused(cli, speech, monkeypatch):
    pipe_in(monkeypatch, encoded(speech[0][:16_000], "ipod", "aac"))
    assert "standard input" in cli.refuses("listen", "-")


def test_raw_samples_are_never_taken_for_a_file(speech):
    random = np.random.default_rng(0)
    starts = random.integers(len(speech[0]) - SNIFFED_BYTES, size=40)
    pieces = [speech[0][start:][: SNIFFED_BYTES // 2] for start in starts]
    pieces += [random.normal(0, level, SNIFFED_BYTES // 2).astype("<i2") for level in (0, 1, 3, 300, 3000) * 8]
    for piece in pieces:
        for first in (b"", b"\xff\xff", b"\xff\xfb\x90\x00", b"\xff\xf1"):
            assert not is_audio_file(first + piece.tobytes())
    assert not is_audio_file(b"")


def test_the_right_channel_alone_is_heard_in_a_file_and_in_raw_samples(cli, demo, speech, tmp_path, monkeypatch):
    stereo = speech[0][:, None] * np.int16([0, 1])
    soundfile.write(tmp_path / "a.flac", soxr.resample(stereo / 32768, 16_000, 44_100), 44_100)
    assert_heard(cli("listen", tmp_path / "a.flac", model=demo), speech)
    pipe_in(monkeypatch, stereo.tobytes())
    assert_heard(cli("listen", "-", channels=2, model=demo), speech)


def test_the_microphone_is_read_on_every_channel(cli, demo, speech, monkeypatch):
    recording = io.BytesIO((speech[0][:, None] * np.int16([0, 1])).tobytes())

    @contextmanager
    def stream(channels, **_):
        def read(frames):
            if not (data := recording.read(2 * channels * frames)):
                raise KeyboardInterrupt
            return data, False

        yield SimpleNamespace(samplerate=16_000.0, read=read)

    devices = {"query_devices": lambda *_: {"max_input_channels": 32}, "PortAudioError": OSError}
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawInputStream=stream, **devices))
    assert cli.status("listen", model=demo) == 130
    assert cli.out.splitlines()[:8] == [f"{hit.time:.2f} <COMPUTER> {hit.score:.6f}" for hit in speech[1][:8]]


@pytest.fixture
def models(tmp_path):
    soundfile.write(tmp_path / "audio.wav", LONG_AUDIO, 16_000)
    for seed, name in enumerate("ab"):
        write_detector(tmp_path / f"{name}.onnx", detector_file(name, seed + 1))
    return ["--model", tmp_path / "a.onnx", "--model", tmp_path / "b.onnx"]


def test_several_models_files_and_sensitivities(cli, models, tmp_path):
    def counts(*options):
        printed = cli("listen", *models, *options, audio)
        return [printed.count("<A>"), printed.count("<B>")]

    audio = tmp_path / "audio.wav"
    a, b = (len(in_chunks(Detector(path), LONG_AUDIO, 9999)) for path in models[1::2])
    assert a and b and counts() == [a, b]
    assert counts("--sensitivity", "A=0") == [0, b]
    assert counts("--sensitivity", "b=10", "--sensitivity", 0) == [0, b]
    assert "twice" in cli.refuses("listen", *models, "--sensitivity", "a=1", "--sensitivity", "A=2", audio)

    assert cli.status("listen", *models, "--json", audio, tmp_path / "gone.wav", audio) == 2
    assert "gone.wav (no such file)" in cli.err
    assert [json.loads(line)["file"] for line in cli.out.splitlines()] == [str(audio)] * 2 * (a + b)


def test_wakes_and_near_wakes_are_kept_privately_and_wake_again(cli, models, tmp_path):
    saved, before = tmp_path / "saved", set(tmp_path.rglob("*"))
    cli("listen", *models[:2], tmp_path / "audio.wav")
    assert set(tmp_path.rglob("*")) == before

    wakes = cli("listen", *models[:2], tmp_path / "audio.wav", save_dir=saved).splitlines()
    clips = sorted((saved / "wakes").iterdir())
    assert len(clips) == len(wakes) > 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in [saved, *saved.rglob("*")]} == {0o700, 0o600}
    for clip, wake in zip(clips, wakes, strict=True):
        samples, _ = soundfile.read(clip, dtype="int16")
        detector = Detector(models[1], window_shift=1)
        assert len(samples) <= 4 * 16_000 + 1280
        assert f"{detector.process(samples)[-1].score:.6f}" == wake.split()[2]

    strict = tmp_path / "strict"
    assert not cli("listen", *models[:2], tmp_path / "audio.wav", save_dir=strict, threshold=0.99)
    assert len(list((strict / "near_wakes").iterdir())) > 2 and not list((strict / "wakes").iterdir())


def test_the_oldest_clips_go_and_other_files_stay(cli, models, tmp_path):
    (wakes := tmp_path / "saved/wakes").mkdir(parents=True)
    (wakes / "mine.wav").write_bytes(bytes(10**6))
    cli("listen", *models, tmp_path / "audio.wav", save_dir=wakes.parent, save_megabytes=1)
    written = [line.removeprefix("saved ") for line in cli.log.splitlines() if "/wakes/" in line]
    kept = sorted(wakes.glob("2*.wav"))
    assert len(written) > len(kept) == 3 and list(map(str, kept)) == written[-3:]
    assert sum(path.stat().st_size for path in kept) <= 500_000 and (wakes / "mine.wav").exists()
