"""What each part of `fit` is there for, on made-up backbones."""

from dataclasses import replace

import numpy as np
import pytest

import wakeheads as wh
from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.data.lists import read_list
from wakeheads.heads.fit.augmented import Heard
from wakeheads.heads.fit.learner import Learner, Method
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.fit import clips_of

WIDTH = 2


def heard(levels, peaks, labels):
    """Clips of one frame each, whose hidden states are all at a level."""
    hidden = np.repeat(np.float32(levels)[:, None], WIDTH, axis=1)
    segments = whole_clips(np.ones(len(levels), np.int64), np.arange(len(levels)))
    return Heard(Frames(np.float32(peaks)[:, None], hidden, segments), np.array(labels))


def trained(method):
    """On keywords at level 3 and negatives at level 0, all with the same posterior."""
    learner = Learner(0, WIDTH, 0.01, method)
    first = heard([3] * 10 + [0] * 10, [0.5] * 20, [0] * 10 + [-1] * 10)
    learner.add([learner.pick(first)], keyword_clips=10, is_clean=True)
    assert learner.refit()
    return learner


def logit(head, level, peak):
    x = wh.window_features(np.full((1, WIDTH), level), [peak], [0], head.features)
    return float(head.logits(x)[0])


def test_the_negatives_that_are_kept_are_the_hardest_for_the_head():
    learner, levels = trained(Method(negatives_per_round=10)), np.random.default_rng(0).permutation(50) / 25
    later = heard(levels, 0.9 - levels / 4, [-1] * 50)  # The backbone would rank them the other way.
    learner.add([learner.pick(later)], keyword_clips=0, is_clean=False)
    examples, _ = learner.examples()
    assert sorted(examples.clips[20:]) == sorted(np.argsort(levels)[-10:])


def test_the_backbone_keeps_a_veto_that_training_gave_no_reason_for():
    head = trained(Method()).finished()
    assert logit(head, 3, 0.5) > logit(head, 0, 0.5) + 2
    assert logit(head, 3, 0.5) - logit(head, 3, 0.005) == pytest.approx(np.log(100) / 2, abs=0.01)


def test_a_keyword_that_is_cut_short_counts_as_a_negative(checkpoint, lists):
    backbone = wh.load_backbone(checkpoint)
    clips = clips_of(backbone, read_list(lists / "train.list"), [backbone.dictionary.lookup(0)], PassOptions())
    clips = replace(clips, mix=lambda scene, around, random: scene, muted=0, partial=0.5)
    keywords = np.flatnonzero(clips.labels == 0)
    [found] = clips.scan(keywords, "room", (1,), lambda found: found)
    kept = np.array([len(wave) for wave in found.waves]) / clips.recordings.sizes[keywords]
    assert set(found.labels) == {0, -1} and (clips.labels[keywords] == 0).all()
    assert ((kept < 0.85) == (found.labels == -1)).all()


def test_keywords_and_negatives_alike_are_heard_with_gaps_of_exact_zeros(lists):
    def silences(samples):
        """Its hidden state says whether a frame is all zeros."""
        frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
        return np.full((len(frames), 1), 0.5), ~frames.any(axis=1, keepdims=True) * 1.0

    backbone = wh.Backbone.from_callable(silences, 16000, 0.01, keywords=["hey snips"])
    clips = clips_of(backbone, read_list(lists / "train.list"), [backbone.dictionary.lookup(0)], PassOptions())

    def gaps(found):
        for (start, _, _, end, _, _), label in zip(found.frames.segments, found.labels, strict=True):
            is_silent = found.frames.hidden[start:end, 0] > 0
            yield label == 0, is_silent[:15].all(), is_silent.any() and not is_silent[[0, -1]].any()

    everything = np.tile(np.arange(len(clips.labels)), 12)
    is_keyword, at_start, inside = np.concatenate(list(clips.scan(everything, "room", (1,), lambda h: list(gaps(h))))).T
    for group in (is_keyword, ~is_keyword):
        assert at_start[group].any() and inside[group].any()
