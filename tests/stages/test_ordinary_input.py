"""Files as users save them give what the clean file gives."""

import shutil
import struct

import numpy as np
import pytest
import soundfile
import soxr

from tests import kit
from wakeheads.data.audio import Source, read_audio


@pytest.fixture
def pipeline(cli, checkpoint, lists, tmp_path):
    """Runs every stage on a copy of the text inputs, and returns all that comes out."""
    folders = (tmp_path / f"run{number}" for number in range(100))

    def run(save=str.encode, change=lambda row: row, keyword="<HEY_SNIPS>", old_dictionary=False):
        folder = next(folders)
        shutil.copytree(checkpoint.parent, folder)
        if old_dictionary:
            (folder / "dict/dict.txt").unlink()
            (folder / "dict/words.txt").write_text("<filler> -1\nHey_Snips 0\nOther_Word 1\n")
        for split in ("train", "dev", "test"):
            kit.write_rows(folder / f"{split}.list", map(change, kit.read_rows(lists / "dev.list")))
        jobs, data = kit.write_jobs(folder, [folder / "head.pt"], keyword), folder / "test.list"
        recipe = kit.write_recipe(folder / "recipe.yaml", folder / "model.pt", seeds=[1], variants=["v1"], report=False)
        for path in [jobs, *folder.glob("*.list"), *folder.glob("*.yaml"), *folder.glob("dict/*")]:
            path.write_bytes(save(path.read_text("utf-8")))
        model = {"checkpoint": folder / "model.pt", "config": folder / "config.yaml", "dict": folder / "dict"}
        cli("extract", **model, test_data=data, output_dir=folder / "pool", keyword=keyword)
        pools = {"train_feats": folder / "pool", "dev_feats": folder / "pool", "dev_list": data}
        cli("train-head", **pools, out_model=folder / "head.pt", keyword_txt=keyword, epochs=2, target_fa=900)
        figures = [cli.out.partition(": ")[2], cli("sweep", recipe, lists=folder, work_dir=folder / "work")]
        cli("score", **model, test_data=data, jobs=jobs)
        (folder / "saved").write_bytes(save((folder / "head.score").read_text("utf-8")))
        figures.append(
            cli("evaluate", score_file=folder / "saved", test_data=data, keyword=keyword, dict=folder / "dict")
        )
        figures.append(cli("diff", folder / "saved", folder / "head.score", tolerance=0))
        return figures, kit.contents(folder / "pool"), kit.contents(folder, "*.score")

    return run


@pytest.mark.parametrize("save", kit.SAVED_AS.values(), ids=kit.SAVED_AS)
def test_text_files(pipeline, save):
    assert pipeline(save) == pipeline()


def old_label(row):
    return row | {"txt": ["<FILLER>", *kit.KEYWORDS].index(row["txt"]) - 1}


ROW_CHANGES = {
    "no duration": lambda row: {name: value for name, value in row.items() if name != "duration"},
    "quoted duration": lambda row: row | {"duration": str(row["duration"])},
    "backslashes": lambda row: row | {"wav": row["wav"].replace("/", "\\")},
    "lower case": lambda row: row | {"txt": row["txt"].lower()},
    "old dialect": old_label,
    "mixed dialects": lambda row: old_label(row) if row["key"][-1] in "0123" else row,
}


@pytest.mark.parametrize("change", ROW_CHANGES.values(), ids=ROW_CHANGES)
def test_list_entries(pipeline, change):
    assert pipeline(change=change) == pipeline()


def test_segments_of_files_with_awkward_relative_paths(pipeline, tmp_path):
    def as_segment(row):
        samples = np.pad(soundfile.read(row["wav"])[0], 8000, constant_values=0.5)
        kit.clip_row(tmp_path / "我的 录音" / f"{row['key']}.wav", samples)
        return row | {"wav": f"..\\我的 录音\\{row['key']}.wav", "start": 0.5, "end": 0.5 + row["duration"] + 1e-6}

    assert pipeline(change=as_segment) == pipeline()


@pytest.mark.parametrize("old_dictionary", [False, True])
@pytest.mark.parametrize("keyword", ["hey_snips", "Hey Snips", "0"])
def test_keyword_spellings(pipeline, keyword, old_dictionary):
    assert pipeline(keyword=keyword, old_dictionary=old_dictionary) == pipeline()


