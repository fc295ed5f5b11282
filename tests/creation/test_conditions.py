import numpy as np
import pytest

from wakeheads.data.conditions import CONDITIONS, Condition, EverydayMix, Scene, Surroundings
from wakeheads.data.sounds import power
from wakeheads.errors import InputError

RATE = 16_000
TONE = (0.1 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)).astype(np.float32)
SCENE = Scene(TONE, 0, RATE).padded(RATE, RATE // 2)
AROUND = Surroundings(RATE, speech=lambda random: random.normal(size=RATE).astype(np.float32))


def under(name, seed=0, scene=SCENE):
    return Condition.parse(name)(scene, AROUND, np.random.default_rng(seed))


def pitch_of(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_is_seeded_and_takes_any_clip(name):
    first = under(name)
    assert first.samples.dtype == np.float32 and np.abs(first.samples).max() <= 1
    np.testing.assert_array_equal(first.samples, under(name).samples)
    for size in (0, 1, 500):
        assert np.isfinite(under(name, scene=Scene.of(np.zeros(size, np.float32), RATE)).samples).all()


@pytest.mark.parametrize("name", ["noise", "talker", "music"])
def test_the_ratio_is_to_the_speech_and_not_to_its_pauses(name):
    added = under(f"{name}:7").samples - SCENE.samples
    assert 10 * np.log10(power(TONE) / power(added)) == pytest.approx(7, abs=0.01)


@pytest.mark.parametrize(("name", "seconds", "hertz"), [("pace:1.5", 1 / 1.5, 440), ("pitch:1.25", 1, 550)])
def test_pace_and_pitch_change_one_thing_each(name, seconds, hertz):
    changed = under(name)
    found = Scene.of(changed.samples, RATE)
    assert len(changed.speech) / RATE == pytest.approx(seconds, abs=0.01)
    assert pitch_of(changed.speech) == pytest.approx(hertz, abs=4)
    assert found.end / RATE - 0.05 == pytest.approx(changed.end / RATE, abs=0.06)


def test_a_sentence_keeps_track_of_the_word():
    changed = under("sentence")
    np.testing.assert_array_equal(changed.speech, TONE)
    assert (changed.start, len(changed.samples)) == (2 * RATE, 4 * RATE)
    assert power(changed.samples[: changed.start]) == pytest.approx(power(TONE), rel=0.05)


def test_the_everyday_mix_keeps_the_word_where_it_says():
    mix = EverydayMix(talker=0, noise=0, music=0, clipping=0, dropouts=0, room=0)
    for seed in range(30):
        scene = mix(SCENE, AROUND, np.random.default_rng(seed))
        assert len(scene.speech) == RATE and pitch_of(scene.speech) == 440


@pytest.mark.parametrize("name", ["rain", "noise:loud", "pace:9", "8khz:2", "noise:nan", ""])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(InputError):
        Condition.parse(name)
