import numpy as np
import pytest
import soundfile

from tests import kit, slow
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.filters import mel_filters
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.timing import to_frames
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
    pieces = list(map(front_end.stream(), np.array_split(clips[5], 23)))
    np.testing.assert_array_equal(np.concatenate(pieces), front_end(clips[5]))


@pytest.mark.parametrize(("left", "right", "skip"), [(2, 2, 3), (5, 0, 4), (0, 3, 1), (0, 0, 3), (1, 0, 7)])
def test_stacking_repeats_the_first_frame_and_drops_rows_that_lack_context(left, right, skip):
    settings = FeatureSettings(left_context=left, right_context=right, frame_skip=skip)
    warps = warp_set("kaldi", settings)[:2]
    clips = [noise(size, size) for size in (0, 400, 720, 880, 7001, 3000)]

    def stacked(clip, warp):
        plain = FrontEnd(settings.unstacked, [warp])(clip)
        rows = [[plain[max(t + lag, 0)] for lag in range(-left, right + 1)] for t in range(len(plain) - right)]
        return np.reshape(rows[::skip], (-1, settings.dim))

    expected = [np.hstack([stacked(clip, warp) for warp in warps]) for clip in clips]
    front_end = FrontEnd(settings, warps)
    features, counts = front_end.batch(clips)
    np.testing.assert_array_equal(features, np.concatenate(expected))
    assert counts.tolist() == list(map(len, expected))
    for pieces in (1, 5, 90):
        streamed = list(map(front_end.stream(), np.array_split(clips[4], pieces)))
        np.testing.assert_array_equal(np.concatenate(streamed), expected[4])
    assert settings.frame_counts(settings.samples_for(5) - np.arange(2)).tolist() == [5, 4]


def test_steps_of_10_ms_are_the_same_duration_at_any_frame_rate():
    assert [to_frames(50, seconds) for seconds in (0.005, 0.01, 0.02, 0.03, 0.04, 0.08)] == [100, 50, 25, 17, 13, 6]
    assert [to_frames(steps, 0.08) for steps in (0, 1)] == [0, 1]
    assert to_frames(500, 220 / 22050) == 501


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
