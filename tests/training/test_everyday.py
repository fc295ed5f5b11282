"""The default training hears its clips as a device would."""

from dataclasses import asdict

import numpy as np
import pytest
import torch

from tests import kit
from tests.data.made_up import RATE, word
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.config import Config
from wakeheads.data.conditions import EverydayMix, Surroundings
from wakeheads.data.lists import read_list
from wakeheads.data.recordings import Recordings
from wakeheads.stages.train_backbone import word_end_loss
from wakeheads.training.everyday import Everyday, EverydayExamples
from wakeheads.training.examples import FeatureBatch, front_ends
from wakeheads.training.settings import RunOptions, TrainingSettings

DEFAULT = Config(kit.ROOT / "recipes/backbones/ds_tcn.yaml")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Of one keyword clip and forty fillers, each a word with two seconds of hiss on either side."""
    folder, random = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    rows = [kit.clip_row(folder / f"{n}.wav", random.normal(np.pad(word(random), 2 * RATE), 1e-4)) for n in range(41)]
    recordings = Recordings(read_list(kit.write_rows(folder / "list", rows)), RATE)

    def make(everyday):
        around = Surroundings(RATE, recordings.sounds(np.arange(41) > 0))
        return EverydayExamples(
            recordings,
            [0] + [-1] * 40,
            front_ends(DEFAULT.features, None),
            dither=DEFAULT.dither,
            everyday=everyday,
            surroundings=around,
            is_training=True,
        )

    return make


def test_the_default_config_hears_exact_zeros_before_a_clip_and_inside_it(examples):
    heard = examples(TrainingSettings.of(DEFAULT, RunOptions()).everyday)
    batch = heard.load(np.arange(200) % 41, heard.front_ends[0], [0], torch.device("cpu"))
    gaps = [(own < -15).all(dim=1) for own in batch.features.split(batch.clips.counts.tolist())]
    assert sum(bool(gap[:10].all() and not gap[-10:].any()) for gap in gaps) >= 3
    assert sum(bool(gap.any() and not gap[0] and not gap[-1]) for gap in gaps) >= 3


def test_keywords_are_repeated_and_their_parts_are_fillers(examples):
    bare = {name: 0 for name, value in asdict(EverydayMix()).items() if isinstance(value, float)}
    heard, random = examples(Everyday(bare, speed_range=(1, 1), partial_prob=0.5)), np.random.default_rng(0)
    assert np.bincount(heard.usable).tolist() == [6] + [1] * 40
    lengths = {0: [], -1: []}
    for samples, target, start, end in (heard.hear(0, random) for _ in range(40)):
        assert (samples[start:end] ** 2).sum() > 0.98 * (samples**2).sum() and len(samples) - end <= 0.4 * RATE
        lengths[target].append(end - start)
    assert len(set(lengths[0])) == 1 and max(lengths[-1]) <= 0.55 * lengths[0][0] < 0.45 * RATE


@pytest.mark.parametrize(("peaks", "faults"), [([95], 0), ([120], 0), ([70], 1), ([140], 1), ([30, 95], 1), ([30], 2)])
def test_a_keyword_must_peak_at_its_end_and_not_before_it(peaks, faults):
    logits = torch.full((150, 1), -20.0)
    logits[peaks] = 20
    batch = FeatureBatch(logits, Clips(torch.tensor([150])), torch.tensor([50]), torch.tensor([100]), [0])
    assert word_end_loss(0.01)(lambda features, _: (features, None), batch).item() == pytest.approx(
        20 * faults, abs=1e-6
    )
