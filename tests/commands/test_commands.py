import shutil

import numpy as np
import pytest
import torch

from tests import kit
from tests.backbones import wekws_outputs
from wakeheads.commands import build_classifier
from wakeheads.commands.dataset import SpeechCommands, hashed_split, one_second
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.training.examples import Examples

SIZES = {
    "tc-resnet8": 66_272,
    "tc-resnet14": 136_960,
    "gru-attention": 758_184,
    "kwt-1": 608_803,
    "kwt-3": 5_365_283,
    "bc-resnet-1": 9_991,
    "bc-resnet-8": 326_979,
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("commands"), np.random.default_rng(0)
    for number, word in enumerate(("down", "up")):
        for speaker in range(30):
            kit.clip_row(
                folder / word / f"{speaker:08x}_nohash_0.wav", kit.sound(random, random.uniform(0.8, 1), number)
            )
    kit.clip_row(folder / "_background_noise_/hiss.wav", random.normal(0, 0.1, 40_000))
    return folder


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_published_parameter_counts(name, size):
    assert sum(parameter.numel() for parameter in build_classifier(name, 35).parameters()) == size


@pytest.mark.parametrize("width", [40, 840])
@pytest.mark.parametrize("name", ["tc-resnet8", "gru-attention", "kwt-1", "mdtc", "bc-resnet-1"])
def test_every_family_trains_on_plain_and_concatenated_features(name, width):
    model = build_classifier(name, 5, width)
    logits = model(torch.randn(2, 98, width))
    logits.square().sum().backward()
    assert logits.shape == (2, 5) and all(parameter.grad is not None for parameter in model.parameters())


def test_official_lists_decide_and_the_hash_otherwise(corpus, tmp_path):
    assert [hashed_split(f"{name}_nohash_3.wav") for name in ("bb05582b", "a69b9b3e", "0a7c2a8d")] == [
        "test",
        "dev",
        "train",
    ]
    shutil.copytree(corpus, tmp_path / "c")
    (tmp_path / "c/validation_list.txt").write_text("up/00000001_nohash_0.wav\r\n")
    (tmp_path / "c/testing_list.txt").write_text("down/00000002_nohash_0.wav\nup/00000002_nohash_0.wav\n")
    assert [len(data) for data in SpeechCommands(tmp_path / "c").lists.values()] == [57, 1, 2]


def test_each_epoch_draws_a_warp_and_the_last_has_none(corpus):
    front_ends = [FrontEnd(FeatureSettings()) for _ in range(21)]
    examples = Examples(*SpeechCommands(corpus).labelled("dev"), front_ends, frame=one_second)
    assert {front_ends.index(examples.front_end(1, epoch, False)) for epoch in range(200)} == set(range(21))
    assert examples.front_end(1, 7, True) is front_ends[10]


def test_a_training_is_not_reused_once_the_noise_has_changed(cli, corpus, tmp_path):
    flags = {"corpus": shutil.copytree(corpus, tmp_path / "c"), "model_dir": tmp_path / "m", "max_epoch": 1}
    flags["recipe"] = kit.write_yaml(tmp_path / "r.yaml", {"seeds": [1]})
    cli("commands", "train", **flags)
    cli("commands", "train", **flags)
    kit.clip_row(tmp_path / "c/_background_noise_/hiss.wav", np.random.default_rng(1).normal(0, 0.1, 40_000))
    assert "other data" in cli.refuses("commands", "train", **flags)


def test_a_wekws_classifier_is_tested_on_its_own_classes(cli, corpus, tmp_path):
    checkpoint = wekws_outputs.write_stored("commands", tmp_path)
    flags = {"corpus": corpus, "checkpoint": checkpoint}
    assert "has 3 classes, not 11" in cli.refuses("commands", "evaluate", **flags)
    state = torch.load(checkpoint)
    state["classifier.classifier.3.bias"][2] = 1000
    torch.save(state, checkpoint)
    (tmp_path / "classes.txt").write_text("yes 0\ndown 1\nunknown 2\n")
    total = len(SpeechCommands(corpus).lists["test"])
    assert f"unwarped: {total // 2}/{total} " in cli("commands", "evaluate", **flags, dict=tmp_path / "classes.txt")


def test_experiment_learns_tabulates_and_resumes(cli, corpus, tmp_path):
    plan = {"max_epoch": 4, "batch_size": 8, "optim": "adamw", "lr": 0.01, "schedule": "cosine"}
    recipe = kit.write_yaml(tmp_path / "r.yaml", {"seeds": [1, 2], "plan": plan})
    flags = {"corpus": corpus, "num_workers": 1}
    table = cli("commands", "experiment", recipe, **flags, work_dir=tmp_path / "work")
    rows = {
        cells[2].strip(): cells for line in table.splitlines() if (cells := line.split("|"))[1:2] == [" tc-resnet8 "]
    }
    assert list(rows) == [
        "baseline",
        "fused",
        "unwarped test",
        "concatenated",
        "control, fused",
        "control, unwarped test",
    ]
    assert np.mean([float(cells[4]) for cells in rows.values()]) > 70
    assert all((tmp_path / "work" / name).stat().st_size for name in ("by_alpha.pdf", "by_word.png", "results.tex"))
    assert (
        cli("commands", "experiment", recipe, **flags, work_dir=tmp_path / "work") == table and "epoch" not in cli.log
    )
    cli("commands", "train", **flags, recipe=recipe, method="warped", model_dir=tmp_path / "alone")
    [in_grid] = (tmp_path / "work/runs").glob("*_warped_seed1_*/final.pt")
    assert in_grid.read_bytes() == (tmp_path / "alone/final.pt").read_bytes()
    assert len(cli("commands", "evaluate", **flags, model_dir=tmp_path / "alone").splitlines()) == 23

    kit.write_yaml(recipe, {"seeds": [2], "trainings": ["baseline"], "plan": plan})
    cli("commands", "experiment", recipe, **flags, work_dir=tmp_path / "work")
    assert "epoch 1" not in cli.log and "fused" not in (tmp_path / "work/results.md").read_text()
    assert [len(list(tmp_path.glob(f"work/{name}/*"))) for name in ("runs", "outcomes", "outdated")] == [1, 1, 7]
