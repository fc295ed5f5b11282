"""What each ingredient of `fit` is worth, by leaving it out. Only train and dev are read.

Usage: python -m benchmarks.fit_ingredients CHECKPOINT LISTS
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from wakeheads.backbones.loader import load_backbone
from wakeheads.fitting.learner import Learner, Method
from wakeheads.io.lists import find_list, read_list
from wakeheads.markup import markdown_table
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Tally, Truth, read_trials
from wakeheads.stages.fit import ROUNDS, copies_of, run_rounds
from wakeheads.stages.score import ScoreFile, score

ALARMS = (2, 3, 4, 6, 8)  # One budget alone would rest on a single negative.
TRIALS = {
    ROUNDS: {
        "fit": Method(),
        "with the paper's gate of 0.1": Method(gate=0.1),
        "without the product with the posterior": Method(posterior_power=0),
        "without that, and with V3's uncompressed features": Method(compress=False),
        "without mining": Method(mine=False),
        "with only each clip's highest peak": Method(bags=False),
        "without the cap on a positive's loss": Method(loss_cap=np.inf),
    },
    ROUNDS[:1]: {"without augmented copies": Method()},
    ("clean", *["speed"] * 6): {"with resampled copies only": Method()},
    ("clean", *["warp"] * 6): {"with warped copies only": Method()},
}


def main(checkpoint: Path, lists: Path) -> None:
    backbone, options = load_backbone(checkpoint), PassOptions()
    train, dev = (read_list(find_list(lists, split)) for split in ("train", "dev"))
    keywords = [backbone.dictionary.lookup(name) for name in backbone.dictionary.columns]
    copies, heads = copies_of(backbone, train, keywords, options), {("baseline", k): None for k in keywords}
    for rounds, methods in TRIALS.items():
        learners = {
            (name, k): Learner(k.column, backbone.engine.hidden_dim, copies.labels == k.column, method)
            for name, method in methods.items()
            for k in keywords
        }
        run_rounds(copies, list(learners.values()), 1, rounds)
        heads |= {pair: learner.finished() for pair, learner in learners.items()}
    misses: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        files = [ScoreFile(Path(folder, str(i)), k, head) for i, ((_, k), head) in enumerate(heads.items())]
        score(backbone, dev, files, options)
        for (name, keyword), file in zip(heads, files, strict=True):
            [trials] = read_trials(file.path, [Tally(Truth.of(dev, keyword), max(ALARMS))])
            thresholds = np.array([trials.thresholds(budget)[0] for budget in ALARMS])
            misses.setdefault(name, []).append(trials.misses(thresholds).mean())
    grid = [["Head", *(str(k).strip("<>") for k in keywords), "All"]]
    grid += [[name, *(f"{value:.1f}" for value in [*own, sum(own)])] for name, own in misses.items()]
    print(markdown_table(f"Dev misses, the mean over budgets of {ALARMS} alarms", grid, 1), end="")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
