"""`wakeheads conditions` and `wakeheads test`."""

import csv
import re

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from tests import kit
from wakeheads import Detector
from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.layers import Layer, Operation
from wakeheads.cli.testing import CONDITIONS_HELP
from wakeheads.data.conditions import CONDITIONS
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.stream.contents import DetectorFile, KeywordHead, Peaks
from wakeheads.stream.detector_file import write_detector

WORDS = {"loud0": 0.3, "loud1": 0.3, "loud2": 0.2, "soft": 0.003}
OTHERS = {"bang": 0.1, "tap": 0.01, "calm0": 0, "calm1": 0}


def beep(level, seconds=1.5, end=0.7):
    """Faint noise, with 0.3 s that swell to `level` and stop at `end`."""
    time = np.arange(round(seconds * kit.RATE)) / kit.RATE
    swell = np.clip((time - end + 0.3) / 0.3, 0, None) ** 4 * (time < end)
    return np.random.default_rng(0).normal(size=len(time)) * (3e-5 + level * swell)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its logit is the mean log-mel energy, and it fires 0.2 s after a peak of a level over 0.03 or so."""
    loudness = Layer(Operation.DENSE, np.full((1, 40, 1), 1 / 40, np.float32), np.float32([-20]), source=0)
    head = KeywordHead(
        name="beep", keyword="<BEEP>", column=0, proposer=Peaks(-9, before=40, after=20), threshold=0, window_shift=50
    )
    path = tmp_path_factory.mktemp("beep") / "beep.onnx"
    write_detector(path, DetectorFile(CompiledEngine(FeatureSettings(), [loudness]), (head,)))
    return path


@pytest.fixture
def data(tmp_path):
    rows = [
        kit.clip_row(tmp_path / "clips/beep" / f"{key}.wav", beep(level), "Beep") | {"word_end": 0.7, "mic": key[:4]}
        for key, level in WORDS.items()
    ]
    rows += [kit.clip_row(tmp_path / "clips/other" / f"{key}.wav", beep(level, 9)) for key, level in OTHERS.items()]
    return kit.write_rows(tmp_path / "test.list", rows)


@pytest.fixture
def measure(cli, model, tmp_path):
    def run(test_data, *options, **flags):
        cli("test", *options, model=model, test_data=test_data, out_csv=tmp_path / "out.csv", **flags)
        rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
        return {(row["keyword"], row["fa_target"], row["group"]): row for row in rows}

    return run


def counts(row):
    return [int(row[name]) for name in ("misses", "positives", "false_alarms")]


def test_counts_at_the_own_threshold_at_others_and_by_a_field(cli, measure, data):
    rows = measure(data, "--fa_target", 0, 100, 200, by="mic")
    own = rows["BEEP", "own", "all"]
    assert counts(own) == [1, 4, 1] and float(own["hours"]) == 0.01 and float(own["fa_per_hour"]) == 100
    assert [float(own[name]) for name in ("fa_low", "fa_high")] == pytest.approx([2.53, 557.2], rel=1e-3)
    assert [counts(rows["BEEP", target, "all"]) for target in ("0.0", "100.0", "200.0")] == [
        [1, 4, 0],
        [1, 4, 1],
        [0, 4, 2],
    ]
    assert [counts(rows["BEEP", "own", group]) for group in ("loud", "soft", "(none)")] == [
        [0, 3, 0],
        [1, 1, 0],
        [0, 0, 1],
    ]
    assert "By mic, at the own thresholds" in cli.out and "nan" not in cli.out
    assert "no row has the field" in cli.refuses("test", test_data=data, by="room")


def test_the_delay_is_to_the_moment_that_it_fires(measure, model, data):
    detector, samples = Detector(model), soundfile.read(data.parent / "clips/beep/loud0.wav")[0]
    fired = next(step for step, chunk in enumerate(samples.reshape(-1, 80), 1) if detector.process(chunk)) * 0.005
    assert float(measure(data)["BEEP", "own", "all"]["median_delay"]) == pytest.approx(fired - 0.7)
    assert 0.15 < fired - 0.7 < 0.25


def test_folders_with_only_one_side_and_unreadable_files(cli, measure, data):
    clips = data.parent / "clips"
    assert counts(measure(clips)["BEEP", "own", "all"]) == [1, 4, 1]
    (clips / "other/bad.wav").write_text("not audio")
    assert "bad.wav" in cli.refuses("test", test_data=clips)
    (clips / "beep").rename(data.parent / "beep")
    assert counts(measure(clips, skip_unreadable=True)["BEEP", "own", "all"]) == [0, 0, 1]
    assert "no clip is labelled BEEP" in cli.out
    (clips / "other").rename(data.parent / "other")
    (data.parent / "beep").rename(clips / "beep")
    assert [counts(row) for row in measure(clips).values()] == [[1, 4, 0]]


def test_two_heads_are_pooled(cli, measure, model, data, tmp_path):
    from wakeheads.stream.detector_file import read_detector

    file = read_detector(model)
    write_detector(tmp_path / "b.onnx", DetectorFile(file.engine, (replace(file.heads[0], keyword="<CLAP>"),)))
    rows = measure(data, "--model", tmp_path / "b.onnx")
    assert [counts(rows[name, "own", "all"]) for name in ("BEEP", "CLAP", "all")] == [[1, 4, 1], [0, 0, 4], [1, 4, 5]]


@pytest.mark.parametrize("join", [(), ("--join",)])
def test_testing_under_conditions_equals_testing_what_conditions_writes(cli, measure, data, tmp_path, join):
    options = ["--conditions", "gain:-40", "noise:30+room:0.1", "sentence", "--seed", 3, *join]
    cli("conditions", *options, test_data=data, out_dir=tmp_path / "out")
    rows = measure(data, *options)
    assert rows == measure(tmp_path / "out/data.list", by="condition")
    assert counts(rows["BEEP", "own", "gain:-40"]) == [4, 4, 0]
    assert counts(rows["BEEP", "own", "noise:30+room:0.1"])[:2] == [1, 4]


def test_conditions_are_seeded_for_each_clip_and_keep_its_fields(cli, data, tmp_path):
    def audio(name, test_data=data, **flags):
        cli("conditions", "--conditions", *CONDITIONS, test_data=test_data, out_dir=tmp_path / name, **flags)
        rows = kit.read_rows(tmp_path / name / "data.list")
        return {row["key"]: soundfile.read(row["wav"], dtype="int16")[0].tobytes() for row in rows}

    first = audio("a", num_workers=1)
    assert len(first) == 8 * len(CONDITIONS) and len({first[f"loud0@{name}"] for name in CONDITIONS}) == len(CONDITIONS)
    assert audio("b", kit.write_rows(tmp_path / "fewer.list", kit.read_rows(data)[2:])).items() <= first.items()
    assert audio("c", seed=1)["bang@noise"] != first["bang@noise"]
    rows = {row["key"]: row for row in kit.read_rows(tmp_path / "a/data.list")}
    assert [rows[f"soft@{name}"]["word_end"] for name in ("clean", "hiss", "pace")] == [0.7, 1.7, 0.467]
    expected = {"txt": "Beep", "spk": "soft", "mic": "soft", "condition": "hiss", "duration": 3}
    assert expected.items() <= rows["soft@hiss"].items()
    assert rows["tap@hiss"]["duration"] == 10.5 and rows["tap@gain"]["duration"] == 9
    assert set(CONDITIONS) <= set(re.findall(r"\w+", CONDITIONS_HELP))


def test_a_joined_stream_holds_each_clip_where_its_row_says(cli, data, tmp_path):
    cli("conditions", "--join", test_data=data, out_dir=tmp_path / "out")
    rows, originals = kit.read_rows(tmp_path / "out/data.list"), {row["key"]: row for row in kit.read_rows(data)}
    (wav,) = {row["wav"] for row in rows}
    stream = soundfile.read(wav)[0]
    assert [row["key"] for row in rows] != list(originals) and len(stream) == 42 * kit.RATE
    for row in rows:
        clip = stream[int(row["start"] * kit.RATE) : int(row["end"] * kit.RATE)]
        np.testing.assert_array_equal(clip, soundfile.read(originals[row["key"]]["wav"])[0])


def test_in_a_stream_a_word_may_be_decided_in_the_next_clip(measure, tmp_path):
    wav = kit.clip_row(tmp_path / "a.wav", beep(0.3, 3))["wav"]
    rows = [
        {"key": "word", "txt": "beep", "wav": wav, "start": 0, "end": 0.6, "word_end": 0.6},
        {"key": "rest", "txt": "<FILLER>", "wav": wav, "start": 0.6, "end": 3},
    ]
    apart = measure(kit.write_rows(tmp_path / "apart.list", rows))
    joined = measure(kit.write_rows(tmp_path / "joined.list", [row | {"stream": 1} for row in rows]))
    assert counts(apart["BEEP", "own", "all"])[2] == 1 and counts(joined["BEEP", "own", "all"]) == [0, 1, 0]


def test_users_own_noise_rooms_and_speech(cli, data, tmp_path):
    hum = np.sin(2 * np.pi * 1000 * np.arange(44_100) / 44_100)
    kit.clip_row(tmp_path / "noises/hum.flac", hum[:, None] * [0, 0.5], rate=44_100)
    kit.clip_row(tmp_path / "echo.wav", np.eye(8001)[[0, 8000]].T @ [0.9, 0.45])
    own = {"noises": tmp_path / "noises", "rooms": tmp_path / "echo.wav", "speech": tmp_path / "noises"}
    cli("conditions", "--conditions", "noise:6", "room", "talker:6", test_data=data, out_dir=tmp_path / "out", **own)
    made = {row["key"]: soundfile.read(row["wav"])[0] for row in kit.read_rows(tmp_path / "out/data.list")}
    for key in ("loud2@noise6", "loud2@talker6"):
        assert np.abs(np.fft.rfft(made[key][:16_000])).argmax() == 1000
    echoed = made["loud2@room"]
    assert echoed[18_400:19_200].std() == pytest.approx(echoed[10_400:11_200].std() / 2, rel=0.01)

    def refusal(*options):
        return cli.refuses("conditions", *options, test_data=data, out_dir=tmp_path / "no")

    assert "no condition would use --noises" in refusal("--conditions", "hiss", "--noises", tmp_path / "noises")
    assert "is not a condition" in refusal("--conditions", "wind") and "nothing to change" in refusal()
    assert "given twice" in refusal("--conditions", "hiss", "HISS") and not (tmp_path / "no").exists()
