import csv
import re
import shutil

import pytest
import soundfile

from tests import kit
from wakeheads import Detector
from wakeheads.heads.fit import rounds


def rows_of(work):
    return list(csv.DictReader((work / "results.csv").read_text("utf-8").splitlines()))


def detector_counts(model, clips, keyword):
    """Misses and false alarms, clip by clip."""
    detector, misses, alarms = Detector(model), 0, 0
    for clip in clips:
        start, frames = round(clip.get("start", 0) * kit.RATE), round(clip["duration"] * kit.RATE)
        samples, _ = soundfile.read(clip["wav"], frames, start, dtype="int16")
        found = detector.process(samples) + detector.flush()
        misses += clip["txt"] == keyword and not found
        alarms += len(found) if clip["txt"] != keyword else 0
    return misses, alarms


def assert_exports_give_their_rows(cli, checkpoint, lists, work):
    """Returns each head's misses and false alarms."""
    clips, model, counts = kit.read_rows(lists / "test.list"), work.parent / "head.onnx", []
    for row in rows_of(work):
        if row["name"] != "baseline":
            cli("export", checkpoint=checkpoint, heads=work / f"heads/{row['name']}.pt", out_model=model)
            counts.append((int(row["dev_picked_misses"]), int(row["dev_picked_false_alarms"])))
            assert detector_counts(model, clips, row["keyword"]) == counts[-1], row["name"]
    return counts


@pytest.fixture
def sweep(cli, checkpoint, lists, tmp_path, monkeypatch):
    """Runs on its own copy of the lists, and returns how many of each stage's steps were done."""
    monkeypatch.setattr(rounds.run_rounds, "__defaults__", (rounds.ROUNDS[:2],))  # `fit` has its own tests.
    shutil.copytree(lists, tmp_path / "lists", ignore=shutil.ignore_patterns("audio"))

    def run(*flags, **changes):
        recipe = kit.write_recipe(tmp_path / "recipe.yaml", **{"checkpoint": checkpoint, "report": False, **changes})
        cli("sweep", recipe, *flags, lists=tmp_path / "lists", work_dir=tmp_path / "work")
        return {stage: int(count) for stage, count in re.findall(r"^(.*): (\d+) of \d+ in", cli.log, re.M)}

    return run
