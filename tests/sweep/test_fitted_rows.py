"""The rows of `fit` and `fit --verifier`."""

import shutil

import pytest
from safetensors.numpy import load_file, save_file

from tests import kit
from tests.creation.conftest import whisper_folder  # noqa: F401
from tests.sweep.conftest import assert_exports_give_their_rows, rows_of
from wakeheads.heads.files import load_head
from wakeheads.heads.fit import verified


def test_the_verifier_is_a_row_that_is_the_commands_head_and_exports(
    sweep,
    cli,
    checkpoint,
    lists,
    tmp_path,
    monkeypatch,
    whisper_folder,  # noqa: F811
):
    monkeypatch.setattr(verified, "MOST_ROUNDS", 2)
    monkeypatch.setattr(verified, "SCALING_EXCERPTS", 16)
    monkeypatch.setattr(
        "wakeheads.stages.fit.VerifierMethod",
        lambda: verified.VerifierMethod(candidates_per_hour=2000, keyword_copies=64),
    )
    whisper = shutil.copytree(whisper_folder, tmp_path / "whisper")
    work, recipe = tmp_path / "work", {"variants": [], "keywords": {"<HEY_SNIPS>": 0}, "whisper": "whisper"}
    with pytest.raises(AssertionError, match="add --verifier"):
        sweep(**recipe)

    sweep("--verifier", **recipe)
    assert [row["variant"] for row in rows_of(work)] == ["baseline", "fit", "verifier"]
    assert_exports_give_their_rows(cli, checkpoint, lists, work)

    splits = {"train_list": lists / "train.list", "dev_list": lists / "dev.list"}
    flags = {"keyword": "hey snips", "fa_target": 900, "verifier": True, "whisper": whisper}
    cli("fit", checkpoint=checkpoint, **splits, **flags, out_model=tmp_path / "alone.pt")
    alone, swept = load_head(tmp_path / "alone.pt"), load_head(work / "heads/toy_verifier.pt")
    assert alone.threshold == swept.threshold and (alone.verification.weights == swept.verification.weights).all()

    assert sweep(verifier=True, **recipe) == {}
    before, weights = kit.contents(work, "scores/*verifier*"), load_file(whisper / "model.safetensors")
    weights["model.encoder.conv1.weight"] *= -1
    save_file(weights, whisper / "model.safetensors")
    assert sweep(verifier=True, **recipe) == {"verifiers": 1, "dev thresholds": 3, "score files": 1, "tables": 3}
    assert kit.contents(work, "scores/*verifier*") != before
