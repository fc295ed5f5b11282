"""A step is redone whenever a fresh run could differ, and nothing outdated passes for current."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import filelock
import numpy as np
import pytest

from tests import kit
from tests.sweep.conftest import rows_of
from wakeheads.formats import code_identity

EVERYTHING = {"train pools": 2, "dev pools": 2, "heads": 8, "dev thresholds": 10, "score files": 10, "tables": 10}


def outputs(work):
    """All but the records of the steps."""
    return {name: content for name, content in kit.contents(work).items() if Path(name).parts[0] != "steps"}


def assert_as_a_fresh_run(sweep, work, *flags, **changes):
    before = outputs(work)
    shutil.rmtree(work)
    sweep(*flags, **changes)
    fresh = outputs(work)
    assert list(before) == list(fresh)
    assert [name for name in fresh if before[name] != fresh[name]] == []


def rewrite(path, content):
    """Leaves the file's time as it was."""
    status = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_step_is_redone_when_its_inputs_change_and_only_then(sweep, tmp_path):
    work, test_list = tmp_path / "work", tmp_path / "lists/test.list"
    assert sweep() == EVERYTHING
    assert sweep() == {}
    os.utime(test_list), os.utime(work / "pools/kw0_train.pool")
    assert sweep() == {}
    assert sweep(seeds=[1, 2, 3]) == {"heads": 4, "score files": 4, "dev thresholds": 14, "tables": 14}
    assert sweep(min_duration=75).keys() == EVERYTHING.keys() - {"dev pools"}
    sweep()
    before = outputs(work)

    spoilt = work / "scores/toy_kw0_baseline.score"
    rewrite(spoilt, spoilt.read_bytes().replace(b"1", b"2"))
    (work / "heads/toy_kw1_v1_ce_full_seed1.pt").unlink()
    assert sweep() == {"score files": 1}
    assert outputs(work) == before

    first, *rest = kit.read_rows(test_list)
    kit.write_rows(test_list, [first | {"txt": "<FILLER>"}, *rest])
    assert sweep() == {"tables": 10}
    assert sweep(checkpoint=kit.write_model(tmp_path / "other", seed=1)) == EVERYTHING


def test_other_budgets_retrain_and_rescore_nothing(sweep, tmp_path):
    sweep(fit=True)
    assert sweep(fit=True, fa_target=[900, 300]) == {"tables": 12}
    assert sweep("--fa_target", 500, 900, fit=True) == {"tables": 12}
    assert {float(row["fa_target"]) for row in rows_of(tmp_path / "work")} == {500, 900}
    assert_as_a_fresh_run(sweep, tmp_path / "work", fit=True, fa_target=[500, 900])


def test_a_budget_that_selects_the_epoch_retrains(sweep):
    training = {"epochs": 3, "select": "best"}
    sweep(training=training)
    assert sweep(training=training, fa_target=300)["heads"] == 8


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_other_audio_of_the_same_name_size_and_time(sweep, tmp_path, split):
    path = tmp_path / f"lists/{split}.list"
    old, new = (
        kit.clip_row(tmp_path / f"{seed}/clip.wav", kit.sound(np.random.default_rng(seed), 1)) for seed in (1, 2)
    )
    kit.write_rows(path, [old, *kit.read_rows(path)])
    sweep()
    rewrite(Path(old["wav"]), Path(new["wav"]).read_bytes())
    assert "tables" in sweep()
    assert_as_a_fresh_run(sweep, tmp_path / "work")

    kit.write_rows(path, [new, *kit.read_rows(path)[1:]])
    assert sweep().keys() <= {"tables"}  # The same audio in another folder.


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_a_repaired_duration_brings_its_clip_back(sweep, cli, tmp_path, split):
    path = tmp_path / f"lists/{split}.list"
    first, second, *rest = kit.read_rows(path)
    kit.write_rows(path, [first, second | {"duration": 30}, *rest])
    sweep("--skip_unreadable")
    assert f"1 unreadable {split} clip" in cli.out
    with_a_gap = outputs(tmp_path / "work")
    with pytest.raises(AssertionError, match=second["key"]):
        sweep()
    assert outputs(tmp_path / "work") == with_a_gap

    kit.write_rows(path, [first, second, *rest])
    sweep("--skip_unreadable")
    assert "unreadable" not in cli.out
    assert_as_a_fresh_run(sweep, tmp_path / "work")


