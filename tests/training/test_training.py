import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

from tests import kit
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.config import Config
from wakeheads.backbones.loader import load_backbone
from wakeheads.backbones.modules import KwsModel
from wakeheads.data import augment, recordings
from wakeheads.data.lists import read_list
from wakeheads.training import loop, resume
from wakeheads.training.losses import max_pooling_loss
from wakeheads.training.plan import Plan

AUGMENTED = {"speed_perturb": True, "noise_prob": 0.3, "reverb_prob": 0.3, "gain_db": [-6, 6], "lead_in_prob": 0.3}


@pytest.fixture
def flags(lists, tmp_path):
    def make(kind="ds_tcn", epochs=3, **data):
        config = kit.config_for(kind) | {"optim_conf": {"lr": 0.02}, "training_config": {"max_epoch": epochs}}
        config["dataset_conf"] |= {"batch_conf": {"batch_size": 8}, "spec_aug": False, **data}
        return {"config": kit.write_yaml(tmp_path / "config.yaml", config), "lists": lists, "num_workers": 1}

    return make


def test_the_loss_is_wekwss_loop():
    torch.manual_seed(0)
    counts, labels = [9, 3, 12, 1, 7], [0, 1, -1, 0, 1]
    logits, expected = torch.randn(sum(counts), 2, requires_grad=True), []
    for p, label in zip(logits.sigmoid().split(counts), labels, strict=True):
        expected.append(
            -sum((p[min(5, len(p) - 1) :, k].max() if k == label else 1 - p[:, k].max()).log() for k in range(2))
        )
    found = max_pooling_loss(logits, Clips(torch.tensor(counts)), torch.tensor(labels), torch.full((5,), 5))
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss.sum(), logits)) for loss in (found, torch.stack(expected)))
    )


@pytest.mark.parametrize("kind", kit.SHAPES)
def test_each_backbone_learns_and_sweeps(cli, flags, lists, tmp_path, kind):
    cli("train", **flags(kind, 24, **AUGMENTED), model_dir=tmp_path / "model")
    recipe = kit.write_recipe(
        tmp_path / "recipe.yaml", tmp_path / "model/final.pt", variants=[], report=False, fa_target=0
    )
    cli("sweep", recipe, lists=lists, work_dir=tmp_path / "work")
    assert sum(map(int, re.findall(r"FRR (\d+)/6", (tmp_path / "work/summary_toy_heads.txt").read_text()))) <= 2


def test_resume_is_exact_and_the_result_averages_the_best_epochs(cli, flags, tmp_path, monkeypatch):
    settings = flags(epochs=5, spec_aug=True, vtl_warp="kaldi", **AUGMENTED)
    whole = tmp_path / "whole"
    parts = tmp_path / "parts"
    cli("train", **settings, model_dir=whole)
    train_epoch = loop.Trainer._train_epoch

    def interrupted(self, model, epoch):
        loss = train_epoch(self, model, epoch)
        if epoch == 2:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_train_epoch", interrupted)
        assert cli.status("train", **settings, model_dir=parts) == 130
    monkeypatch.setattr(recordings, "CACHE_SAMPLES", 0)  # Nor may it matter whether the audio fits in memory.
    cli("train", **settings, model_dir=parts)
    assert "epoch 2 of" not in cli.log and (whole / "final.pt").read_bytes() == (parts / "final.pt").read_bytes()
    best = np.argsort(torch.load(whole / "resume.pt")["dev_losses"])[:2] + 1
    first, second = (torch.load(whole / f"epochs/{epoch}.pt")["classifier.linear.weight"] for epoch in best)
    torch.testing.assert_close(torch.load(whole / "final.pt")["classifier.linear.weight"], (first + second) / 2)
    assert "other data or settings" in cli.refuses("train", **settings, model_dir=parts, seed=2)


def test_the_folder_describes_the_model_as_wekws_expects(cli, flags, lists, tmp_path):
    cli("train", **flags(epochs=1), model_dir=tmp_path / "m")
    model = yaml.safe_load((tmp_path / "m/config.yaml").read_text())["model"]
    backbone = load_backbone(tmp_path / "m/final.pt")
    assert (model["input_dim"], model["output_dim"], list(backbone.dictionary.columns)) == (40, 2, kit.KEYWORDS)
    with open(model["cmvn"]["cmvn_file"]) as file:
        stats = json.load(file)
    clips = recordings.Recordings(read_list(lists / "train.list"), 16_000)
    features = backbone.engine.front_end.batch([clips[i] for i in range(48)])[0]
    state = torch.load(tmp_path / "m/final.pt")
    assert stats["frame_num"] == len(features)
    np.testing.assert_allclose(state["global_cmvn.mean"], features.mean(0), rtol=1e-3)
    np.testing.assert_allclose(state["global_cmvn.istd"], 1 / features.std(0), rtol=1e-2)


