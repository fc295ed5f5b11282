import numpy as np
import pytest

from tests import slow
from wakeheads.metrics import Trials, by_group, find_alarms, frr_at_fa

SHIFT = 7


def random_clips(seed):
    """Whole-number scores, so that ties are common and the slow rule applies. Every third clip is a keyword's."""
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 60, 14)
    return [random.integers(1, 40, size) * (random.random(size) < random.random()) for size in sizes]


def trials_of(clips, scale=lambda scores: scores):
    """From candidates in a shuffled order."""
    found = np.array([(i, t, clip[t]) for i, clip in enumerate(clips) for t in np.flatnonzero(clip)])
    numbers, frames, scores = np.random.default_rng(0).permutation(found).T
    lists = {"is_positive": np.arange(len(clips)) % 3 == 0, "seconds": [len(clip) / 100 for clip in clips]}
    return Trials.from_candidates(numbers, frames, scale(scores), **lists, window_shift=SHIFT)


def counts(clips, threshold, among=range(14)):
    alarms = slow.alarms([clips[i] for i in among if i % 3], threshold, SHIFT)
    return alarms, sum(clips[i].max() < threshold for i in among if not i % 3)


@pytest.mark.parametrize("seed", range(20))
def test_frames_candidates_and_logits_give_the_frame_walks_counts(seed):
    clips = random_clips(seed)
    negatives = [clip for i, clip in enumerate(clips) if i % 3]
    trials, logits = trials_of(clips), trials_of(clips, lambda scores: np.float32(scores - 30.5))
    for budget in (0, 1, 5, 20, 500):
        rate = (budget + 0.5) / trials.hours
        for paper, threshold in zip((True, False), slow.thresholds(negatives, budget, SHIFT), strict=True):
            dense = frr_at_fa(clips[::3], negatives, trials.hours, rate, window_shift=SHIFT, paper=paper)
            sparse = [own.paper(rate) if paper else own.tight(rate) for own in (trials, logits)]
            assert {(point.alarms, point.misses) for point in (dense, *sparse)} == {counts(clips, threshold)}
            assert counts(clips, dense.threshold) == counts(clips, threshold)


def test_the_default_is_the_tight_point_in_the_scores_own_precision():
    positives, negatives = np.linspace(0.9, 0.99, 100, dtype=np.float32)[:, None], [np.float32([0.99, 0, 0])]
    assert frr_at_fa(positives, negatives, hours=10).frr == 0
    assert frr_at_fa(positives, negatives, hours=10, paper=True).frr == 0.99
    point = frr_at_fa(positives, negatives, hours=0.5)
    assert point.alarms == (negatives[0] >= point.threshold).sum() == 0 and point.misses == 100


@pytest.mark.parametrize("seed", range(15))
def test_the_det_curve_is_every_threshold(seed):
    clips = random_clips(seed)
    best = dict(counts(clips, threshold) for threshold in range(41, 0, -1))
    fa_per_hour, frr = (trials := trials_of(clips)).det_curve()
    np.testing.assert_allclose([fa_per_hour * trials.hours, frr * 5], [list(best), list(best.values())])


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_subsets_count_their_own_clips(seed):
    clips, names = random_clips(seed), ["ab"[i % 2] for i in range(14)]
    trials = trials_of(clips)
    for first, (name, point) in enumerate(by_group(trials, 20, names).items()):
        assert (point.alarms, point.misses) == counts(clips, 20, range(first, 14, 2))
        alone = trials.only(np.array(names) == name).at(20)
        assert (alone.alarms, alone.misses, alone.positives) == (point.alarms, point.misses, point.positives)
        assert alone.hours == pytest.approx(point.hours)


def test_trials_that_dropped_frames_answer_exactly_or_refuse():
    whole = trials_of(random_clips(3))
    top = whole.top(4)
    assert len(top.scores) < len(whole.scores)
    for budget in range(5):
        assert top.paper((budget + 0.5) / whole.hours) == whole.paper((budget + 0.5) / whole.hours)
    assert whole.top(4, lowest_threshold=10).at(10) == whole.at(10)
    for question in (
        lambda: top.paper(30 / whole.hours),
        lambda: top.at(10),
        lambda: top.only(np.arange(14) < 2).tight(4e4),
    ):
        with pytest.raises(ValueError, match="keep"):
            question()


def test_a_stream_goes_on_from_its_last_alarm():
    assert find_alarms(np.array([3, 10, 12, 19, 20]), 10, free_from=5) == [1, 4]


@pytest.mark.parametrize(
    ("positives", "negatives", "hours", "cause"),
    [
        ([[np.nan]], [[0.1]], 1, "NaN"),
        ([np.zeros((5, 2))], [[0.1]], 1, "shape"),
        ([0.9, 0.8], [0.1, 0.2], 1, "shape"),
        ([], [[0.1]], 1, "positive"),
        ([[0.9]], [], 1, "negatives"),
        ([[0.9]], [[0.1]], 0, "hours"),
    ],
)
def test_scores_that_mean_nothing_are_refused(positives, negatives, hours, cause):
    with pytest.raises(ValueError, match=cause):
        frr_at_fa(positives, negatives, hours)
