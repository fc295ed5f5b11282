from types import SimpleNamespace

import numpy as np
import pytest

from tests import kit
from wakeheads.synthesis.near_misses import contains, near_miss


def splits_of(folder):
    return {split: kit.read_rows(folder / f"{split}.list") for split in ("train", "dev", "test")}


def test_folders_are_split_by_speaker(cli, tmp_path):
    clip = kit.sound(np.random.default_rng(0), 0.2)
    for speaker in range(7):
        for name in ("Hey Atlas/{}/take 1.wav", "Hey Atlas/{}/take 1.FLAC", "other/{}/说话.wav", "other/noise{}.ogg"):
            kit.clip_row(tmp_path / "in" / name.format(f"s{speaker}"), clip)
    (tmp_path / "in/other/._noise0.ogg").write_text("macOS metadata")
    cli("prepare", tmp_path / "in", out_dir=tmp_path / "out")
    splits = splits_of(tmp_path / "out")
    assert (tmp_path / "out/dict/dict.txt").read_text() == "<FILLER> -1\n<HEY_ATLAS> 0\n"
    assert len({row["key"] for rows in splits.values() for row in rows}) == 28 and len(splits["train"]) > 14
    assert sum(len({row["spk"] for row in rows if "spk" in row}) for rows in splits.values()) == 7
    assert all(
        {(row["txt"], row["duration"]) for row in rows} == {("<FILLER>", 0.2), ("<HEY_ATLAS>", 0.2)}
        for rows in splits.values()
    )
    (tmp_path / "in/other/phone.m4a").write_bytes(b"\0" * 99)
    assert "phone.m4a" in cli.refuses("prepare", tmp_path / "in", out_dir=tmp_path / "refused")
    (tmp_path / "in/other").rename(tmp_path / "in/more")
    assert "a folder named `other`" in cli.refuses("prepare", tmp_path / "in", out_dir=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("phrase", ["hˈeɪ ˈætləs", "kəmpjˈuːɾɚ"])
def test_near_misses_share_a_part_of_the_phrase_but_not_all(phrase):
    random = np.random.default_rng(0)
    found = {near_miss(phrase, "wˈɪndoʊ", random) for _ in range(200)}
    assert len(found) > 10 and not any(contains(miss, phrase) for miss in found)
    assert any(phrase.startswith(miss) for miss in found) and any(phrase.endswith(miss) for miss in found)


def test_synth_labels_its_takes_and_keeps_them_in_one_split(cli, tmp_path, monkeypatch):
    said = []

    def speak(phonemes, random):
        said.append(phonemes)
        return kit.sound(random, 0.3), "voice"

    voice = SimpleNamespace(is_slow=False, phonemes=str.lower, speak=speak)
    monkeypatch.setattr("wakeheads.synthesis.corpus.load_voices", lambda names: [voice])
    (tmp_path / "text").write_text(
        "Hey, Atlas, come here\n" + "".join(f"sentence {word}\n" for word in "abcdefghijklmno")
    )
    cli("synth", "Hey Atlas", out_dir=tmp_path / "out", takes=10, copies=2, sentences=tmp_path / "text")
    splits = splits_of(tmp_path / "out")
    assert [sum(row["txt"] == "<HEY_ATLAS>" for row in rows) for rows in splits.values()] == [10, 4, 6]
    assert sum(len({row["spk"] for row in rows}) for rows in splits.values()) == len(said) == 40
    assert sum(contains(phonemes, "hey atlas") for phonemes in said) == 10 and "hey" in said
