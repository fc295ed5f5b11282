"""Half of a first demo is compiling, so another core does most of that while the demo prepares its audio.

It compiles the network, and then all that a sweep needs after the backbone, by sweeping a little noise. The front
end is left to the demo, which needs it first. Whatever is not in Numba's cache in time, the demo compiles itself.
"""

import gc
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeheads.parallel import worker_count

STAND_IN = """
import wakeheads

def run(samples):
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    return abs(frames[:, :2]), frames[:, :16]

backbone = wakeheads.Backbone.from_callable(run, 16000, 0.01)
"""


@contextmanager
def rehearsal() -> Iterator[None]:
    if worker_count() == 1:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __name__, folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.kill()


def rehearse(folder: Path) -> str:
    """Returns the sweep's tables. The imports are here, so that the demo starts this process without them."""
    import numpy as np
    import soundfile
    from msgspec.structs import replace

    from wakeheads.backbones.loader import load_backbone
    from wakeheads.bundled import bundled
    from wakeheads.data.lists import SPLITS, Utterance, write_list
    from wakeheads.sweep.recipe import read_recipe
    from wakeheads.sweep.run import run_sweep

    recipe = read_recipe(bundled("recipes") / "demo.yaml")
    assert recipe.checkpoint
    engine = load_backbone(recipe.checkpoint).exportable()
    engine.from_features(np.zeros((1, engine.settings.dim), np.float32), np.array([1]))

    soundfile.write(folder / "noise.wav", np.random.default_rng(0).uniform(-1, 1, 16_000), 16_000)
    labels = [*recipe.keywords, "<FILLER>"]
    for split in SPLITS:
        clips = [Utterance(f"{split}{i}", label, 1.0, "noise.wav") for i, label in enumerate(labels)]
        write_list(folder / f"{split}.list", clips)
    (folder / "stand_in.py").write_text(STAND_IN)
    recipe = replace(recipe, checkpoint=folder / "stand_in.py", variants=["v3"], seeds=[1], report=False)
    return run_sweep(recipe, folder / "work", lists=folder)


if __name__ == "__main__":
    gc.disable()  # It would take a tenth of this short life.
    rehearse(Path(sys.argv[1]))
