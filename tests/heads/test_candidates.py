"""Seeded property tests, on posteriors full of ties and plateaus."""

import numpy as np
import pytest

from tests import slow
from wakeheads.backbones.frames import Frames, Overlap, whole_clips
from wakeheads.compiled.vector import pad_columns
from wakeheads.heads import PAPER_VARIANTS, Features, PoolRule, find_candidates, window_features
from wakeheads.heads.batches import candidates_in, span_of, windows_at
from wakeheads.heads.fit.features import FittedFeatures
from wakeheads.stages.extract import Picker, PoolCollector

WIDTH = 19


def random_clips(random):
    sizes = random.choice([0, 1, 2, 3, 9, 60], 6)
    levels = np.array([0, 0.05, 0.1, 0.5, 0.9, 1], np.float32)[: random.integers(2, 7)]
    return [(random.choice(levels, (size, 2)), pad_columns(random.normal(-1, 1, (size, WIDTH)))) for size in sizes]


def together(clips):
    counts = np.array([len(p) for p, _ in clips])
    return [Frames(*map(np.concatenate, zip(*clips, strict=True)), whole_clips(counts, np.arange(len(clips))))]


def in_pieces(clips, span, random):
    for clip, (p, h) in enumerate(clips):
        overlap, cuts = Overlap(*span, clip), np.sort(random.integers(len(p) + 1, size=5))
        yield from map(overlap.push, np.split(p, cuts), np.split(h, cuts))
        yield overlap.push(p[:0], h[:0], final=True)


def features_in(pieces, gate, features):
    """Each candidate's features, by its clip and frame."""
    found = {}
    for frames in pieces:
        at = candidates_in(frames, 1, gate)
        x = features(windows_at(frames, at, features.look_back, features.context, WIDTH), at.peaks[:, None])
        assert not found.keys() & set(zip(at.clips, at.times, strict=True))
        found |= dict(zip(zip(at.clips, at.times, strict=True), x, strict=True))
    return found


@pytest.mark.parametrize("seed", range(30))
def test_test_rule_and_features(seed):
    """One utterance at a time, many at once, and in pieces, to the last bit."""
    random = np.random.default_rng(seed)
    clips, context = random_clips(random), int(random.choice([1, 2, 4, 15]))
    for variant in PAPER_VARIANTS:
        expected, features = {}, Features.of(variant, context)
        for clip, (posteriors, padded) in enumerate(clips):
            p, hidden = posteriors[:, 1], padded[:, :WIDTH]
            times = find_candidates(p, 0.1)
            assert times.tolist() == slow.candidates(p, np.float32(0.1))
            for t, x in zip(times, window_features(hidden, p, times, variant, context), strict=True):
                np.testing.assert_allclose(x, slow.features(slow.window(hidden, t, context), p[t], variant), atol=1e-5)
                expected[clip, t] = x.tolist()
        for pieces in (together(clips), in_pieces(clips, span_of([features]), random)):
            assert {place: x.tolist() for place, x in features_in(pieces, 0.1, features).items()} == expected


@pytest.mark.parametrize("seed", range(15))
def test_a_fitted_heads_features(seed):
    random = np.random.default_rng(seed)
    clips, history = random_clips(random), sorted(random.choice(np.arange(-40, 6), random.choice([0, 2, 6]), False))
    features = FittedFeatures.over("fit", 4, history)
    for pieces in (together(clips), in_pieces(clips, span_of([features]), random)):
        for (clip, t), x in features_in(pieces, 0.01, features).items():
            p, hidden = clips[clip]
            assert np.abs(x - slow.fitted_features(hidden[:, :WIDTH], t, p[t, 1], 4, history)).max() < 1e-3


@pytest.mark.parametrize("seed", range(60))
def test_pool_rule(seed):
    random = np.random.default_rng(seed)
    clips, is_keyword = random_clips(random), random.random(6) < 0.4
    rule = PoolRule(0.1, int(random.choice([1, 3, 20])), int(random.choice([0, 2, 50])))
    expected = [
        (clip, t)
        for clip, (p, _) in enumerate(clips)
        for t in slow.pool_candidates(p[:, 0], is_keyword[clip], np.float32(0.1), *rule[1:])
    ]
    collector = PoolCollector([Picker(0, is_keyword, rule, 2, WIDTH)])
    for pieces in (together(clips), in_pieces(clips, collector.span, random)):
        _, [picked] = collector.combine(list(map(collector.collect, pieces)), {})
        assert list(zip(picked.clips, picked.times, strict=True)) == expected
        for (clip, t), window in zip(expected, picked.values, strict=True):
            np.testing.assert_array_equal(window, slow.window(clips[clip][1][:, :WIDTH], t, 2))
