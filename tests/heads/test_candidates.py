"""Seeded property tests, on posteriors full of ties and plateaus."""

import numpy as np
import pytest

from tests import slow
from wakeheads.backbones.frames import Frames, Overlap, whole_clips
from wakeheads.compiled.vector import pad_columns
from wakeheads.heads.candidates import PoolRule, find_peaks
from wakeheads.heads.features import VARIANTS, Window, span_of, variant_columns, window_rows, windows
from wakeheads.stages.extract import PoolCollector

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


@pytest.mark.parametrize("seed", range(30))
def test_test_rule_and_features(seed):
    random = np.random.default_rng(seed)
    clips, context = random_clips(random), int(random.choice([1, 2, 4, 15]))
    expected = [(clip, t) for clip, (p, _) in enumerate(clips) for t in slow.candidates(p[:, 1], np.float32(0.1))]
    for pieces in (together(clips), in_pieces(clips, (context, context), random)):
        found = []
        for frames in pieces:
            rows, owners = find_peaks(frames.posteriors, frames.segments, 1, 0.1)
            described = window_rows(frames, 1, rows, owners, Window(context)), windows(frames, rows, owners, context)
            for clip, t, row, window in zip(
                frames.segments[owners, -1], frames.times(rows, owners), *described, strict=True
            ):
                found.append((clip, t))
                np.testing.assert_array_equal(window, slow.window(clips[clip][1], t, context))
                for variant in VARIANTS:
                    wanted = slow.features(window[:, :WIDTH], clips[clip][0][t, 1], variant)
                    assert np.abs(row[variant_columns(variant, WIDTH)] - wanted).max() < 1e-5
        assert found == expected


@pytest.mark.parametrize("seed", range(15))
def test_a_fitted_heads_features(seed):
    random = np.random.default_rng(seed)
    clips, history = random_clips(random), sorted(random.choice(np.arange(-40, 6), random.choice([0, 2, 6]), False))
    window = Window(4, True, tuple(history))
    for pieces in (together(clips), in_pieces(clips, span_of([window]), random)):
        for frames in pieces:
            rows, owners = find_peaks(frames.posteriors, frames.segments, 1, 0.01)
            found = window_rows(frames, 1, rows, owners, window)[:, variant_columns("fit", WIDTH, window.stretches)]
            for clip, t, row in zip(frames.segments[owners, -1], frames.times(rows, owners), found, strict=True):
                p, hidden = clips[clip]
                assert np.abs(row - slow.fitted_features(hidden[:, :WIDTH], t, p[t, 1], 4, history)).max() < 1e-3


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
    collector = PoolCollector({0: is_keyword}, rule, 2, as_rows=False)
    for pieces in (together(clips), in_pieces(clips, collector.span, random)):
        _, [(picks, found)] = collector.combine(list(map(collector.collect, pieces)), {})
        assert list(zip(picks.clips, picks.times, strict=True)) == expected
        for (clip, t), window in zip(expected, found, strict=True):
            np.testing.assert_array_equal(window, slow.window(clips[clip][1], t, 2))