def test_a_skipped_clip_counts_as_one_that_was_never_listed(sweep, tmp_path):
    for split in ("train", "dev", "test"):
        path = tmp_path / f"lists/{split}.list"
        rows = kit.read_rows(path)
        kit.write_rows(path, [rows[1] | {"key": f"lost_{split}", "wav": str(tmp_path / "lost.wav")}, *rows])
    sweep("--skip_unreadable")
    with_gaps = rows_of(tmp_path / "work")
    for split in ("train", "dev", "test"):
        path = tmp_path / f"lists/{split}.list"
        kit.write_rows(path, kit.read_rows(path)[1:])
    sweep()
    assert rows_of(tmp_path / "work") == with_gaps


def test_an_edit_of_the_package_or_another_library_redoes_everything(sweep, tmp_path, monkeypatch, request):
    def in_a_new_process():
        code_identity.package_identity.cache_clear()
        return sweep()

    request.addfinalizer(code_identity.package_identity.cache_clear)
    copy = shutil.copytree(code_identity.PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    sweep()
    monkeypatch.setattr(code_identity, "PACKAGE", copy)
    assert in_a_new_process() == {}

    losses = copy / "heads/losses.py"
    losses.write_text(losses.read_text("utf-8") + "\nLOSSES['ce'] = LOSSES['hinge']\n", "utf-8")
    assert in_a_new_process() == EVERYTHING

    (tmp_path / "site/soxr-99.dist-info").mkdir(parents=True)
    (tmp_path / "site/soxr-99.dist-info/METADATA").write_text("Name: soxr\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert in_a_new_process() == EVERYTHING


def test_every_dependency_is_watched_or_known_to_change_no_result():
    project = tomllib.loads((kit.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    required = {re.match(r"[\w-]+", line)[0].lower() for line in project["dependencies"]}
    assert required - set(code_identity.LIBRARIES) <= {"filelock", "tqdm", "huggingface_hub", "safetensors"}


def test_outputs_that_the_recipe_no_longer_has_are_removed_but_not_the_users(sweep, cli, tmp_path):
    work = tmp_path / "work"
    sweep(report=True, context=[4, 15])
    mine = {"heads/mine.pt": b"mine", "scores/toy_kw0_v1_ce_full_seed9.score": b"mine", "worst_misses.txt": b"edited"}
    for name, content in mine.items():
        (work / name).write_bytes(content)
    sweep(seeds=[3])
    assert "worst_misses.txt is of an earlier run" in cli.log
    for name, content in mine.items():
        assert (work / name).read_bytes() == content
        (work / name).unlink()
    assert_as_a_fresh_run(sweep, work, seeds=[3])


def test_an_interrupted_run_leaves_no_old_table_and_no_stray_file(sweep, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    work = tmp_path / "work"
    sweep()
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="interrupted"):
        patch.setattr("wakeheads.formats.work_folder.Step.finish", interrupt)  # After the output, before its stamp.
        sweep(context=[4, 5])
    assert not list(work.glob("results.*")) and list(work.glob("pools/*context4*"))
    sweep()
    assert_as_a_fresh_run(sweep, work)


def test_audio_that_is_gone_costs_no_finished_work(sweep, tmp_path):
    sweep()
    before, path = outputs(tmp_path / "work"), tmp_path / "lists/train.list"
    kit.write_rows(path, [row | {"wav": str(tmp_path / "unmounted.wav")} for row in kit.read_rows(path)])
    with pytest.raises(AssertionError, match="unmounted"):
        sweep()
    assert outputs(tmp_path / "work") == before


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
