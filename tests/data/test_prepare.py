"""Folders of recordings become lists whose labels are right and whose splits never change."""

import shutil

import numpy as np
import pytest
import soundfile

from tests import kit
from tests.data.made_up import RATE, encode, recording, word
from wakeheads.data.folders import read_folder_list
from wakeheads.data.lists import SPLITS, leaks, read_list
from wakeheads.data.splits import EXCEPTIONS


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def add(corpus):
    """Writes a different short clip under each name."""
    random = np.random.default_rng(0)

    def write(*names):
        for name in names:
            kit.clip_row(corpus / name, random.normal(0, 0.1, 800))

    return write


@pytest.fixture
def prepare(cli, corpus, tmp_path):
    """Each row of the three lists, with its split, by key."""
    folders = (tmp_path / f"out{number}" for number in range(100))

    def run(**flags):
        cli("prepare", corpus, out_dir=(out := next(folders)), **flags)
        return {row["key"]: row | {"split": s} for s in SPLITS for row in kit.read_rows(out / f"{s}.list")}

    return run


def numbered(pattern, count, first=0):
    return [pattern.format(number) for number in range(first, first + count)]


def assert_complete(rows):
    labels = {row["txt"] for row in rows.values()}
    assert len({(row["txt"], row["split"]) for row in rows.values()}) == 3 * len(labels)


def test_folders_are_split_by_speaker(cli, add, prepare, corpus, tmp_path):
    for pattern in ("Hey Atlas/s{}/take 1.wav", "Hey Atlas/s{}/take 1.FLAC", "other/S{}/说话.wav", "other/noise{}.wav"):
        add(*numbered(pattern, 7))
    (corpus / "other/._noise0.wav").write_text("macOS metadata")
    rows = prepare()
    assert (tmp_path / "out0/dict/dict.txt").read_text() == "<FILLER> -1\n<HEY_ATLAS> 0\n"
    assert len(rows) == 28 and {row["duration"] for row in rows.values()} == {0.05}
    assert len({(row["spk"].lower(), row["split"]) for row in rows.values() if "spk" in row}) == 7
    assert_complete(rows)
    (corpus / "other").rename(corpus / "more")
    assert "a folder named `other`" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("{}.wav", 150), ("{}.wav", 3), ("me/{}.wav", 4), ("s{}/a.wav", 3), ("s{}_nohash_0.wav", 150)],
    ids=["clips", "three clips", "one speaker", "three speakers", "speakers"],
)
def test_no_split_changes_as_recordings_are_added(add, prepare, corpus, pattern, count):
    add(*numbered(f"go/{pattern}", count), *numbered(f"other/{pattern}", count))
    before = prepare()
    assert_complete(before)
    if count > 30:
        assert not (corpus / EXCEPTIONS).exists()
        assert sum(row["split"] == "train" for row in before.values()) / len(before) == pytest.approx(0.7, abs=0.12)
    for names in (numbered(f"go/{pattern}", 9, count), numbered("go/new{}/a.wav", 5), numbered(f"stop/{pattern}", 3)):
        add(*names)
        after = prepare()
        assert before.items() <= after.items()
        assert_complete(before := after)


def test_three_speakers_are_kept_apart(add, prepare):
    add(*(f"{label}/{speaker}/{take}.wav" for label in ("go", "other") for speaker in "abc" for take in "12"))
    assert len({(row["spk"], row["split"]) for row in prepare().values()}) == 3


@pytest.mark.parametrize("layout", ["{label}/{split}/{split}.wav", "{split}/{label}/{split}.wav"])
def test_a_split_that_the_user_chose_is_kept(add, prepare, layout):
    add(*(layout.format(label=label, split=split) for label in ("go", "other") for split in ("train", "Val", "test")))
    rows = prepare()
    assert {row["txt"] for row in rows.values()} == {"<GO>", "<FILLER>"}
    found = {(key.split("_")[-1], row["split"]) for key, row in rows.items()}
    assert found == {("train", "train"), ("Val", "dev"), ("test", "test")}


