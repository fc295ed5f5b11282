import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import kit
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("fault", "count", "status"), [("SIGKILL", 20, -9), ("SIGINT", 6, 130), ("full", 6, 2)])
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


@pytest.mark.skipif(sys.platform != "linux", reason="needs a timer signal")
def test_an_interrupt_inside_a_kernel_is_an_interrupt(cli, monkeypatch):
    front_end, samples = FrontEnd(FeatureSettings()), np.ones(600 * kit.RATE, np.float32)
    front_end(samples[: kit.RATE])

    def work(*_):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        while True:
            front_end(samples)

    monkeypatch.setattr("wakeheads.stages.diff.diff", work)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        assert cli.status("diff", "a", "b") == 130 and cli.err == "wakeheads: interrupted\n"
    finally:
        signal.signal(signal.SIGVTALRM, before)
