import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests import kit
from wakeheads.synthesis.near_misses import contains, near_miss, sounds
from wakeheads.synthesis.similar import similar_phrases
from wakeheads.synthesis.voices import Voice

ENGLISH = {"espeak": {"voice": "en"}}
CHINESE = {"espeak": {"voice": "cmn"}, "language": {"name_native": "简体中文"}}


@pytest.fixture
def piper_voice(tmp_path, monkeypatch):
    """Makes the file of a stand-in for a Piper voice. `said` collects the phonemes that it is given."""

    def make(config, phonemize):
        def phonemes_to_ids(phonemes):
            make.said.append(tuple(phonemes))
            return phonemes

        voice = SimpleNamespace(
            config=SimpleNamespace(num_speakers=1, sample_rate=16_000),
            phonemize=lambda text: [phonemize(text)],
            phonemes_to_ids=phonemes_to_ids,
            phoneme_ids_to_audio=lambda ids, settings: kit.sound(np.random.default_rng(len(ids)), 0.3),
        )
        piper = SimpleNamespace(
            PiperVoice=lambda **_: voice,
            PiperConfig=SimpleNamespace(from_dict=dict),
            SynthesisConfig=lambda *_, **__: None,
        )
        monkeypatch.setitem(sys.modules, "piper", piper)
        monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: None)
        (tmp_path / "voice.onnx").touch()
        (tmp_path / "voice.onnx.json").write_text(json.dumps(config))
        return tmp_path / "voice.onnx"

    make.said = []
    return make


@pytest.mark.parametrize("phrase", ["hˈeɪ ˈætləs", "kəmpjˈuːɾɚ"])
def test_near_misses_share_a_part_of_the_phrase_but_not_all(phrase):
    random = np.random.default_rng(0)
    found = {"".join(near_miss(phrase, word, random)) for word in ("wˈɪndoʊ", "plˈænt", "bˈɑːtəl") for _ in range(60)}
    assert len(found) > 10 and not any(contains(miss, phrase) for miss in found)
    assert any(phrase.startswith(miss) for miss in found) and any(phrase.endswith(miss) for miss in found)


def test_synth_labels_its_takes_and_keeps_them_in_one_split(cli, tmp_path, piper_voice):
    voice = piper_voice(ENGLISH, lambda text: list(text.lower()))
    lines = ["Hey, Atlas, come here", *(f"sentence {word}" for word in "abcdefghijklmno")]
    (tmp_path / "text").write_text("\n".join(lines))
    cli("synth", "Hey Atlas", out_dir=tmp_path / "out", voices=voice, takes=10, copies=2, sentences=tmp_path / "text")
    splits = [(tmp_path / "out" / f"{split}.list").read_text().splitlines() for split in ("train", "dev", "test")]
    splits = [list(map(json.loads, lines)) for lines in splits]
    said = ["".join(phonemes) for phonemes in piper_voice.said]
    assert [sum(row["txt"] == "<HEY_ATLAS>" for row in rows) for rows in splits] == [10, 4, 6]
    assert sum(len({row["spk"] for row in rows}) for rows in splits) == len(said) == 40
    assert sum(contains(phonemes, "hey atlas") for phonemes in said) == 10 and "hey" in said


@pytest.mark.parametrize("phrase", ["小爱同学", "привет дом", "hey アトラス"])
def test_an_english_voice_refuses_another_script(cli, tmp_path, piper_voice, phrase):
    message = cli.refuses("synth", phrase, out_dir=tmp_path / "out", voices=piper_voice(ENGLISH, list))
    assert "--voices" in message and not (tmp_path / "out").exists()


def test_phonemes_of_several_letters_stay_whole(cli, tmp_path, piper_voice):
    def phonemize(text):
        return ["n", "i", "3", "h", "ao", "3"] if "你好" in text else ["zh", "ong", "1", " ", "w", "en", "2"]

    cli("synth", "你好", out_dir=tmp_path / "out", voices=piper_voice(CHINESE, phonemize), takes=6, copies=1)
    assert ("n", "i", "3", "h", "ao", "3") in piper_voice.said
    assert set().union(*piper_voice.said) <= {*phonemize("你好"), *phonemize("")}
    assert sounds(["h", "ao", "3"]) == [("h",), ("ao", "3")]


def test_similar_phrases_are_near_but_never_hold_the_phrase(piper_voice):
    def spelled_as_said(text):
        return list(text.replace("ph", "f").replace("c", "k"))

    voice = Voice(piper_voice(ENGLISH, spelled_as_said))
    found = similar_phrases("hey computer", voice, count=300)
    assert len(set(found)) == 300 and {"hay computer", "hey computing", "the computer"} <= set(found)
    assert found.index("hey commuter") < found.index("hey computing")
    assert "hey computers" not in found and "they computer" not in found
    assert "photo" in similar_phrases("fota", voice, count=5)