@pytest.mark.parametrize("folder", ["go (1)", "go2", "go - Copy", "go_new"])
def test_a_second_folder_of_a_keyword_does_not_become_its_negatives(cli, add, corpus, tmp_path, folder):
    add("go/a.wav", f"{folder}/a.wav", "other/a.wav")
    assert f"{folder}: may hold more of <GO>" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused")


def test_copies_of_a_recording_are_never_in_two_splits(cli, add, prepare, corpus, tmp_path):
    add(*numbered("go/x{}.wav", 20), *numbered("other/{}.wav", 20))
    for number in range(20):
        original = corpus / f"go/x{number}.wav"
        shutil.copy(original, corpus / f"go/x{number} (1).wav")
        for name in (f"go/x{number}.flac", f"go/speaker{number}/x{number}.wav"):
            kit.clip_row(corpus / name, soundfile.read(original, dtype="int16")[0])
    rows = [row for row in prepare().values() if row["txt"] == "<GO>"]
    assert len({(soundfile.read(row["wav"])[0].tobytes(), row["split"]) for row in rows}) == 20
    shutil.copy(original, corpus / "other/wrong.wav")
    assert "are the same audio" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused")


def test_one_speaker_with_ten_takes_in_a_file_and_one_long_background(prepare, corpus, tmp_path):
    random = np.random.default_rng(0)
    samples, spans = recording(random, [word(random) for _ in range(10)])
    (corpus / "go/me").mkdir(parents=True)
    (corpus / "go/me/phone.m4a").write_bytes(encode(samples, "ipod", "aac"))
    kit.clip_row(corpus / "_background_noise_/kitchen.wav", random.normal(0, 0.01, 75 * RATE))
    rows = prepare()
    assert_complete(rows)
    takes = sorted((row["start"], row["end"]) for row in rows.values() if row["txt"] == "<GO>")
    for (start, end), (first, last) in zip(takes, spans, strict=True):
        assert first / RATE - 0.6 < start < first / RATE and last / RATE < end < last / RATE + 0.6
    assert sum(row["duration"] for row in rows.values() if row["txt"] == "<FILLER>") == 75
    train, test = (read_list(tmp_path / f"out0/{split}.list") for split in ("train", "test"))
    assert not leaks(test, {"train": train})


def test_folders_that_hold_no_keyword(cli, add, prepare):
    others = ["_background_noise_", "unknown", "Silence", "_unknown_", "negatives", "not-wake-word", "not_go"]
    others += ["negative_samples", "other (2)", "false positives", "non-speech"]
    for folder in ["go", "note", *others]:
        add(*numbered(folder + "/{}.wav", 3))
    assert [row["txt"] for row in prepare().values()].count("<FILLER>") == 3 * len(others)
    assert "keywords: <GO> <NOTE>\n" in cli.out


def test_every_file_is_read_or_named(cli, add, prepare, corpus, tmp_path):
    add(*numbered("go/{}.wav", 3), *numbered("other/{}.wav", 3), "other/a.w64", "other/b.au", "other/c.caf")
    for name, container in (("d.oga", "ogg"), ("e.mka", "matroska")):
        (corpus / "other" / name).write_bytes(encode(word(np.random.default_rng(0)), container, "libopus"))
    (corpus / "other/f.xyz").touch()
    assert len(prepare()) == 11 and "f.xyz" in cli.log
    (corpus / "other/phone.m4a").write_bytes(bytes(99))
    assert "phone.m4a" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused")
    assert len(prepare(skip_unreadable=True)) == 11 and len(read_folder_list(corpus)) == 12
    for path in (corpus / "go").iterdir():
        path.write_text("not audio")
    assert "no audio of <GO>" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused", skip_unreadable=True)
    add("loose.wav")
    assert "loose.wav" in cli.refuses("prepare", corpus, out_dir=tmp_path / "refused")
