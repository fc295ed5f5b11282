"""docs/python.md, run from the page. Each block starts with the name to save it under."""

import csv
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import wakeheads as wh
from tests import kit
from wakeheads.heads import extended

PAGE = (kit.ROOT / "docs/python.md").read_text("utf-8")
FILES = {name: text for text, name in re.findall(r"^```(?:python|yaml)\n(# (\S+)\n.*?)^```", PAGE, re.M | re.S)}
CORPUS = "wakeheads/demo_corpus"
EXAMPLES = ("mean_min.py", "focal.py", "forest.py", "my_model.py")


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "checkpoints").symlink_to(kit.ROOT / "checkpoints")
    for split in ("train", "dev", "test"):  # A seventh of the demo corpus.
        rows = kit.read_rows(kit.ROOT / CORPUS / f"{split}.list")[::7]
        located = [row | {"wav": str(kit.ROOT / CORPUS / row["wav"])} for row in rows]
        kit.write_rows(tmp_path / CORPUS / f"{split}.list", located)
    monkeypatch.chdir(tmp_path)


def sweep(cli, recipe, work):
    """Each row's misses, by its name."""
    Path("recipe.yaml").write_text(recipe + "keywords: {computer: 0}\nreport: false\ntraining: {epochs: 20}\n")
    cli("sweep", "recipe.yaml", lists=CORPUS, work_dir=work)
    rows = csv.DictReader(Path(work, "results.csv").read_text("utf-8").splitlines())
    return {row["name"]: int(row["misses"]) for row in rows}


def test_every_block_is_run_and_the_examples_are_short():
    assert len(FILES) == PAGE.count("```python") + PAGE.count("```yaml")
    assert set(FILES) == {*EXAMPLES, "arrays.py", "ideas.yaml"}
    assert all(len(FILES[name].splitlines()) < 20 for name in EXAMPLES)


def test_the_method_on_arrays():
    found = runpy.run_path("arrays.py")
    point = found["point"]
    assert point.positives == len(found["positives"]) > 3 and point.alarms <= 20 * found["hours"]
    assert point.misses == sum(scores.max() < point.threshold for scores in found["positives"])
    assert point.frr < 0.5


def test_ideas_run_beside_the_papers_heads_and_change_none(cli):
    ideas = sweep(cli, FILES["ideas.yaml"], "ideas")
    plain = re.sub(r"python: .*\n|, meanmin|, focal, forest", "", FILES["ideas.yaml"])
    paper = sweep(cli, plain, "paper")
    assert len(paper) == 1 + 2 and len(ideas) == 1 + 2 * 4 and paper.items() <= ideas.items()
    scores = kit.contents(Path("ideas/scores"), "*.score")
    assert kit.contents(Path("paper/scores"), "*.score").items() <= scores.items()
    assert len(set(scores.values())) == len(ideas)

    def export(head):
        flags = {"checkpoint": "checkpoints/demo/final.pt", "heads": f"ideas/heads/ideas_{head}_full_seed1.pt"}
        return cli.status("export", "--python", *EXAMPLES[:3], **flags, out_model="mine.onnx")

    assert export("meanmin_focal") == 0 and wh.Detector("mine.onnx").keywords == ["<COMPUTER>"]
    assert export("v3_forest") == 2 and "cannot be exported" in cli.err


def test_a_torch_model_is_a_backbone_in_a_sweep_with_fit(cli):
    recipe = (
        "name: mine\ncheckpoint: my_model.py\nvariants: [v3]\nlosses: [ce]\nseeds: [1]\nfit: true\nfa_target: 200\n"
    )
    rows = sweep(cli, recipe, "work")
    assert set(rows) == {"baseline", "mine_v3_ce_full_seed1", "mine_fit"}
    v3, fitted = (wh.load_head(f"work/heads/{name}.pt") for name in ("mine_v3_ce_full_seed1", "mine_fit"))
    assert (v3.hidden_dim, v3.context, v3.window_shift) == (40, 8, 25)
    assert (fitted.context, fitted.features.look_back, fitted.window_shift) == (8, 75, 25)


def test_the_focal_loss_and_the_statistic_are_what_the_page_says():
    hidden, p = np.arange(12.0).reshape(6, 2), np.full(6, 0.5)
    with extended(["mean_min.py", "focal.py"]):
        np.testing.assert_array_equal(wh.window_features(hidden, p, [3], "meanmin", context=1), [[6, 7, 4, 5]])
        assert wh.heads.LOSSES["focal"](np.zeros(1)) == pytest.approx(np.log(2) / 4)
    assert "focal" not in wh.heads.LOSSES
