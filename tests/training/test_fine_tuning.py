"""--checkpoint starts from a wekws checkpoint or a layer file."""

import json

import numpy as np
import pytest
import torch

from tests import kit
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.backbones.loader import load_backbone
from wakeheads.frontend.features import FrontEnd
from wakeheads.training.layer_network import LayerNetwork

CLIP = kit.sound(np.random.default_rng(0), 1)


@pytest.fixture
def renamed(lists, tmp_path):
    """The lists with a new keyword in place of the first, so that the second moves to column 0."""
    for split in ("train", "dev"):
        text = (lists / f"{split}.list").read_text()
        (tmp_path / f"{split}.list").write_text(text.replace("<HEY_SNIPS>", "<ZEBRA>"))
    return {"lists": tmp_path, "max_epoch": 1, "num_workers": 1}


def test_a_known_keyword_keeps_its_weights_and_a_new_one_starts_afresh(cli, checkpoint, renamed, tmp_path):
    start = torch.load(checkpoint)
    cli("train", checkpoint=checkpoint, **renamed, model_dir=tmp_path / "m")
    tuned = torch.load(tmp_path / "m/final.pt")
    assert load_backbone(tmp_path / "m/final.pt").keywords == ["<OTHER_WORD>", "<ZEBRA>"]
    before, after = start["classifier.linear.weight"], tuned["classifier.linear.weight"]
    assert 0 < (after[0] - before[1]).abs().max() < 0.002 and (after[1] - before[0]).abs().max() > 0.1
    assert 0 < (tuned["preprocessing.out.0.weight"] - start["preprocessing.out.0.weight"]).abs().max() < 0.002
    assert tuned["global_cmvn.istd"].equal(start["global_cmvn.istd"])
    assert json.loads((tmp_path / "m/global_cmvn").read_text())["var_stat"] == [15**2 + 2**2] * 40

    other = kit.write_model(tmp_path / "other", seed=1)
    assert "config or start" in cli.refuses("train", checkpoint=other, **renamed, model_dir=tmp_path / "m")
    wrong = {"config": "ds_tcn", "model_dir": tmp_path / "refused"}
    assert "the config that the model was trained with" in cli.refuses("train", checkpoint=other, **renamed, **wrong)


@pytest.mark.parametrize("kind", ["ds_tcn", "tcn", "mdtc"])
def test_layers_as_a_trainable_network_compute_the_same(tmp_path, kind):
    backbone = load_backbone(kit.write_model(tmp_path, kind))
    engine = backbone.exportable()
    network, features = LayerNetwork(engine.network.layers), torch.from_numpy(FrontEnd(engine.settings)(CLIP))
    logits, hidden = network(features, Clips(torch.tensor([len(features)])))
    for found, expected in zip((logits.sigmoid(), hidden), backbone(CLIP), strict=True):
        np.testing.assert_allclose(found.detach(), expected, atol=1e-4)
    assert [layer.to_bytes() for layer in network.layers()] == [layer.to_bytes() for layer in engine.network.layers]


def test_a_layer_file_is_tuned_in_its_last_layers_only(cli, checkpoint, renamed, tmp_path):
    engine = load_backbone(checkpoint).exportable()
    write_layer_file(tmp_path / "start.npz", engine.settings, engine.network.layers, kit.KEYWORDS)
    flags = renamed | {"checkpoint": tmp_path / "start.npz", "model_dir": tmp_path / "m"}
    assert "its front end is not that of" in cli.refuses("train", **flags)
    config = kit.config_for("ds_tcn") | {"training_config": {"trained_layers": 2}}
    config["model"]["backbone"] = {"type": "layer_file"}
    config["dataset_conf"]["everyday_conf"] = {}
    flags["config"] = kit.write_yaml(tmp_path / "c.yaml", config)
    tuned = load_backbone(cli("train", **flags).strip())
    assert tuned.keywords == ["<OTHER_WORD>", "<ZEBRA>"] and "1 of 2 outputs keep" in cli.log
    pairs = zip(engine.network.layers, tuned.exportable().network.layers, strict=True)
    changed = [before.to_bytes() != after.to_bytes() for before, after in pairs]
    assert changed[-2:] == [True, True] and not any(changed[:-2])
    (tmp_path / "m/resume.pt").unlink()
    assert "final.npz: is a trained model" in cli.refuses("train", **flags)
