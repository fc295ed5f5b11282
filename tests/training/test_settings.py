"""A wekws config means what it means to wekws, and the saved one is complete for it."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from tests import kit
from wakeheads.backbones.config import Config
from wakeheads.errors import InputError
from wakeheads.training.batches import Epoch
from wakeheads.training.processes import Processes
from wakeheads.training.saved_config import saved_config
from wakeheads.training.settings import RunOptions, TrainingSettings

RECIPES = kit.ROOT / "recipes/backbones"


@pytest.fixture
def settings_of(tmp_path):
    def read(dataset=(), options=None, **sections):
        config = kit.config_for("ds_tcn") | sections
        config["dataset_conf"].update(dataset)
        return TrainingSettings.of(Config(kit.write_yaml(tmp_path / "c.yaml", config)), options or RunOptions())

    return read


def test_what_a_config_leaves_out_is_as_in_wekws(settings_of):
    settings = settings_of()
    assert (settings.augmentation.spec_aug, settings.plan.max_epoch, settings.plan.grad_clip) == (True, 100, 50)


@pytest.mark.parametrize(
    ("clips", "typed", "epochs"), [(26_000, None, 8), (6400, None, 20), (60, None, 50), (60, 2, 2)]
)
def test_the_default_gives_a_small_corpus_more_epochs(clips, typed, epochs):
    settings = TrainingSettings.of(Config(RECIPES / "ds_tcn.yaml"), RunOptions(max_epoch=typed))
    assert settings.for_corpus(clips).plan.max_epoch == epochs


def test_adams_betas_reach_the_optimiser(settings_of):
    (optimizer,) = settings_of(optim_conf={"betas": [0.8, 0.98]}).plan.optimizers(torch.nn.Linear(1, 1))
    assert optimizer.defaults["betas"] == (0.8, 0.98)


def test_a_wekws_config_adds_only_the_sounds_that_it_is_given(settings_of):
    config = Config(RECIPES / "snips_dstcn.yaml")
    for options, shares in ((RunOptions(), (0, 0)), (RunOptions(noise=Path("noises")), (0.3, 0))):
        augmentation = TrainingSettings.of(config, options).augmentation
        assert (augmentation.noise_prob, augmentation.reverb_prob, augmentation.spec_aug) == (*shares, False)
    assert settings_of({"noise_prob": 0.3, "snr_db": [0, 20]}).augmentation.noise_prob == 0.3
    with pytest.raises(InputError, match="--reverb would not be heard"):
        settings_of(options=RunOptions(reverb=Path("rooms")))


@pytest.mark.parametrize(
    "dataset",
    [
        {"spec_sub": True},
        {"everday_conf": {}},
        {"single_channel_conf": {"channel": 1}},
        {"batch_conf": {"batchsize": 8}},
        {"batch_conf": {"batch_type": "dynamic"}},
        {"everyday_conf": {}, "noise_prob": 0.5},
        {"everyday_conf": {"partial": 1}},
        {"everyday_conf": {"mix": {"talkr": 1}}},
        {"everyday_conf": {"mix": {"talker": 50}}},
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(settings_of, dataset):
    with pytest.raises(InputError, match=r"c\.yaml"):
        settings_of(dataset)


def test_the_saved_config_has_what_wekwss_score_script_looks_up(tmp_path):
    raw = kit.config_for("mdtc") | {"dataset_conf": {"feature_extraction_conf": {"feature_type": "mfcc"}}}
    config = Config(kit.write_yaml(tmp_path / "c.yaml", raw))
    text = saved_config(config, TrainingSettings.of(config, RunOptions()), 2, tmp_path / "global_cmvn")
    dataset = yaml.safe_load(text)["dataset_conf"]
    assert dataset["sort"] is False and dataset["filter_conf"] == {} and dataset["batch_conf"]["batch_size"]
    assert dataset["feats_type"] == "mfcc" and dataset["mfcc_conf"]["num_ceps"] == 80
    (tmp_path / "c.yaml").write_text(text)
    assert Config(tmp_path / "c.yaml").features == config.features


@pytest.mark.parametrize("size", [1, 3])
def test_a_batch_of_long_clips_is_split_and_loses_none(size):
    seconds = np.full(120, 20.0)  # A 40-minute filler, cut up.
    epochs = [Epoch(0, False, True, 1, 100, Processes(torch.device("cpu"), rank, size)) for rank in range(size)]
    shares = [epoch.shares(len(seconds), seconds) for epoch in epochs]
    assert len({len(own) for own in shares}) == 1
    batches = [batch for own in shares for batch in own]
    assert max(seconds[batch].sum() for batch in batches) <= 500
    assert sorted(np.concatenate(batches)) == list(range(120))
