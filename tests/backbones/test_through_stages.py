import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests import kit
from tests.backbones.wekws_outputs import write_stored
from wakeheads import Detector
from wakeheads.backbones.frames import FIRST, LAST
from wakeheads.backbones.loader import load_backbone
from wakeheads.data import audio
from wakeheads.data.lists import read_list
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions

OWN_MODEL = """
import numpy as np
import wakeheads as wh

def run(samples):
    frames = np.lib.stride_tricks.sliding_window_view(samples, 320)[::240]
    hidden = np.log1p(np.abs(np.fft.rfft(frames))[:, 1:].reshape(-1, 5, 32).mean(axis=2))
    return np.tanh(hidden[:, 1:3]), hidden

backbone = wh.Backbone.from_callable(run, 8000, 0.03, keywords=["hey snips", "other word"])
"""


class Everything:
    span = (3, 4)

    def collect(self, frames):
        decided = slice(frames.segments[0, FIRST], frames.segments[-1, LAST])
        return np.hstack([frames.posteriors[decided], frames.hidden[decided]])

    def combine(self, collected, frame_counts):
        return np.concatenate(collected)


@pytest.mark.parametrize("name", ["mdtc", "stacked", "gru"])
def test_a_long_file_gives_the_same_bits_on_any_number_of_threads(name, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "BLOCK_SECONDS", 1)
    backbone, samples = load_backbone(write_stored(name, tmp_path)), kit.sound(np.random.default_rng(0), 7.003)
    data = read_list(kit.write_rows(tmp_path / "list", [kit.clip_row(tmp_path / "long.wav", samples)]))
    whole = np.hstack(backbone.engine.batch([samples])[:2])
    excerpts, batch = [], backbone.engine.batch
    monkeypatch.setattr(backbone.engine, "batch", lambda clips: excerpts.append(clips) or batch(clips))
    for workers in (1, 3):
        [found] = BackbonePass(backbone.engine, data, Everything(), PassOptions(num_workers=workers), "")
        np.testing.assert_array_equal(found, whole)
    assert len(excerpts) == (0 if name == "gru" else 8)


def test_the_config_chooses_the_channel(checkpoint, tmp_path):
    config = kit.config_for("ds_tcn")
    config["dataset_conf"]["singal_channel_conf"] = {"channel": 1}
    backbone = load_backbone(checkpoint, kit.write_yaml(tmp_path / "c.yaml", config))
    left, right = (kit.sound(np.random.default_rng(seed), 1) for seed in (0, 1))
    data = read_list(kit.write_rows(tmp_path / "list", [kit.clip_row(tmp_path / "a.wav", np.stack([left, right], 1))]))
    [found] = BackbonePass(backbone.engine, data, Everything(), PassOptions(), "")
    np.testing.assert_array_equal(found[:, :2], backbone(right)[0])
    assert backbone.fingerprint != load_backbone(checkpoint).fingerprint


def run_stages(cli, checkpoint, lists, folder):
    """Returns the scores of the test list by the baseline, one of the paper's heads and a fitted one."""
    flags = {"checkpoint": checkpoint, "keyword": "hey snips"}
    cli("extract", **flags, test_data=lists / "dev.list", output_dir=folder / "pool")
    pools = {"train_feats": folder / "pool", "dev_feats": folder / "pool", "dev_list": lists / "dev.list"}
    cli("train-head", **pools, out_model=folder / "paper.pt", variant="v3", epochs=2)
    cli("fit", **flags, train_list=lists / "dev.list", dev_list=lists / "dev.list", out_model=folder / "fit.pt")
    jobs = kit.write_jobs(folder / "scores", [folder / "paper.pt", folder / "fit.pt"])
    cli("score", checkpoint=checkpoint, test_data=lists / "test.list", jobs=jobs)
    return {path.stem: kit.read_score_file(path) for path in jobs.parent.glob("*.score")}


def test_a_python_file_goes_through_every_stage_and_a_sweep(cli, lists, tmp_path):
    (source := tmp_path / "mine.py").write_text(OWN_MODEL)
    scores = run_stages(cli, source, lists, tmp_path)
    row = kit.read_rows(lists / "test.list")[0]
    expected = load_backbone(source)(audio.read_recording(row["wav"], 8000))[0][:, 0]
    np.testing.assert_allclose(scores.pop("baseline")[row["key"]], expected, atol=1e-6)
    assert len(scores) == 2 and all(own[row["key"]].any() for own in scores.values())
    flags = {"checkpoint": source, "heads": tmp_path / "fit.pt", "out_model": tmp_path / "d.onnx"}
    assert "Python code" in cli.refuses("export", **flags)

    recipe = kit.write_recipe(tmp_path / "r.yaml", "mine.py", variants=["v3"], seeds=[1], report=False)
    baselines = []
    for text in (OWN_MODEL, OWN_MODEL.replace("1:3", "2:4")):
        source.write_text(text)
        flags = {} if baselines else {"fit": True}
        assert ("| fit" in cli("sweep", recipe, lists=lists, work_dir=tmp_path / "work", **flags)) == bool(flags)
        baselines.append(kit.contents(tmp_path / "work", "scores/*baseline*"))
    assert baselines[0] and baselines[0] != baselines[1]


