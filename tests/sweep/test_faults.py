import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import kit


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("fault", "count", "status"), [("SIGKILL", 50, -9), ("SIGINT", 10, 130), ("full", 10, 2)])
def test_every_rerun_ends_as_an_undisturbed_run_does(checkpoint, lists, tmp_path, fault, count, status):
    recipe = kit.write_recipe(tmp_path / "recipe.yaml", checkpoint, report=False, seeds=[1])
    command = [sys.executable, Path(__file__).with_name("faults.py"), fault, str(count), recipe, lists, tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=280)
    trials = json.loads(run.stdout)
    assert all(trial["recovered"] and not trial["spoilt"] for trial in trials)
    assert {trial["status"] for trial in trials} - {0} == {status}
    assert len({trial["left"] for trial in trials if trial["status"]}) > 1  # They struck at different steps.
    if fault == "full":
        assert "Traceback" not in run.stderr and "File too large" in run.stderr
        assert not any(trial["litter"] for trial in trials)
