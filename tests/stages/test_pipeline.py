"""The three stages by hand, against the slow versions."""

import argparse
import os
import shutil
import signal

import numpy as np
import pytest
import soundfile
import torch

from tests import kit, slow
from wakeheads.backbones.loader import load_backbone


def backbone_outputs(checkpoint, row):
    engine = load_backbone(checkpoint).engine
    posteriors, hidden, _ = engine.batch([soundfile.read(row["wav"], dtype="float32")[0]])
    return posteriors[:, 0], hidden[:, : engine.hidden_dim]


@pytest.fixture
def with_long_clip(lists, tmp_path):
    random = np.random.default_rng(1)
    long = kit.clip_row(tmp_path / "long.wav", np.concatenate([kit.sound(random, 1.01) for _ in range(85)]))
    rows = kit.read_rows(lists / "test.list")
    return kit.write_rows(tmp_path / "long.list", [*rows[:2], long, *rows[2:5]])


def test_pool_files(cli, checkpoint, with_long_clip, tmp_path):
    cli(
        "extract",
        checkpoint=checkpoint,
        test_data=with_long_clip,
        output_dir=tmp_path / "pool",
        context=4,
        min_duration=70,
        peaks_cap=3,
    )
    rows = kit.read_rows(with_long_clip)
    assert len(list((tmp_path / "pool").iterdir())) == len(rows)
    for row in rows:
        stored, (p, hidden) = np.load(tmp_path / "pool" / f"{row['key']}.npz"), backbone_outputs(checkpoint, row)
        times = slow.pool_candidates(p, row["txt"] == "<HEY_SNIPS>", 0.1, 3, 70)
        label = ["<FILLER>", *kit.KEYWORDS].index(row["txt"]) - 1
        assert (stored["key"], stored["label"], stored["T"]) == (row["key"], label, len(p))
        np.testing.assert_array_equal(stored["peak_times"], np.array(times, np.int64), strict=True)
        np.testing.assert_array_equal(stored["peak_scores"], p[times], strict=True)
        np.testing.assert_array_equal(
            stored["windows"], np.array([slow.window(hidden, t, 4) for t in times]), strict=True
        )


def test_score_files(score, checkpoint, head, with_long_clip):
    folder, saved = score(with_long_clip, pre_thresh=0.12), torch.load(head, weights_only=True)
    assert {"state_dict", "mu", "sd", "variant", "context", "loss_type", "select", "dev_frr", "dev_thr", "args"} <= set(
        saved
    )
    baseline, gated = (kit.read_score_file(folder / name) for name in ("baseline.score", "head.score"))
    for row in kit.read_rows(with_long_clip):
        p, hidden = backbone_outputs(checkpoint, row)
        expected = np.zeros(len(p))
        for t in slow.candidates(p, 0.12):
            x = (torch.tensor(slow.features(slow.window(hidden, t, 15), p[t], "v3")) - saved["mu"]) / saved["sd"]
            expected[t] = torch.nn.functional.linear(x.float(), **saved["state_dict"]).sigmoid().item()
        assert 0 < np.count_nonzero(expected) < len(p)
        np.testing.assert_allclose(gated[row["key"]], expected, atol=5e-6)
        np.testing.assert_array_equal(baseline[row["key"]], [float(f"{value:.6f}") for value in p])


def test_scores_do_not_change_when_labels_do(score, lists, tmp_path):
    rows, expected = kit.read_rows(lists / "test.list"), kit.contents(score(lists / "test.list"), "*.score")
    for labels in ([row["txt"] for row in reversed(rows)], ["<HEY_SNIPS>"] * len(rows), [None] * len(rows)):
        relabelled = kit.write_rows(
            tmp_path / "list", [row | {"txt": txt} for row, txt in zip(rows, labels, strict=True)]
        )
        assert kit.contents(score(relabelled), "*.score") == expected