@pytest.mark.parametrize(("name", "frame_ms"), [("fsmn", 30), ("ctc", 10)])
def test_typed_keywords_go_through_every_stage_and_a_stream(name, frame_ms, cli, lists, tmp_path):
    model, typed = write_stored(name, tmp_path), ["hey snips=你好", "other word=好好"]
    assert "<HEY_SNIPS>: 你 好" in cli("keyword", *typed, checkpoint=model, out_dir=tmp_path / "typed")
    checkpoint = tmp_path / "typed" / "final.pt"
    assert load_backbone(checkpoint).digest == load_backbone(model, keywords=typed).digest
    scores = run_stages(cli, checkpoint, lists, tmp_path)
    flags = {"test_data": lists / "test.list", "keyword": "hey snips", "frame_shift": frame_ms}
    assert "FRR" in cli("evaluate", **flags, score_file=tmp_path / "scores" / "baseline.score")

    cli("export", checkpoint=checkpoint, heads=tmp_path / "paper.pt", out_model=tmp_path / "d.onnx")
    detector = Detector(tmp_path / "d.onnx", threshold=1e-6)
    row = max(kit.read_rows(lists / "test.list"), key=lambda row: scores["baseline"][row["key"]].max())
    chunks = np.array_split(audio.read_recording(row["wav"], kit.RATE), 31)
    first = [*(found for chunk in chunks for found in detector.process(chunk)), *detector.flush()][0]
    offline = scores["paper"][row["key"]]
    frame = np.flatnonzero(offline)[0]
    assert (first.time, first.score) == pytest.approx((frame * frame_ms / 1000, offline[frame]), abs=2e-6)


CHECKOUT = """
import torch
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.modules import GlobalCmvn, KwsModel
from tests.kit import SHAPES

def GlobalCMVN(mean, istd, norm_var):
    return GlobalCmvn(len(mean), norm_var)

class Model(KwsModel):
    def forward_with_features(self, x, cache):
        logits, hidden = self(x[0], Clips(torch.tensor([x.shape[1]])))
        return logits.sigmoid()[None], hidden[None], cache

def init_model(conf):
    model = Model(SHAPES["ds_tcn"])
    conv = model.backbone.network[2].cnn[0]
    conv.dilation, conv.history = (DILATION,), 3 * DILATION
    return model
"""


def test_a_head_for_changed_dilations_is_refused_by_any_other_network(cli, checkpoint, lists, head, tmp_path):
    for dilation in (3, 4, 5):
        (source := tmp_path / f"{dilation}/wekws/model/kws_model.py").parent.mkdir(parents=True)
        source.write_text(CHECKOUT.replace("DILATION", str(dilation)))
    dev, changed = lists / "dev.list", tmp_path / "changed.pt"
    cli("extract", checkpoint=checkpoint, wekws=tmp_path / "3", test_data=dev, output_dir=tmp_path / "pool")
    cli(
        "train-head",
        train_feats=tmp_path / "pool",
        dev_feats=tmp_path / "pool",
        dev_list=dev,
        out_model=changed,
        epochs=1,
    )

    def scoring(one_head):
        return {"checkpoint": checkpoint, "test_data": dev, "jobs": kit.write_jobs(tmp_path / "out", [one_head])}

    cli("score", **scoring(changed), wekws=tmp_path / "3")
    cli("score", **scoring(head), wekws=tmp_path / "4")  # The stock network.
    assert "changed wekws checkout" in cli.refuses("score", **scoring(changed))
    assert "changed wekws checkout" in cli.refuses("score", **scoring(changed), wekws=tmp_path / "5")
    assert "changed wekws checkout" in cli.refuses("score", **scoring(head), wekws=tmp_path / "3")
    assert "changed wekws" in cli.refuses("export", checkpoint=checkpoint, heads=changed, out_model=tmp_path / "d.onnx")


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    run = subprocess.run(command, cwd=kit.ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_the_papers_stages_do_not_import_torch(checkpoint, lists, head, tmp_path):
    dev, pool, trained = lists / "dev.list", tmp_path / "pool", tmp_path / "head.pt"
    commands = [
        ["extract", "--checkpoint", checkpoint, "--test_data", dev, "--output_dir", pool],
        ["train-head", "--train_feats", pool, "--dev_feats", pool, "--dev_list", dev, "--out_model", trained],
        ["score", "--checkpoint", checkpoint, "--test_data", dev, "--jobs", kit.write_jobs(tmp_path, [trained])],
    ]
    code = "import json, sys, wakeheads.cli as cli; [*map(cli.main, json.loads(sys.argv[1]))]; print(*sys.modules)"
    imported = run_python(code, json.dumps(commands, default=str)).split()
    assert "numba" in imported and not {"torch", "onnx", "matplotlib"} & set(imported)


KERNEL = """
from wakeheads.compiled import kernel

@kernel
def twice(x):
    return 2 * x
"""


def test_kernels_run_with_a_damaged_cache_and_with_none(tmp_path):
    (tmp_path / "tiny.py").write_text(KERNEL)
    code = f"import sys; sys.path.append({str(tmp_path)!r}); from tiny import twice"
    code += "; print(twice(2), sum(twice.stats.cache_hits.values()))"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python(code, **cache) == "4 0\n"
    [index] = tmp_path.glob("cache/*/tiny*.nbi")
    index.write_bytes(b"")
    assert [run_python(code, **cache) for _ in range(2)] == ["4 0\n", "4 1\n"]

    shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
    (blocked := tmp_path / "__pycache__").touch()  # Not even root can make a folder in a file.
    assert run_python(code, **dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(blocked))) == "4 0\n"
