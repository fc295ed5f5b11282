"""A list's fields, its names, and the identity of its audio."""

import os
import shutil

import numpy as np
import pytest

from tests import kit
from wakeheads.data import identity
from wakeheads.data.identity import audio_identity
from wakeheads.data.lists import find_list, leaks, read_list, write_list
from wakeheads.errors import InputError


def test_every_field_is_kept_and_can_group_the_rows(tmp_path):
    rows = [
        {"key": "a", "txt": 0, "spk": 7, "condition": "far", "word_end": 1.5, "line": "x", "extra": [1]},
        {"key": "b", "txt": -1},
        {"key": "c", "txt": -1, "condition": "far "},
    ]
    data = read_list(kit.write_rows(tmp_path / "a.list", rows))
    write_list(tmp_path / "b.list", data.utterances)
    assert kit.read_rows(tmp_path / "b.list") == rows and data.utterances[0].line == 1
    assert {name: list(rows) for name, rows in data.groups("condition").items()} == {"far": [0, 2], "(none)": [1]}
    assert list(data.groups("speaker")) == ["7", "(none)"]
    with pytest.raises(InputError, match=r"no row has the field `room`.*word_end"):
        data.groups("room")


@pytest.mark.parametrize("name", ["train.list", "train_data.list", "train/data.list"])
def test_the_names_of_a_list(tmp_path, name):
    path = kit.write_rows(tmp_path / name, [{"key": "a"}])
    assert find_list(tmp_path, "train") == path


def test_two_lists_that_could_be_meant_are_refused(tmp_path):
    kit.write_rows(tmp_path / "dev.list", [{"key": "a"}])
    kit.write_rows(tmp_path / "dev_data.list", [{"key": "b"}])
    with pytest.raises(InputError, match="either could be the dev list"):
        find_list(tmp_path, "dev")


def test_identity_follows_the_audio_and_not_its_name_size_or_time(tmp_path, monkeypatch):
    samples = np.zeros(100_000)
    kit.clip_row(audio := tmp_path / "a/x.wav", samples)
    data = read_list(kit.write_rows(tmp_path / "a/list", [{"key": "x", "wav": "x.wav"}]))
    shutil.copytree(tmp_path / "a", tmp_path / "copy", copy_function=shutil.copy)
    memo = tmp_path / "memo"
    before, status = audio_identity(data, memo), audio.stat()
    assert audio_identity(read_list(tmp_path / "copy/list"), memo) == before
    with monkeypatch.context() as patch:
        patch.delattr(identity, "file_digest")  # Nothing is read again.
        assert audio_identity(data, memo) == before
    samples[31_234] = 0.5
    kit.clip_row(other := tmp_path / "other.wav", samples)
    os.utime(other, ns=(status.st_atime_ns, status.st_mtime_ns))
    other.replace(audio)
    assert audio_identity(data, memo) != before


def test_the_note_on_leaks_sees_audio_under_another_key(tmp_path):
    random = np.random.default_rng(0)
    a, b, long = (kit.clip_row(tmp_path / f"{name}.wav", random.normal(0, 0.1, 800))["wav"] for name in "abc")
    copy = str(shutil.copy(a, tmp_path / "copy.wav"))
    test = [{"key": "t1", "wav": a}, {"key": "t2", "wav": long, "start": 10, "end": 20}]
    train = [{"key": "copy", "wav": copy}, {"key": "other", "wav": b}, {"key": "gone", "wav": "gone.wav"}]
    train += [{"key": f"from{start}", "wav": long, "start": start, "end": start + 10} for start in (0, 5, 15, 20)]
    test, train = (
        read_list(kit.write_rows(tmp_path / name, rows)) for name, rows in (("test", test), ("train", train))
    )
    assert leaks(test, {"train": train}) == [
        "3 train clip(s) are in the test list under another key: copy, from5, from15"
    ]
