"""Audio as phones, browsers and pipes leave it is decoded to its end."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests import kit
from tests.data.made_up import RATE, Pipe, encode, recording, word
from wakeheads.data import audio
from wakeheads.data.audio import Source, audio_seconds, read_audio, read_excerpt, read_pipe, read_recording
from wakeheads.data.bad_audio import BadAudio
from wakeheads.data.lists import read_list
from wakeheads.data.recordings import Recordings
from wakeheads.data.takes import cut_takes, find_takes

SECONDS = 4
TIME = np.arange(SECONDS * RATE) / RATE
SWEEP = 0.3 * np.sin(2 * np.pi * (100 * TIME + 10 * TIME**2))
CODECS = {
    "mp3": ("mp3", "libmp3lame"),
    "flac": ("flac", "flac"),
    "opus": ("ogg", "libopus"),
    "webm": ("webm", "libopus"),
    "m4a": ("ipod", "aac"),
    "aac": ("adts", "aac"),
    "wav": ("wav", "adpcm_ms"),
}
FILES = [(suffix, "whole") for suffix in CODECS] + [(suffix, "piped") for suffix in ("mp3", "flac", "webm")]
FILES += [(suffix, "joined") for suffix in ("mp3", "opus", "flac")]


def saved(folder, suffix, how="whole", samples=SWEEP):
    path = folder / f"a.{suffix}"
    content = encode(samples, *CODECS[suffix], piped=how == "piped")
    path.write_bytes(content + encode(samples, *CODECS[suffix]) if how == "joined" else content)
    return path


@pytest.mark.parametrize(("suffix", "how"), FILES)
def test_a_file_is_read_to_its_end_and_a_segment_is_part_of_it(tmp_path, monkeypatch, suffix, how):
    monkeypatch.setattr(audio, "BLOCK_SECONDS", 3)
    source, copies = Source(str(saved(tmp_path, suffix, how))), 2 if how == "joined" else 1
    whole = read_audio(source, RATE)
    padding = len(whole) / RATE / copies - SECONDS  # Some formats do not record how much their encoder added.
    assert 0 <= padding < 0.13 and audio_seconds(source) == pytest.approx(len(whole) / RATE, abs=1e-3)
    assert whole[-RATE // 2 : -RATE // 4].std() == pytest.approx(SWEEP.std(), rel=0.1)
    start = copies * SECONDS - 1.5
    part = read_audio(source._replace(start=start, end=start + 1), RATE)
    expected = whole[int(start * RATE) :][:RATE]
    shifts = range(-8, 9) if suffix in ("webm", "wav") else [0]  # Their clocks count milliseconds and bytes.
    assert len(part) == RATE and min((np.roll(part, shift) - expected)[200:-200].std() for shift in shifts) < 0.01
    np.testing.assert_array_equal(read_excerpt(source._replace(start=start), RATE, 0, RATE), part)
    with pytest.raises(BadAudio, match="the segment reaches 20 s"):
        read_audio(source._replace(start=19, end=20), RATE)


def test_an_mp3_from_a_pipe_is_longer_than_its_first_frames_suggest(tmp_path):
    loud_then_quiet = np.concatenate([np.random.default_rng(0).normal(0, 0.2, RATE), np.zeros(8 * RATE), SWEEP])
    assert len(read_recording(saved(tmp_path, "mp3", "piped", loud_then_quiet), RATE)) >= len(loud_then_quiet)


def test_joined_files_may_differ_in_rate_and_channels(tmp_path):
    second = encode(np.stack([SWEEP, SWEEP], axis=1), *CODECS["mp3"], rate=2 * RATE)
    (tmp_path / "a.mp3").write_bytes(encode(SWEEP, *CODECS["mp3"]) + second)
    assert len(read_recording(tmp_path / "a.mp3", RATE)) / RATE == pytest.approx(1.5 * SECONDS, abs=0.25)


@pytest.mark.parametrize("suffix", ["mp3", "flac", "opus", "webm", "m4a", "wav"])
def test_a_cut_file_is_refused(tmp_path, suffix):
    path = saved(tmp_path, suffix)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BadAudio):
        read_audio(Source(str(path)), RATE)


@pytest.mark.parametrize("declared", ["one of two files", "a part", "nothing"])
def test_a_wav_header_that_leaves_audio_out_is_refused(tmp_path, declared):
    kit.clip_row(path := tmp_path / "a.wav", SWEEP)
    whole = path.read_bytes()
    path.write_bytes(whole + b"ID3" + bytes(5000))
    assert len(read_audio(Source(str(path)), RATE)) == len(SWEEP)
    if declared == "one of two files":
        path.write_bytes(whole + whole)
    else:
        kit.clip_row(path, SWEEP[: RATE if declared == "a part" else 0])
        path.write_bytes(path.read_bytes()[:44] + whole[44:])
    with pytest.raises(BadAudio, match="its header covers only a part"):
        read_audio(Source(str(path)), RATE)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_audio_kept_in_memory_loses_no_bit(tmp_path, subtype):
    row = kit.clip_row(tmp_path / "a.wav", (4 * SWEEP).clip(-1, 1), subtype=subtype)
    kept = Recordings(read_list(kit.write_rows(tmp_path / "list", [row])), RATE)[0]
    np.testing.assert_array_equal(kept, read_audio(Source(row["wav"]), RATE), strict=True)


def test_a_playlist_does_not_open_other_files(tmp_path):
    kit.clip_row(tmp_path / "other.wav", SWEEP)
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(BadAudio, match="cannot be decoded"):
        read_audio(Source(str(tmp_path / "a.mp3")), RATE)


@pytest.mark.parametrize("codec", [("wav", "pcm_s16le"), ("aiff", "pcm_s16be"), CODECS["mp3"], CODECS["webm"]])
def test_a_pipe_gives_every_channel_as_it_arrives(codec):
    pipe = Pipe(encode(np.stack([0 * SWEEP, SWEEP], axis=1), *codec, piped=codec[0] != "aiff"))
    blocks = read_pipe(pipe, RATE)
    first = next(blocks)
    assert pipe.content.tell() < len(pipe.content.getvalue()) / 2
    frames = np.concatenate([first, *blocks])
    assert len(frames) >= len(SWEEP) and frames.std(axis=0) == pytest.approx([0, SWEEP.std()], abs=0.02)


def test_a_silent_channel_beside_a_live_one(tmp_path):
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(SWEEP))
    source = Source(kit.clip_row(tmp_path / "right.wav", np.stack([hiss, SWEEP], axis=1))["wav"])
    with pytest.raises(BadAudio, match="channel 0 is silent but channel 1 is not"):
        read_audio(source, RATE)
    for heard in (read_audio(source._replace(channel=1), RATE), read_recording(source.path, RATE)):
        np.testing.assert_allclose(heard, SWEEP, atol=1e-4)
    assert read_audio(source._replace(channel=None), 8000).shape == (SECONDS * 8000, 2)
    quiet = Source(kit.clip_row(tmp_path / "quiet.wav", np.stack([0 * hiss, hiss], axis=1))["wav"])
    assert not read_audio(quiet, RATE).any()


def test_wav_files_do_not_load_the_decoder(tmp_path):
    path = kit.clip_row(tmp_path / "a.wav", SWEEP)["wav"]
    program = (
        "import sys; from wakeheads.data import audio; audio.read_recording(sys.argv[1], 8000); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True).stdout
    assert not {"av", "scipy", "torch"} & set(loaded.split())


@pytest.mark.parametrize("noise", [0, 0.001, 0.015])
@pytest.mark.parametrize(("inside", "between"), [(0, (0.35, 0.6)), (0, (0.5, 3)), (0.2, (0.5, 1)), (0.5, (0.9, 2))])
@pytest.mark.parametrize("count", [1, 3, 10])
def test_takes_are_found_whatever_the_pauses_and_the_room(noise, inside, between, count):
    random = np.random.default_rng(count)
    pause = np.zeros(int(inside * RATE))
    takes = [np.concatenate([word(random, 0.4), pause, word(random, 0.5)]) for _ in range(count)]
    samples, spans = recording(random, takes, between, noise)
    samples += (20 * noise * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / RATE)).astype(np.float32)  # Hum.
    samples[1000:1100] += random.normal(0, 0.3, 100).astype(np.float32)  # The button that starts the recording.
    np.testing.assert_allclose(find_takes(samples, RATE), spans, atol=0.08 * RATE)
    borders = np.ravel(cut_takes(samples, RATE))
    assert len(borders) == 2 * count and (np.diff(borders) >= 0).all()


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(RATE), np.random.default_rng(0).normal(0, 0.1, 5 * RATE)])
def test_silence_and_steady_noise_hold_no_take(samples):
    assert find_takes(samples, RATE) == cut_takes(samples, RATE) == []


def test_a_usual_wav_is_read_as_libsndfile_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "BLOCK_SECONDS", 1)
    random = np.random.default_rng(0)
    for channels in (1, 2, 3):
        frames = random.integers(-(2**15), 2**15, (3 * RATE + 1, channels), dtype=np.int16)
        for form in ("WAV", "WAVEX"):  # The second has a longer header.
            soundfile.write(tmp_path / f"{form}.wav", frames, RATE, format=form)
        for start, end in [(None, None), *np.sort(random.uniform(0, 3, (5, 2))).tolist()]:
            usual, other = (
                read_audio(Source(str(tmp_path / name), start, end, channel=None), RATE)
                for name in ("WAV.wav", "WAVEX.wav")
            )
            assert len(usual) and np.array_equal(usual, other)
