import numpy as np
import pytest
import soundfile

from tests import kit, slow
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.filters import mel_filters
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.warps import ALPHAS, control_warp, exact_mel, htk_warp, kaldi_warp, warp_set

SETTINGS = [
    FeatureSettings(),
    FeatureSettings("mfcc", 23, 13),
    FeatureSettings("mfcc", 40, 40, frame_length=30),
    FeatureSettings(sample_rate=8000, window_type="hamming"),
    FeatureSettings(sample_rate=22_050, frame_shift=12.5),
]


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, size).astype(np.float32)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_agrees_with_the_slow_front_end(settings):
    samples = noise(9000)
    np.testing.assert_allclose(FrontEnd(settings)(samples), slow.kaldi_features(samples, settings), atol=2e-3)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_batches_and_chunks_give_the_same_bits(settings):
    front_end, clips = FrontEnd(settings), [noise(size, size) for size in (0, 1, 399, 400, 2960, 7001, 560)]
    np.testing.assert_array_equal(front_end.batch(clips)[0], np.concatenate([front_end(clip) for clip in clips]))
    unused, pieces = clips[0], []
    for chunk in np.array_split(clips[5], 23):
        features, unused = front_end.chunk(np.concatenate([unused, chunk]))
        pieces.append(features)
    np.testing.assert_array_equal(np.concatenate(pieces), front_end(clips[5]))


def test_digital_silence_is_the_log_floor():
    np.testing.assert_allclose(FrontEnd(SETTINGS[0])(np.zeros(800)), np.log(2.0**-23), rtol=1e-6)


@kit.needs_golden
def test_agrees_with_torchaudio():
    named = {
        "fbank40": SETTINGS[0],
        "fbank80": FeatureSettings(num_mel_bins=80),
        "mfcc80": FeatureSettings("mfcc", 80, 80),
    }
    for name, expected in np.load(kit.GOLDEN / "features.npz").items():
        kind, key = name.split("/")
        if kind == "mel40_warp":
            np.testing.assert_allclose(
                mel_filters(SETTINGS[0], kaldi_warp(float(key), SETTINGS[0])), expected, atol=1e-4
            )
        else:
            samples = soundfile.read(kit.GOLDEN / "audio" / f"{key}.wav")[0]
            np.testing.assert_allclose(FrontEnd(named[kind])(samples), expected, atol=1e-3)


@pytest.mark.parametrize("family", ["kaldi", "htk", "control"])
@pytest.mark.parametrize("settings", SETTINGS[:3], ids=str)
def test_all_warps_at_once_equal_each_alone(family, settings):
    samples, warps = noise(4000), warp_set(family, settings)
    alone = [FrontEnd(settings, [warp])(samples) for warp in warps]
    np.testing.assert_array_equal(FrontEnd(settings, warps)(samples), np.hstack(alone))
    np.testing.assert_array_equal(alone[10], FrontEnd(settings)(samples))
    assert len({features.tobytes() for features in alone}) == 21


def test_htk_warp_scales_between_its_cut_offs():
    hertz = np.array([0, 100, 1000, 5000, 8000.0])
    expected = exact_mel(np.array([0, 100 / 0.8, 1000 / 0.8, 5000 / 0.8, 8000]))
    np.testing.assert_allclose(htk_warp(0.8, SETTINGS[0]).of_mel(exact_mel(hertz)), expected, atol=1e-9)


def test_control_warps_are_monotonic_and_as_large_but_not_the_same():
    grid = np.linspace(*exact_mel(np.array([20, 8000.0])), 500)
    for alpha in set(ALPHAS) - {1}:
        control, real = (make(alpha, SETTINGS[0]).of_mel(grid) - grid for make in (control_warp, htk_warp))
        assert (np.diff(control + grid) > 0).all()
        assert np.linalg.norm(control) == pytest.approx(np.linalg.norm(real), rel=0.05)
        assert np.linalg.norm(control - real) > 0.2 * np.linalg.norm(real)
