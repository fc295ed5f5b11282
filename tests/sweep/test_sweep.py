import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from tests import kit
from tests.sweep.conftest import assert_exports_give_their_rows, rows_of
from wakeheads.data.lists import read_keys
from wakeheads.heads.files import load_head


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
        table = cli(
            "compare",
            test / file,
            test_data=lists / "test.list",
            dev_scores=dev / file,
            dev_data=lists / "dev.list",
            **counting,
        )
        for figure in ("tight_frr_low", "tight_frr_high", "dev_picked_frr_percent", "dev_picked_fa_per_hour"):
            assert f" {float(row[figure]):.2f} " in table


@pytest.mark.parametrize("settings", [{"pre_thresh": [0.01, 0.3]}, {"window_shift": 7, "fa_target": 4000}])
def test_an_exported_head_gives_the_counts_of_its_row(sweep, cli, checkpoint, lists, tmp_path, settings):
    sweep(seeds=[1], keywords={"<OTHER_WORD>": 1}, **settings)
    counts = assert_exports_give_their_rows(cli, checkpoint, lists, tmp_path / "work")
    assert len(set(counts)) > 1 and any(alarms for _, alarms in counts)
    for row in rows_of(tmp_path / "work")[1:]:
        assert load_head(tmp_path / f"work/heads/{row['name']}.pt").gate == float(row["pre_thresh"])


@pytest.fixture
def decoded(monkeypatch):
    """The path of each clip that a backbone pass has read."""
    from wakeheads.stages import backbone_pass

    read, paths = backbone_pass.read_blocks, []

    def recording(source, rate):
        paths.append(source.path)
        return read(source, rate)

    monkeypatch.setattr(backbone_pass, "read_blocks", recording)
    return paths


def test_an_ablation_shares_its_passes_and_gives_what_separate_sweeps_give(sweep, decoded, tmp_path):
    def figures(rows):
        return [{name: value for name, value in row.items() if name != "name"} for row in rows]

    sweep(context=[4, 15], pre_thresh=[0.02, 0.2], fa_target=[400, 900], seeds=[1])
    passes = Counter(decoded)
    assert len(passes) == 88 and {count for path, count in passes.items() if "dev_" not in Path(path).name} == {1}
    assert max(passes.values()) == 2
    together = figures(rows_of(tmp_path / "work"))
    assert len(together) == 2 * 2 * (1 + 2 * 2 * 2)
    scores = (tmp_path / "work/scores/toy_kw1_v3_ce_context4_gate0.2_full_seed1.score").read_bytes()

    sweep(context=4, pre_thresh=0.2, seeds=[1])
    assert all(row in together for row in figures(rows_of(tmp_path / "work")))
    assert (tmp_path / "work/scores/toy_kw1_v3_ce_full_seed1.score").read_bytes() == scores


def test_thresholds_from_a_part_of_dev_are_those_from_all_of_it(sweep, decoded, monkeypatch, tmp_path):
    def thresholds():
        return [row["dev_picked_threshold"] for row in rows_of(tmp_path / "work")]

    monkeypatch.setattr("wakeheads.metrics.thresholds.DEEPEST_ALARMS", 3)
    sweep(pre_thresh=0.6)
    from_all, reads = thresholds(), len(decoded)
    shutil.rmtree(tmp_path / "work")
    monkeypatch.setattr("wakeheads.sweep.dev.DEEPEST_ALARMS", 3)
    sweep(pre_thresh=0.6)
    assert thresholds() == from_all and len(decoded) - reads < reads


def test_misses_are_broken_down_by_a_field(sweep, cli, tmp_path):
    with pytest.raises(AssertionError, match="no row has the field `room`"):
        sweep(by="room")
    assert not (tmp_path / "work/pools").exists()
    sweep(by="speaker")
    assert all(f"test{speaker}" in cli.out for speaker in range(5))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"name": "../my sweep"}, "letters, digits"),
        ({"context": []}, "context"),
        ({"pre_thresh": [0.1, 0.1]}, "twice"),
        ({"fa_target": [1, -1]}, "fa_target"),
        ({"variants": ["v4"]}, "v2.5"),
        ({"losses": ["focal"]}, "hinge"),
        ({"python": "absent.py"}, "absent.py"),
    ],
)
def test_a_wrong_recipe_is_refused_before_any_work(cli, checkpoint, lists, tmp_path, entries, cause):
    recipe = kit.write_recipe(tmp_path / "recipe.yaml", checkpoint, **entries)
    assert cause in cli.refuses("sweep", recipe, lists=lists, work_dir=tmp_path / "work")
    assert not (tmp_path / "work").exists()


def test_a_recipes_keywords_are_held_to_the_backbones_dictionary_and_not_to_a_stray_one(
    sweep, checkpoint, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    sweep(variants=[], keywords={"<HEY_SNIPS>": 0})
    right = rows_of(tmp_path / "work")
    with pytest.raises(AssertionError, match="HEY_SNIPS"):
        sweep(variants=[], keywords={"<HEY_SNIPS>": 1})

    (tmp_path / "dict").mkdir()
    (tmp_path / "dict/dict.txt").write_text("<OTHER_WORD> 0\n<HEY_SNIPS> 1\n")
    with pytest.raises(AssertionError, match="has it in column 1"):
        sweep(variants=[])
    alone = shutil.copytree(checkpoint.parent, tmp_path / "alone", ignore=shutil.ignore_patterns("dict"))
    sweep(variants=[], keywords={"<HEY_SNIPS>": 0}, checkpoint=alone / checkpoint.name)
    assert rows_of(tmp_path / "work") == right


def test_keys_shared_with_the_test_list_are_said(sweep, cli, tmp_path):
    lists = tmp_path / "lists"
    kit.write_rows(lists / "dev.list", kit.read_rows(lists / "dev.list") + kit.read_rows(lists / "test.list")[:2])
    sweep()
    assert "2 dev key(s) are also in the test list: test_0, test_1" in cli.out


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
