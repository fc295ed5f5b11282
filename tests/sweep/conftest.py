import csv
import re
import shutil

import pytest

from tests import kit


def rows_of(work):
    return list(csv.DictReader((work / "results.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def sweep(cli, checkpoint, lists, tmp_path):
    """Runs on its own copy of the lists, and returns how many of each stage's steps were done."""
    shutil.copytree(lists, tmp_path / "lists", ignore=shutil.ignore_patterns("audio"))

    def run(*flags, **changes):
        recipe = kit.write_recipe(tmp_path / "recipe.yaml", **{"checkpoint": checkpoint, "report": False, **changes})
        cli("sweep", recipe, *flags, lists=tmp_path / "lists", work_dir=tmp_path / "work")
        return {stage: int(count) for stage, count in re.findall(r"^(.*): (\d+) of \d+ in", cli.log, re.M)}

    return run
