import numba
import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import simulate
from tests import slow
from tests.metrics.test_trials import SHIFT, random_clips, trials_of
from wakeheads.metrics import Trials, frr_interval, paired_test, resampling
from wakeheads.metrics.resampling import Resamples, units_of
from wakeheads.metrics.uncertainty import Misses

weight_of = numba.njit(lambda unit, resample: _weight(unit, resample))
_weight = resampling._weight


def missing(count, of=200):
    """A detector that misses the first few keyword clips, whatever the resample."""
    return Trials.from_frames([[float(i >= count)] for i in range(of)], [[0.0]] * 50, hours=10)


@pytest.mark.parametrize("seed", range(10))
def test_a_resample_is_the_evaluation_of_repeated_speakers(seed):
    clips, target = random_clips(seed), 9000
    trials = trials_of(clips)
    units = units_of(list(map(str, range(14))), [None, None, *(i % 5 for i in range(12))])
    assert len(set(units)) == 7
    resamples = Resamples(units, trials.is_positive, trials.seconds)
    paper, tight = (resamples.misses(trials, target, paper) for paper in (True, False))
    for resample in range(12):
        drawn = [i for i, unit in enumerate(units) for _ in range(weight_of(unit, resample))]
        negatives = [clips[i] for i in drawn if i % 3]
        thresholds = slow.thresholds(negatives, int(target * sum(map(len, negatives)) / 360_000 + 1e-9), SHIFT)
        for misses, threshold in zip((paper, tight), thresholds, strict=True):
            assert misses[resample] == sum(clips[i].max() < threshold for i in drawn if not i % 3)
        assert resamples.positives[resample] == sum(not i % 3 for i in drawn)


def test_weights_are_poisson():
    weights = np.array([[weight_of(unit, b) for b in range(3000)] for unit in units_of(list("abcd"), [None] * 4)])
    np.testing.assert_allclose(weights.mean(axis=1), 1, atol=0.06)
    np.testing.assert_allclose(np.cov(weights), np.eye(4), atol=0.1)


def test_p_is_the_sign_tests_where_that_is_higher():
    assert paired_test(missing(2), missing(7)) == paired_test(missing(7), missing(2)) == pytest.approx(2 / 2**5)
    assert paired_test(missing(3), missing(3)) == 1


def test_p_is_twice_the_share_of_resamples_without_a_gain():
    drawn = np.full(999, 40)
    baseline = Misses(np.ones(40, bool), drawn, drawn)
    assert Misses(np.zeros(40, bool), np.where(np.arange(999) < 99, 40, 0), drawn).p_value(baseline) == 0.2


def test_one_speakers_clips_count_as_one_piece_of_evidence():
    speakers = ["the one"] * 20 + [None] * 230
    assert paired_test(missing(0), missing(20)) < 0.002
    assert paired_test(missing(0), missing(20), speakers=speakers) == pytest.approx(2 / np.e, abs=0.07)


def test_an_interval_is_no_narrower_than_the_exact_binomial_one():
    exact = stats.binomtest(1, 200).proportion_ci()
    low, high = frr_interval(missing(1))
    assert low == 0 and exact.high - 1e-9 <= high < 1.1 * exact.high  # The resamples' variance is itself an estimate.
    assert frr_interval(missing(0)) == (0, pytest.approx(1 - 0.025 ** (1 / 200)))


def test_clips_that_fail_together_count_as_one_in_the_interval():
    speakers = [number // 10 for number in range(200)] + [None] * 50
    _, high = frr_interval(missing(20), speakers=speakers)
    assert high == pytest.approx(stats.binomtest(2, 20).proportion_ci().high, rel=0.1)


def test_intervals_cover_and_the_test_keeps_its_level_and_has_power():
    found = simulate(runs=150, speakers=40, positives=400, alarms=6, speaker_share=0.3, frr=0.05)
    assert found.coverage >= 0.9 and found.false_discoveries <= 0.08 and found.power >= 0.5
