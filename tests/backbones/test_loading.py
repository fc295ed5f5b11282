import io
import zipfile

import numpy as np
import pytest
import torch

from tests import kit
from wakeheads.backbones.config import Config
from wakeheads.backbones.loader import load_backbone
from wakeheads.errors import InputError

CLIP = kit.sound(np.random.default_rng(0), 1)


def posteriors(*files, **options):
    return load_backbone(*files, **options).engine.batch([CLIP])[0]


def saved(folder, state):
    torch.save(state, folder / "other.pt")
    return folder / "other.pt"


def test_prefixed_averaged_and_gpu_checkpoints_are_the_same_backbone(checkpoint, tmp_path):
    state = {f"module.{name}": tensor.float() for name, tensor in torch.load(checkpoint).items()}
    torch.save(state, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(tmp_path / "gpu.pt", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:3"))
    assert b"cuda:3" in (tmp_path / "gpu.pt").read_bytes()
    assert load_backbone(tmp_path / "gpu.pt").digest == load_backbone(checkpoint).digest
    np.testing.assert_array_equal(posteriors(tmp_path / "gpu.pt"), posteriors(checkpoint))


def test_both_dialects_and_their_defaults(tmp_path):
    def features(**dataset_conf):
        return Config(
            kit.write_yaml(tmp_path / "c.yaml", kit.config_for("gru") | {"dataset_conf": dataset_conf})
        ).features

    assert features(feats_type="mfcc", mfcc_conf={"num_mel_bins": 80}).num_ceps == 40
    assert features(feature_extraction_conf={"feature_type": "mfcc", "num_mel_bins": 80}).num_ceps == 80
    assert features(fbank_conf={"num_mel_bins": 40}) == features(feature_extraction_conf={"num_mel_bins": "40"})


def test_norm_var_false_leaves_the_variance(checkpoint, tmp_path):
    config = kit.config_for("ds_tcn")
    config["model"]["cmvn"] = {"norm_var": False, "cmvn_file": "gone/global_cmvn"}
    unscaled = saved(tmp_path, torch.load(checkpoint) | {"global_cmvn.istd": torch.ones(40)})
    np.testing.assert_array_equal(
        posteriors(checkpoint, kit.write_yaml(tmp_path / "c.yaml", config)), posteriors(unscaled)
    )


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("dataset_conf", {"feats_type": "mfcc", "mfcc_conf": {"num_mel_bins": 40}}, "does not fit the CMVN"),
        ("dataset_conf", {"fbank_conf": {"num_mel_bins": 80}}, "does not fit the CMVN"),
        ("dataset_conf", {"fbank_conf": {"num_mel_bins": 40, "use_energy": True}}, "use_energy"),
        ("dataset_conf", {"context_expansion": True}, "120 inputs"),
        ("model", {"hidden_dim": 64}, "H 64"),
        ("model", {"backbone": {"type": "lstm"}}, "--wekws"),
        ("model", {"activation": {"type": "identity"}}, "CTC"),
        ("training_config", {"criterion": "ctc"}, "CTC"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(checkpoint, tmp_path, section, change, cause):
    config = kit.config_for("ds_tcn")
    config[section] = config.get(section, {}) | change
    with pytest.raises(InputError, match=rf"c\.yaml.*{cause}"):
        load_backbone(checkpoint, kit.write_yaml(tmp_path / "c.yaml", config))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"global_cmvn.mean": torch.full((40,), -7.0)}, "±32768"),
        ({"global_cmvn.mean": torch.tensor([70.0, -20] + [-0.5, 0.5] * 19)}, "40 MFCC.*--config"),
        ({"backbone.extra.weight": torch.ones(1)}, "backbone.extra.*--wekws"),
        ({"classifier.linear.bias": torch.full((2,), torch.nan)}, "NaN"),
        ({"epoch": 3}, "plain state dict"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_safely_is_refused(checkpoint, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        load_backbone(saved(tmp_path, torch.load(checkpoint) | change))


STAND_IN = """
import torch
from wakeheads.backbones.modules import GlobalCmvn

def GlobalCMVN(mean, istd, norm_var):
    return GlobalCmvn(len(mean), norm_var)

class Model(torch.nn.Module):
    def __init__(self, conf):
        super().__init__()
        self.backbone = torch.nn.Linear(conf["input_dim"], conf["hidden_dim"])
        self.classifier = torch.nn.Linear(conf["hidden_dim"], 2)

    def forward(self, x, cache):
        return self.classifier(self.backbone(self.global_cmvn(x)).flip(1)).sigmoid(), cache

init_model = Model
"""
PATCHED = "Model.forward_with_features = lambda self, x, cache: (self(x, cache)[0], x[:, :, :5], cache)"


@pytest.mark.parametrize("patch", ["", PATCHED])
def test_a_checkout_builds_its_own_architecture(checkpoint, tmp_path, patch):
    source = tmp_path / "wekws" / "model" / "kws_model.py"
    source.parent.mkdir(parents=True)
    source.write_text(STAND_IN + patch)
    inner, outer = torch.nn.Linear(40, 24), torch.nn.Linear(24, 2)
    state = torch.nn.ModuleDict({"backbone": inner, "classifier": outer}).state_dict()
    state |= {"global_cmvn.mean": torch.full((40,), 15.0), "global_cmvn.istd": torch.ones(40)}
    engine = load_backbone(saved(tmp_path, state), checkpoint.with_name("config.yaml"), wekws=tmp_path).engine
    features = torch.from_numpy(engine.front_end(CLIP))
    found, hidden, _ = engine.batch([CLIP, np.tile(CLIP, 2)])  # Padding would show in this model.
    with torch.no_grad():
        expected = inner(features - 15).flip(0)
        np.testing.assert_allclose(found[:98], outer(expected).sigmoid(), atol=1e-6)
    np.testing.assert_allclose(hidden[:98, : engine.hidden_dim], features[:, :5] if patch else expected, atol=1e-5)


def test_a_missing_gpu_is_refused(checkpoint):
    with pytest.raises(InputError, match="--gpu 99"):
        load_backbone(checkpoint, gpu=99)