def test_lossless_formats_and_stereo(score, tmp_path):
    samples = kit.sound(np.random.default_rng(0), 1.2)
    rows = [
        kit.clip_row(tmp_path / "plain.wav", samples),
        kit.clip_row(tmp_path / "upper.WAV", samples),
        kit.clip_row(tmp_path / "deep.wav", samples, subtype="PCM_24"),
        kit.clip_row(tmp_path / "float.wav", samples, subtype="FLOAT"),
        kit.clip_row(tmp_path / "extensible.wav", samples, format="WAVEX"),
        kit.clip_row(tmp_path / "packed.flac", samples),
        kit.clip_row(tmp_path / "stereo.wav", np.stack([samples, samples[::-1]], axis=1)),
        kit.clip_row(tmp_path / "chunks.wav", samples),
        kit.clip_row(tmp_path / "piped.wav", samples),
    ]
    wav = (tmp_path / "plain.wav").read_bytes()
    body = wav[8:36] + b"JUNK\3\0\0\0abc\0" + wav[36:] + b"LIST\4\0\0\0INFO"
    (tmp_path / "chunks.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    (tmp_path / "piped.wav").write_bytes(b"RIFF\xff\xff\xff\xff" + wav[8:40] + b"\xff\xff\xff\xff" + wav[44:])
    found = kit.read_score_file(score(kit.write_rows(tmp_path / "list", rows)) / "baseline.score")
    for row in rows:
        np.testing.assert_array_equal(found[row["key"]], found["plain"], row["key"])


@pytest.mark.parametrize("seconds", [1.2, 45])
@pytest.mark.parametrize(
    ("name", "rate"), [("a.wav", 8000), ("a.wav", 44_100), ("a.flac", 48_000), ("a.ogg", 16_000), ("a.mp3", 16_000)]
)
def test_other_rates_and_lossy_formats_keep_the_signal_and_its_timing(tmp_path, name, rate, seconds):
    time = np.arange(int(seconds * kit.RATE)) / kit.RATE
    samples = 0.3 * np.sin(2 * np.pi * (300 * time + 10 * time**2)) * np.sin(np.pi * time / seconds)
    row = kit.clip_row(tmp_path / name, soxr.resample(samples, kit.RATE, rate), rate=rate)
    found = read_audio(Source(row["wav"], duration=row["duration"]), kit.RATE)
    # FFmpeg ends a Vorbis file of a single page up to one block early or late.
    assert abs(len(found) - len(samples)) <= (512 if (name, seconds) == ("a.ogg", 1.2) else 0)
    assert (found[: len(samples)] - samples[: len(found)]).std() < 0.05 * samples.std()


def test_silent_and_tiny_clips_go_through_every_stage(cli, score, checkpoint, lists, tmp_path):
    random, rows = np.random.default_rng(0), kit.read_rows(lists / "dev.list")
    rows.append(kit.clip_row(tmp_path / "silence.wav", np.zeros(8000)))
    for size in (0, 1, 399, 400, 4000):
        for txt in ("<FILLER>", "<HEY_SNIPS>"):
            rows.append(kit.clip_row(tmp_path / f"{txt[1]}{size}.wav", random.normal(0, 0.1, size), txt))
    data = kit.write_rows(tmp_path / "list", rows)
    cli("extract", checkpoint=checkpoint, test_data=data, output_dir=tmp_path / "pool", min_duration=50)
    assert [np.load(tmp_path / f"pool/H{size}.npz")["peak_times"].tolist() for size in (399, 400, 4000)] == [
        [],
        [0],
        [22],
    ]
    cli(
        "train-head",
        train_feats=tmp_path / "pool",
        dev_feats=tmp_path / "pool",
        dev_list=data,
        out_model=tmp_path / "h.pt",
        epochs=1,
    )
    folder = score(data)
    found = kit.read_score_file(folder / "baseline.score")
    assert [found[f"H{size}"].tolist() for size in (0, 1, 399)] == [[0]] * 3 and found["H400"] > 0
    assert "FRR 3/9" in cli(
        "evaluate", score_file=folder / "baseline.score", test_data=data, keyword="hey snips", fa_target=1e6
    )
