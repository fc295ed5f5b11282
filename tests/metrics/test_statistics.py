import numba
import numpy as np
import pytest

from benchmarks.coverage import simulate
from tests import slow
from wakeheads.metrics import bootstrap
from wakeheads.metrics.alarms import TopAlarms
from wakeheads.metrics.bootstrap import Resampler, units_of
from wakeheads.metrics.operating_points import Trials

SHIFT = 7
weight_of = numba.njit(lambda unit, resample: _weight(unit, resample))
_weight = bootstrap._weight


def random_trials(seed):
    random = np.random.default_rng(seed)
    clips = [
        random.integers(1, 40, size) * (random.random(size) < random.random()) for size in random.integers(1, 60, 14)
    ]
    is_positive = np.arange(14) % 3 == 0
    sizes = np.array([len(clip) for clip in clips])
    top = TopAlarms(10**6, SHIFT)
    starts = np.cumsum(sizes + SHIFT) - sizes - SHIFT
    for clip, start, positive in zip(clips, starts, is_positive, strict=True):
        if not positive:
            top.add(start + np.arange(len(clip)), clip.astype(np.int32))
    peaks = np.array([clip.max() for clip in clips], np.int32)
    return clips, Trials(is_positive, sizes / 100, peaks, starts, *top.frames(), top.floor, SHIFT)


@pytest.mark.parametrize("seed", range(15))
def test_the_det_curve_is_every_threshold(seed):
    clips, trials = random_trials(seed)
    negatives, best = [clip for i, clip in enumerate(clips) if i % 3], {}
    for threshold in range(41, 0, -1):
        best[slow.alarms(negatives, threshold, SHIFT)] = 100 * np.mean([clip.max() < threshold for clip in clips[::3]])
    np.testing.assert_allclose(trials.det_curve(), [np.array(list(best)) / trials.hours, list(best.values())])


@pytest.mark.parametrize("seed", range(10))
def test_a_resample_is_the_evaluation_of_repeated_speakers(seed):
    (clips, trials), target = random_trials(seed), 9000
    units = units_of(list(map(str, range(14))), [None, None, *(i % 5 for i in range(12))])
    assert len(set(units)) == 7
    resampler = Resampler(units, trials.is_positive, trials.seconds, target)
    misses = resampler.misses(trials)
    for resample in range(12):
        drawn = [i for i, unit in enumerate(units) for _ in range(weight_of(unit, resample))]
        negatives = [clips[i] for i in drawn if i % 3]
        threshold, _ = slow.thresholds(negatives, int(target * sum(map(len, negatives)) / 360_000 + 1e-9), SHIFT)
        assert misses[resample] == sum(clips[i].max() < threshold for i in drawn if not i % 3)
        assert resampler.positives[resample] == sum(not i % 3 for i in drawn)


def test_weights_are_poisson():
    weights = np.array([[weight_of(unit, b) for b in range(3000)] for unit in units_of(list("abcd"), [None] * 4)])
    np.testing.assert_allclose(weights.mean(axis=1), 1, atol=0.06)
    np.testing.assert_allclose(np.cov(weights), np.eye(4), atol=0.1)


def test_intervals_cover_and_the_test_keeps_its_level_and_has_power():
    found = simulate(runs=150, speakers=40, positives=400, alarms=6, speaker_share=0.3, frr=0.05)
    assert found.coverage >= 0.9 and found.false_discoveries <= 0.08 and found.power >= 0.5
