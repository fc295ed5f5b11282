import csv
import json
import os
import re
import shutil
import subprocess
import sys

import filelock
import numpy as np
import pytest
import torch

from tests import kit
from wakeheads.data.lists import read_keys


def rows_of(work):
    return list(csv.DictReader((work / "results.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def sweep(cli, checkpoint, lists, tmp_path):
    """Runs on its own copy of the lists, and returns how many of each stage's steps were done."""
    shutil.copytree(lists, tmp_path / "lists", ignore=shutil.ignore_patterns("audio"))

    def run(**changes):
        recipe = kit.write_recipe(tmp_path / "recipe.yaml", **{"checkpoint": checkpoint, "report": False, **changes})
        cli("sweep", recipe, lists=tmp_path / "lists", work_dir=tmp_path / "work")
        return {stage: int(count) for stage, count in re.findall(r"^(.*): (\d+) of \d+ in", cli.log, re.M)}

    return run


@pytest.mark.parametrize("gate", [0.1, 0.3])
def test_figures_are_those_of_the_stages_run_by_hand(sweep, cli, score, checkpoint, lists, tmp_path, gate):
    sweep(pre_thresh=gate, fa_target=600)
    work, counting = tmp_path / "work", {"keyword": "other word", "fa_target": 600}
    for split, min_duration in (("train", 50), ("dev", 0)):
        flags = {"min_duration": min_duration, "pre_thresh": gate, "keyword_index": 1}
        cli("extract", checkpoint=checkpoint, test_data=lists / f"{split}.list", output_dir=tmp_path / split, **flags)
    flags = {"dev_list": lists / "dev.list", "variant": "v3", "loss": "ce", "seed": 2, "epochs": 3, "batch_size": 64}
    for pools in ((work / "pools/kw1_train.pool", work / "pools/kw1_dev.pool"), (tmp_path / "train", tmp_path / "dev")):
        cli("train-head", train_feats=pools[0], dev_feats=pools[1], out_model=tmp_path / "head.pt", **flags)
        heads = (
            torch.load(path)["state_dict"]
            for path in (tmp_path / "head.pt", work / "heads/toy_kw1_v3_ce_full_seed2.pt")
        )
        torch.testing.assert_close(*heads, rtol=0, atol=0)
    test, dev = (
        score(lists / f"{s}.list", "other word", [tmp_path / "head.pt"], pre_thresh=gate) for s in ("test", "dev")
    )
    for name, file in (("baseline", "baseline.score"), ("toy_kw1_v3_ce_full_seed2", "head.score")):
        line = cli("evaluate", score_file=test / file, test_data=lists / "test.list", **counting).splitlines()[-1]
        assert f"{name}  [kw1:full]  {line}" in (work / "summary_toy_heads.txt").read_text().splitlines()
        [row] = (row for row in rows_of(work) if (row["name"], row["keyword"]) == (name, "<OTHER_WORD>"))
        on_dev = cli("evaluate", score_file=dev / file, test_data=lists / "dev.list", **counting).splitlines()[-1]
        assert on_dev.startswith(f"threshold {row['dev_picked_threshold']} ")
        table = cli(
            "compare",
            test / file,
            test_data=lists / "test.list",
            dev_scores=dev / file,
            dev_data=lists / "dev.list",
            **counting,
        )
        for figure in ("frr_low", "frr_high", "dev_picked_frr_percent", "dev_picked_fa_per_hour"):
            assert f" {float(row[figure]):.2f} " in table


def test_a_step_is_redone_when_its_inputs_change_and_only_then(sweep, tmp_path):
    everything = {
        "train pools": 2,
        "dev pools": 2,
        "heads": 8,
        "score files": 10,
        "dev thresholds": 10,
        "evaluations": 10,
    }
    work, test_list = tmp_path / "work", tmp_path / "lists/test.list"
    assert sweep() == everything
    assert sweep() == {}
    os.utime(test_list), os.utime(work / "pools/kw0_train.pool")
    assert sweep() == {}
    assert sweep(seeds=[1, 2, 3]) == {"heads": 4, "score files": 4, "dev thresholds": 14, "evaluations": 14}
    assert sweep(fa_target=500) == {"heads": 8, "dev thresholds": 10, "evaluations": 10}
    assert sweep(min_duration=75).keys() == everything.keys() - {"dev pools"}
    sweep()
    tables = kit.contents(work, "results.*")

    (work / "scores/toy_kw0_baseline.score").write_text("spoilt")
    (work / "heads/toy_kw1_v1_ce_full_seed1.pt").unlink()
    assert sweep() == {"heads": 1, "score files": 1}
    assert kit.contents(work, "results.*") == tables

    first, *rest = kit.read_rows(test_list)
    kit.write_rows(test_list, [first | {"txt": "<FILLER>"}, *rest])
    assert sweep() == {"evaluations": 10}
    for seed in (1, 2):  # The second time, only the audio's content differs.
        kit.write_rows(
            test_list, [kit.clip_row(tmp_path / "new.wav", kit.sound(np.random.default_rng(seed), 1)), *rest]
        )
        assert sweep() == {"score files": 10, "evaluations": 10}
    assert sweep(checkpoint=kit.write_model(tmp_path / "other", seed=1)) == everything


def test_each_clip_is_decoded_once_but_for_the_dev_clips_that_set_thresholds(sweep, monkeypatch):
    from wakeheads.stages import backbone_pass

    read, opened = backbone_pass.read_blocks, []
    monkeypatch.setattr(
        backbone_pass, "read_blocks", lambda source, rate: opened.append(source.path) or read(source, rate)
    )
    sweep(pre_thresh=0.9, fa_target=1)
    assert len(set(opened)) == 88 and len(opened) <= 88 + 2


def test_a_work_folder_is_not_shared_or_taken_over(sweep, cli, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    for name in ("results.csv", "notes.txt"):
        (work / name).write_text("mine")
    with pytest.raises(AssertionError, match=r"results\.csv: is not ours"):
        sweep()
    (work / "results.csv").rename(work / "old.csv")
    with filelock.FileLock(work / ".wakeheads.lock"), pytest.raises(AssertionError, match="another run is using"):
        sweep()
    sweep()
    with pytest.raises(AssertionError, match="holds the work of the sweep toy"):
        sweep(name="another")
    assert (work / "notes.txt").read_text() == (work / "old.csv").read_text() == "mine"


def test_keys_shared_with_the_test_list_are_said(sweep, cli, tmp_path):
    lists = tmp_path / "lists"
    kit.write_rows(lists / "dev.list", kit.read_rows(lists / "dev.list") + kit.read_rows(lists / "test.list")[:2])
    sweep()
    assert "2 dev key(s) are also in the test list: test_0, test_1" in cli.out


def test_the_report_keeps_text_as_text_and_exports_keys(cli, checkpoint, lists, tmp_path):
    nasty, work = "=<img/src=x>&$\\a|%{", tmp_path / "work"
    for split in ("train", "dev", "test"):
        rows = [
            row | {"key": nasty + row["key"], "txt": row["txt"].replace("HEY_SNIPS", nasty)}
            for row in kit.read_rows(lists / f"{split}.list")
        ]
        kit.write_rows(tmp_path / f"{split}.list", rows)
    recipe = kit.write_recipe(
        tmp_path / "recipe.yaml", shutil.copy(checkpoint, tmp_path), keywords={nasty: 0}, fit=True, fa_target=400
    )
    cli("sweep", recipe, lists=tmp_path, work_dir=work)
    page = (work / "report.html").read_text("utf-8")
    assert (
        "<img/" not in page.lower()
        and "=&lt;img/src=x&gt;&amp;$" in page
        and not re.search(r'(src|href)="(?!data:)', page)
    )
    assert r"=\textless{}IMG/SRC=X\textgreater{}\&\$\textbackslash{}A\textbar{}\%\{" in (
        work / "results.tex"
    ).read_text("utf-8")
    assert r"=\<IMG/SRC=X\>\&\$\\A\|%{" in cli.out and not re.search(
        r"(^|,)\"?=", (work / "results.csv").read_text("utf-8"), re.M
    )
    assert (work / "det.png").read_bytes()[1:4] == b"PNG" and (work / "det.pdf").read_bytes()[1:4] == b"PDF"
    errors = [*read_keys(work / "worst_misses.txt"), *read_keys(work / "worst_false_alarms.txt")]
    [fitted] = (row for row in rows_of(work) if row["variant"] == "fit")
    assert 0 < len(errors) == page.count("<audio") <= int(fitted["misses"]) + int(fitted["false_alarms"])
    shutil.copy(work / "worst_false_alarms.txt", tmp_path / "removed_bad.txt")
    kept = 24 - len(read_keys(tmp_path / "removed_bad.txt"))
    assert f"nobad.list: {kept} utterances" in cli(
        "clean-lists", test_list=tmp_path / "test.list", keys_dir=tmp_path, out_dir=tmp_path / "clean"
    )


def run_script(name, corpus, checkpoint, checkpoint_name, tmp_path):
    """As a user would: the checkpoint alone under its own name, and the corpus as downloaded."""
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(checkpoint, tmp_path / "checkpoints" / checkpoint_name)
    command = ["bash", kit.ROOT / f"run_{name}_heads.sh", "--corpus", corpus]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return (tmp_path / f"exp/{name}/summary_{name}_heads.txt").read_text().splitlines()


def test_table_1_from_a_corpus_laid_out_like_hey_snips(checkpoint, lists, tmp_path):
    root = tmp_path / "my corpus" / "hey_snips_research_6k_en_train_eval_clean_ter"
    shutil.copytree(lists / "audio", root / "audio_files")
    for split in ("train", "dev", "test"):
        rows = [
            {
                "id": r["key"],
                "is_hotword": int(r["txt"] == "<HEY_SNIPS>"),
                "worker_id": r["spk"],
                "duration": 1.0,
                "audio_file_path": f"audio_files/{r['key']}.wav",
            }
            for r in kit.read_rows(lists / f"{split}.list")
        ]
        (root / f"{split}.json").write_text(json.dumps([*rows, rows[0] | {"id": "withdrawn", "duration": 0}]))
    summary = run_script("snips", root.parent, checkpoint, "snips_dstcn_avg30.pt", tmp_path)
    assert len(summary) == 41 and summary[0].startswith("baseline  threshold ")
    assert any(
        re.fullmatch(r"snips_v25_hinge_full_seed1  threshold \S+  FA \d+/0.01h = \S+/h  FRR \d/6 = \S+%", line)
        for line in summary
    )


def test_table_2_from_a_corpus_laid_out_like_mobvoi(lists, tmp_path):
    audio, index = tmp_path / "mobvoi_hotword_dataset", tmp_path / "mobvoi_hotword_dataset_resources"
    shutil.copytree(lists / "audio", audio), index.mkdir()
    audited = {
        level: list(read_keys(kit.ROOT / f"audit_lists/removed_{level}.txt")) for level in ("bad", "ultra", "vh")
    }
    assert list(map(len, audited.values())) == [167, 13, 372]
    for split in ("train", "dev", "test"):
        ids = {
            row["key"]: ["<FILLER>", *kit.KEYWORDS].index(row["txt"]) - 1
            for row in kit.read_rows(lists / f"{split}.list")
        }
        for keys in audited.values() if split == "test" else ():
            for key in keys:
                ids[key] = 0
                os.link(audio / "test_0.wav", audio / f"{key}.wav")
        for side in "pn":
            rows = [
                {"utt_id": key, "keyword_id": own, "speaker_id": None}
                for key, own in ids.items()
                if (own < 0) == (side == "n")
            ]
            (index / f"{side}_{split}.json").write_text(json.dumps(rows))
    summary = run_script(
        "mobvoi", tmp_path, kit.write_model(tmp_path / "model", "mdtc"), "mobvoi_mdtc_avg30.pt", tmp_path
    )
    assert len(summary) == 200 and any(
        line.startswith("mobvoi_kw0_v3_ce_full_seed2  [kw0:-bad]  threshold ") for line in summary
    )
    baselines = [row for row in rows_of(tmp_path / "exp/mobvoi") if row["name"] == "baseline"]
    assert [int(row["positives"]) for row in baselines] == [558, 391, 378, 6] + [6] * 4
    assert len({row["hours"] for row in baselines[4:]}) == 4  # A removed key leaves the other keyword's hours too.


def test_the_demo_runs_and_says_that_its_speech_is_synthetic(cli, tmp_path):
    assert "The speech is synthetic" in cli("demo", work_dir=tmp_path) and "too few" not in cli.out
    assert all(float(row["frr_percent"]) < 50 for row in rows_of(tmp_path) if row["name"] == "baseline")
    shipped = [*(kit.ROOT / "wakeheads/demo_corpus").iterdir(), *(kit.ROOT / "checkpoints/demo").rglob("*")]
    assert sum(path.stat().st_size for path in shipped) < 8_000_000