def test_results_do_not_depend_on_batch_size_or_workers(cli, score, checkpoint, lists, pools, tmp_path, monkeypatch):
    expected = kit.contents(score(lists / "test.list"), "*.score")
    monkeypatch.setattr("wakeheads.stages.backbone_pass.TASK_CLIPS", 5)
    for flags in ({"batch_size": 1, "num_workers": 1}, {"batch_size": 3, "num_workers": 4}):
        assert kit.contents(score(lists / "test.list", **flags), "*.score") == expected
        cli(
            "extract",
            checkpoint=checkpoint,
            test_data=lists / "dev.list",
            output_dir=(pool := tmp_path / str(flags["batch_size"])),
            **flags,
        )
        assert kit.contents(pool) == kit.contents(pools["dev_feats"])


def test_the_releases_wide_compressed_pools_give_the_same_head(cli, checkpoint, lists, head, tmp_path):
    for split, min_duration in (("train", 50), ("dev", 0)):
        cli(
            "extract",
            checkpoint=checkpoint,
            test_data=lists / f"{split}.list",
            output_dir=tmp_path / split,
            min_duration=min_duration,
            context=31,
        )
        for path in (tmp_path / split).iterdir():
            np.savez_compressed(path, **{name: array for name, array in np.load(path).items() if name != "origin"})
    flags = {"train_feats": tmp_path / "train", "dev_feats": tmp_path / "dev", "dev_list": lists / "dev.list"}
    cli(
        "train-head",
        **flags,
        out_model=tmp_path / "h.pt",
        variant="v3",
        loss="ce",
        epochs=3,
        batch_size=64,
        stored_k=31,
    )
    ours, theirs = torch.load(head), torch.load(tmp_path / "h.pt")
    for name in ("state_dict", "mu", "sd", "dev_frr", "dev_thr"):
        torch.testing.assert_close(ours[name], theirs[name], rtol=0, atol=0)


@pytest.mark.parametrize("numpy_module", ["numpy._core", "numpy.core"])
def test_the_releases_heads_score_the_same(score, lists, head, tmp_path, numpy_module):
    saved = {name: value for name, value in torch.load(head).items() if name not in ("origin", "format_version")}
    saved |= {
        "mu": saved["mu"].numpy(),
        "sd": saved["sd"].numpy(),
        "dev_frr": np.float64(0.1),
        "args": argparse.Namespace(seed=1),
    }
    torch.save(saved, path := tmp_path / "head.pt", _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", numpy_module.encode()))
    assert kit.contents(score(lists / "test.list", heads=[path]), "*.score") == kit.contents(
        score(lists / "test.list"), "*.score"
    )


def test_the_papers_keywords_need_no_config_or_dictionary(cli, checkpoint, lists, pools, tmp_path):
    bare = shutil.copy(checkpoint, tmp_path)
    cli("extract", checkpoint=bare, test_data=lists / "dev.list", output_dir=tmp_path / "pool")
    assert (tmp_path / "pool/dev_0.npz").read_bytes() == (pools["dev_feats"] / "dev_0.npz").read_bytes()


@kit.needs_golden
def test_baseline_is_wekws_score_file(cli, tmp_path):
    model = kit.GOLDEN / "models" / "five_words"
    cli(
        "score",
        checkpoint=model / "model.pt",
        test_data=kit.GOLDEN / "data.list",
        jobs=kit.write_jobs(tmp_path, keyword="jarvis"),
    )
    assert "16 line(s) compared" in cli("diff", model / "score.txt", tmp_path / "baseline.score")


def test_a_dask_cluster_gives_the_same_files_though_a_worker_dies(score, lists, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from wakeheads.stages import score as stage

    expected = kit.contents(score(lists / "test.list"), "*.score")
    monkeypatch.setattr("wakeheads.stages.backbone_pass.TASK_CLIPS", 1)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings, silence_logs=50) as cluster:
        victim, results, batch = cluster.workers[0].process.process, [], stage.ScoredClips

        def kill_midway(*arguments):
            results.append(None)
            if len(results) == 6:
                os.kill(victim.pid, signal.SIGKILL)
            return batch(*arguments)

        monkeypatch.setattr(stage, "ScoredClips", kill_midway)
        assert kit.contents(score(lists / "test.list", scheduler=cluster.scheduler_address), "*.score") == expected
        assert len(results) == 24 and not victim.is_alive()
