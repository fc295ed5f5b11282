import numpy as np
import pytest

from wakeheads.data.takes import word_of
from wakeheads.heads.verifier.steps_head import StepsHead
from wakeheads.heads.verifier.vetoes import Spread, vetoed
from wakeheads.synthesis.near_misses import VOWELS, altered

RATE = 16_000


def test_vetoes_stop_near_misses_that_outscore_a_strangers_keyword():
    random = np.random.default_rng(0)
    word, other = random.normal(size=(2, 4, 16)).astype(np.float32)

    def said(count, wrong_step=None, clearness=1.0):
        steps = np.where(np.arange(4)[:, None] == wrong_step, other, word)
        return (clearness * steps + random.normal(0, 0.2, (count, 4, 16))).astype(np.float32)

    keywords, near = said(60), np.concatenate([said(30, wrong_step=0), said(30, wrong_step=3)])
    head = StepsHead.template(keywords)
    spread = Spread.of(keywords)
    vetoes = [spread.veto(kind, leeway=0.47, shifts=1) for kind in spread.kinds(near, count=2)]
    assert sorted(np.linalg.norm(veto.weight, axis=1).argmax() for veto in vetoes) == [0, 3]
    strangers, new_near = said(50, clearness=0.7), np.concatenate([said(25, wrong_step=0), said(25, wrong_step=3)])
    assert head(new_near).max() > head(strangers).min()
    assert vetoed(head, vetoes, new_near).max() < vetoed(head, vetoes, strangers).min()
    np.testing.assert_array_equal(vetoed(head, vetoes, keywords), head(keywords))


def test_a_veto_is_deaf_to_what_varies_among_the_keywords_copies():
    random = np.random.default_rng(0)
    word, wrong_sound, voice = random.normal(size=(3, 4, 16)).astype(np.float32)

    def said(voices, sound=0):
        return word + sound + np.multiply.outer(voices, voice) + random.normal(0, 0.1, (len(voices), 4, 16))

    near_in_one_voice = said(np.full(20, 2), wrong_sound)
    spread = Spread.of(said(random.normal(size=100)))
    veto = spread.veto(near_in_one_voice, leeway=1, shifts=1)
    assert veto(said(np.full(20, 3))).min() > 0 > veto(said(np.full(20, -2), wrong_sound)).max()
    assert spread.kinds(near_in_one_voice[:2], count=5) == []


def test_an_altered_phrase_differs_in_two_neighbouring_sounds():
    phrase, random = tuple("hei atlas"), np.random.default_rng(0)
    for _ in range(50):
        changed = altered(phrase, tuple("bomudik"), random)
        pairs = [(old, new) for old, new in zip(phrase, changed, strict=True) if old != " "]
        places = [place for place, (old, new) in enumerate(pairs) if old != new]
        assert places == [places[0], places[0] + 1]
        assert all((old in VOWELS) == (new in VOWELS) for old, new in pairs)


@pytest.mark.parametrize("floor", [0, 1e-4])
def test_a_take_keeps_its_last_s_and_not_the_murmur_after_it(floor):
    times = np.arange(2 * RATE) / RATE

    def tone(hertz, level, start, end):
        return level * np.sin(2 * np.pi * hertz * times) * ((start <= times) & (times < end))

    hiss = np.random.default_rng(0).normal(0, floor, len(times))
    samples = tone(500, 0.5, 0.5, 1.0) + tone(6000, 0.04, 1.0, 1.2) + tone(300, 0.04, 1.4, 1.8) + hiss
    assert np.divide(word_of(samples.astype(np.float32), RATE), RATE) == pytest.approx([0.5, 1.2], abs=0.04)