def test_two_processes_under_torchrun_learn_together(flags, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={port}",
    ]
    arguments = [f"--{name}={value}" for name, value in flags(epochs=6).items()]
    run = subprocess.run(
        [*launch, "-m", "wakeheads", "train", *arguments, f"--model_dir={tmp_path / 'm'}"],
        capture_output=True,
        text=True,
        timeout=200,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert run.returncode == 0, run.stderr
    saved = torch.load(tmp_path / "m/resume.pt")
    assert saved["dev_losses"][-1] < saved["dev_losses"][0]
    assert saved["optimizers"][0]["state"][0]["step"] == 6 * 48 / (2 * 8)


def test_a_long_filler_is_cut_and_none_of_it_is_lost(tmp_path):
    samples = kit.sound(np.random.default_rng(0), 50)
    data = read_list(kit.write_rows(tmp_path / "list", [kit.clip_row(tmp_path / "long.wav", samples)]))
    clips = recordings.Recordings(data, 16_000, may_cut=np.array([True]))
    np.testing.assert_array_equal(np.concatenate([clips[i] for i in range(3)]), samples)


def test_noise_has_the_level_that_the_config_asks_for():
    random, samples = np.random.default_rng(0), kit.sound(np.random.default_rng(0), 1)
    noisy, _ = augment.Augmenter(augment.Augmentation(noise_prob=1, snr_db=(20, 20)), kit.RATE)(samples, random)
    assert np.mean(samples**2) / np.mean((noisy - samples) ** 2) == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize(
    ("name", "outputs", "size"), [("snips_dstcn", 1, 22_657), ("mobvoi_mdtc", 2, 159_810), ("ds_tcn", 1, 22_657)]
)
def test_the_bundled_configs_have_the_papers_sizes(name, outputs, size):
    model = KwsModel(Config(kit.ROOT / f"recipes/backbones/{name}.yaml").architecture(outputs))
    assert sum(parameter.numel() for parameter in model.parameters()) == size


def test_a_trained_model_is_never_replaced_by_a_new_start(cli, flags, tmp_path):
    cli("train", **flags(epochs=1), model_dir=tmp_path / "m")
    (tmp_path / "m/resume.pt").unlink()
    before = kit.contents(tmp_path / "m")
    assert "final.pt: is a trained model" in cli.refuses("train", **flags(epochs=2), model_dir=tmp_path / "m")
    assert kit.contents(tmp_path / "m") == before


def test_a_model_of_other_code_is_not_passed_off_as_a_reruns_result(cli, flags, tmp_path, monkeypatch):
    cli("train", **flags(epochs=1), model_dir=tmp_path / "m")
    monkeypatch.setattr(resume, "package_identity", lambda: "edited")
    assert "was trained before wakeheads" in cli.refuses("train", **flags(epochs=1), model_dir=tmp_path / "m")
    cli("train", **flags(epochs=2), model_dir=tmp_path / "m")
    assert re.findall(r"epoch (\d) of", cli.log) == ["2"]


def test_the_configs_channel_is_the_one_trained_on(cli, flags, lists, tmp_path):
    for split in ("train", "dev"):
        rows = []
        for row in kit.read_rows(lists / f"{split}.list"):
            right = kit.soundfile.read(row["wav"])[0][:, None] * [0, 1]
            rows.append(kit.clip_row(tmp_path / f"{row['key']}.wav", right, row["txt"]))
        kit.write_rows(tmp_path / f"{split}.list", rows)
    cli("train", **flags(epochs=1), model_dir=tmp_path / "mono")
    assert "channel 0 is silent" in cli.refuses("train", **flags() | {"lists": tmp_path}, model_dir=tmp_path / "m")
    cli("train", **flags(epochs=1, singal_channel_conf={"channel": 1}) | {"lists": tmp_path}, model_dir=tmp_path / "m")
    assert (tmp_path / "m/final.pt").read_bytes() == (tmp_path / "mono/final.pt").read_bytes()


@pytest.mark.parametrize("split", ["train", "dev"])
def test_skipping_must_leave_a_keyword(cli, flags, lists, tmp_path, split):
    rows = [row if row["txt"] == "<FILLER>" else row | {"wav": "gone.wav"} for row in kit.read_rows(lists / "dev.list")]
    data = {f"{split}_list": kit.write_rows(tmp_path / "list", rows)}
    assert "none of its keywords' audio" in cli.refuses(
        "train", **flags(), **data, model_dir=tmp_path / "m", skip_unreadable=True
    )


class Lines:
    """Points near a line: a source of batches with no audio in it."""

    seconds, last_epoch_differs = 1.0, False
    points = torch.linspace(-1, 1, 64)[:, None]

    def fingerprint(self):
        return "lines"

    def batches(self, epoch):
        return [lambda share=share: self.points[share] for share in epoch.shares(len(self.points))]


@pytest.mark.parametrize(("optim", "bfloat16"), [("adam", False), ("muon", True)])
def test_the_loop_takes_any_source_of_batches(tmp_path, optim, bfloat16):
    torch.manual_seed(0)
    model, seen = torch.nn.Linear(1, 1), set()

    def loss(network, x):
        seen.add((y := network(x)).dtype)
        return (y - (2 * x + 1)).square()[:, 0]

    plan = Plan(max_epoch=12, batch_size=4, optim=optim, lr=0.3, schedule="cosine", bfloat16=bfloat16)
    state = torch.load(loop.train_in_folder(model, loss, Lines(), Lines(), plan, tmp_path, {}, None, -1, 1))
    assert (state["weight"].item(), state["bias"].item()) == pytest.approx((2, 1), abs=0.05)
    assert seen == {torch.bfloat16 if bfloat16 else torch.float32}
