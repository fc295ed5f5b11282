"""A researcher's own file in a sweep."""

import sys

import pytest

from tests import kit
from tests.sweep.conftest import rows_of
from wakeheads.heads.files import load_head

IDEAS = """
import numpy as np
from sklearn.tree import DecisionTreeClassifier
import wakeheads as wh

wh.add_statistic("least", lambda h, p: h.min(axis=1))
wh.add_variant("mean_least", ["mean", "least"])
wh.add_loss("soft", lambda margin: np.logaddexp(0, 1 - margin))
wh.add_classifier("tree", DecisionTreeClassifier(max_depth=2))
"""
BACKBONE = """
import numpy as np
import wakeheads as wh
from my_bands import BANDS

def detect(samples):
    frames = samples[: len(samples) // 400 * 400].reshape(-1, 400)
    hidden = np.log1p(np.abs(np.fft.rfft(frames))[:, :200].reshape(-1, BANDS, 200 // BANDS).sum(axis=2))
    return np.tanh(hidden[:, 1:3] / 8), hidden

backbone = wh.Backbone.from_callable(detect, 16_000, 0.025, keywords=["hey snips", "other word"])
"""


def test_new_ideas_run_beside_the_papers_and_leave_them_alone(sweep, cli, checkpoint, tmp_path):
    work, ideas = tmp_path / "work", tmp_path / "ideas.py"
    ideas.write_text(IDEAS)
    sweep(seeds=[1], variants=["v3"])
    papers = kit.contents(work, "scores/*")

    grid = {"python": "ideas.py", "seeds": [1], "variants": ["v3", "mean_least"], "losses": ["soft", "ce", "tree"]}
    sweep(**grid, report=True)
    scores = kit.contents(work, "scores/*")
    assert papers.items() <= scores.items() and len(set(scores.values())) == len(rows_of(work)) == 2 * 7
    assert all(row["frr_high"] and row["dev_picked_misses"] for row in rows_of(work))
    tree = work / "heads/toy_kw0_v3_tree_full_seed1.pt"
    assert "classifier" in cli.refuses("export", checkpoint=checkpoint, heads=tree, out_model=tmp_path / "d.onnx")

    assert sweep(**grid, report=True) == {}
    ideas.write_text(IDEAS.replace("1 - margin", "-3 * margin").replace("h.min(", "h.sum("))
    sweep(**grid)
    changed = {name for name, content in kit.contents(work, "scores/*").items() if content != scores[name]}
    assert changed >= {name for name in scores if "_soft_" in name or "least_ce" in name}
    assert not changed & papers.keys()

    with pytest.raises(AssertionError, match="soft"):  # Its names are known only to a recipe that names the file.
        sweep(losses=["soft"])


def test_a_file_beside_the_recipe_is_not_run_unless_named(sweep, tmp_path):
    (tmp_path / "recipe.py").write_text("raise SystemExit('run')")
    assert sweep(variants=[]).keys() == {"dev pools", "dev thresholds", "score files", "tables"}


def test_two_heads_are_not_saved_under_one_name(sweep, tmp_path):
    (tmp_path / "ideas.py").write_text(IDEAS.replace("mean_least", "v1_x").replace("soft", "x_ce"))
    with pytest.raises(AssertionError, match="would both be saved as toy_kw0_v1_x_ce"):
        sweep(python="ideas.py", variants=["v1", "v1_x"], losses=["ce", "x_ce"])


def test_a_callable_backbone_and_the_modules_that_it_imports(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(BACKBONE)
    (tmp_path / "my_bands.py").write_text("BANDS = 10")
    recipe = {"checkpoint": "mine.py", "seeds": [1], "fit": True}
    everything = sweep(**recipe)
    assert {row["variant"] for row in rows_of(tmp_path / "work")} == {"baseline", "v1", "v3", "fit"}
    assert load_head(tmp_path / "work/heads/toy_kw0_v3_ce_full_seed1.pt").context == 6  # 150 ms of its frames.
    assert sweep(**recipe) == {}
    (tmp_path / "my_bands.py").write_text("BANDS = 20")
    assert sweep(**recipe) == everything
