"""A head is used as it was measured, and what worked with the paper's release works here."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import wakeheads as wh
from tests import kit, slow
from wakeheads.metrics import to_logits


def test_a_head_is_scored_with_the_gate_of_its_pools(cli, score, checkpoint, lists, tmp_path):
    cli("extract", checkpoint=checkpoint, test_data=lists / "dev.list", output_dir=tmp_path / "pool", pre_thresh=0.3)
    pools = {"train_feats": tmp_path / "pool", "dev_feats": tmp_path / "pool", "dev_list": lists / "dev.list"}
    cli("train-head", **pools, out_model=tmp_path / "h.pt", epochs=2)
    own, same, other = (
        kit.contents(score(lists / "test.list", heads=[tmp_path / "h.pt"], **gate), "h.score")
        for gate in ({}, {"pre_thresh": 0.3}, {"pre_thresh": 0.1})
    )
    assert own == same != other


def test_train_head_applies_the_one_threshold_rule_to_its_pools_peaks(cli, pools, lists, tmp_path):
    cli("train-head", **pools, out_model=tmp_path / "h.pt", variant="v3", epochs=3, target_fa=300)
    head, negatives, seconds = wh.load_head(tmp_path / "h.pt"), [], 0
    for row in kit.read_rows(lists / "dev.list"):
        stored = np.load(pools["dev_feats"] / f"{row['key']}.npz")
        if stored["label"] != 0:
            logits = np.full(stored["T"], -np.inf)
            for window, t, p in zip(stored["windows"], stored["peak_times"], stored["peak_scores"], strict=True):
                logits[t] = head.logits([slow.features(window, p, "v3")])[0] if p >= 0.1 else -np.inf
            negatives.append(logits)
            seconds += row["duration"]
    expected = wh.pick_threshold(wh.Trials.from_frames([], negatives, seconds / 3600), 300)
    assert head.threshold == pytest.approx(expected.logit, abs=1e-3) != head.record["dev_thr"]
    assert (head.gate, head.window_shift, head.tail.logit_at(300)) == (0.1, 50, head.threshold)


def test_with_no_dev_negative_over_the_gate_the_threshold_still_rejects(cli, checkpoint, lists, pools, tmp_path):
    cli("extract", checkpoint=checkpoint, test_data=lists / "dev.list", output_dir=tmp_path / "dev", pre_thresh=1)
    printed = cli("train-head", **pools | {"dev_feats": tmp_path / "dev"}, out_model=tmp_path / "h.pt", epochs=2)
    assert "too few negative hours" in printed
    assert wh.load_head(tmp_path / "h.pt").threshold >= to_logits(0.5)


def test_train_head_never_replaces_a_backbone(cli, checkpoint, pools, tmp_path):
    copy = shutil.copy(checkpoint, tmp_path / "final.pt")
    assert "trained backbone" in cli.refuses("train-head", **pools, out_model=copy)
    assert copy.read_bytes() == checkpoint.read_bytes()


def test_the_releases_sweeps_find_the_last_epoch_in_the_log(cli, pools, tmp_path):
    assert "epoch 299" in cli("train-head", **pools, out_model=tmp_path / "h.pt")
    assert "epoch 299" not in cli("train-head", **pools, out_model=tmp_path / "h.pt", epochs=299)


def test_an_empty_path_in_a_job_is_none(cli, checkpoint, lists, head, tmp_path):
    jobs = [
        {"keyword": "<HEY_SNIPS>", "heads": [str(head)], "gated_dir": str(tmp_path), "baseline_out": ""},
        {"keyword": "<HEY_SNIPS>", "heads": [], "gated_dir": "", "baseline_out": str(tmp_path / "baseline.score")},
    ]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    cli("score", checkpoint=checkpoint, test_data=lists / "test.list", jobs=tmp_path / "jobs.json")
    assert sorted(path.name for path in tmp_path.glob("*.score")) == ["baseline.score", "head.score"]


def test_extract_takes_a_list_of_negatives_alone(cli, checkpoint, lists, pools, tmp_path):
    rows = [row for row in kit.read_rows(lists / "dev.list") if row["txt"] == "<FILLER>"]
    cli(
        "extract",
        checkpoint=checkpoint,
        test_data=kit.write_rows(tmp_path / "list", rows),
        output_dir=tmp_path / "pool",
    )
    found = kit.contents(tmp_path / "pool")
    assert len(found) == len(rows) and found.items() <= kit.contents(pools["dev_feats"]).items()


def test_the_stages_start_without_torch(checkpoint, lists, tmp_path):
    model, data, pool = ["--checkpoint", checkpoint], lists / "dev.list", tmp_path / "pool"
    commands = [
        ["extract", *model, "--test_data", data, "--output_dir", pool],
        [
            "train-head",
            "--train_feats",
            pool,
            "--dev_feats",
            pool,
            "--dev_list",
            data,
            "--out_model",
            tmp_path / "h.pt",
        ],
        ["score", *model, "--test_data", data, "--jobs", kit.write_jobs(tmp_path, [tmp_path / "h.pt"])],
    ]
    program = (
        "import json, sys; from wakeheads.cli import main; list(map(main, json.loads(sys.argv[1])));"
        "print(sorted({'torch', 'onnx', 'matplotlib', 'scipy.signal'} & set(sys.modules)))"
    )
    arguments = [sys.executable, "-c", program, json.dumps(commands, default=str)]
    printed = subprocess.run(arguments, cwd=kit.ROOT, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines()[-1] == "[]" and (tmp_path / "h.score").exists()
