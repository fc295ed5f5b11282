"""What each ingredient of `fit` is worth, by leaving it out.

Usage: python -m benchmarks.fit_ingredients CHECKPOINT TRAIN_LIST HELD_OUT_LIST

The held-out clips are scored as they are, and again with other audio before and after each, as in a stream.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from wakeheads.backbones.frames import Frames
from wakeheads.backbones.loader import load_backbone
from wakeheads.data.augment import Augmentation
from wakeheads.data.lists import read_list
from wakeheads.formats.markup import markdown_table
from wakeheads.heads.candidates import find_peaks
from wakeheads.heads.fit.copies import Copies
from wakeheads.heads.fit.learner import Learner, Method, untrained_head
from wakeheads.heads.head import Head, HeadStack
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.fit import ROUNDS, copies_of, run_rounds

ALARMS = np.arange(2, 9)  # One budget alone would rest on a single negative.
ON_ONE_SET_OF_COPIES = {
    "fit": Method(),
    "without the history": Method(look_back=False),
    "with the paper's gate of 0.1": Method(gate=0.1),
    "without the product with the posterior": Method(posterior_power=0),
    "without mining": Method(mine=False),
    "with only each clip's highest peak": Method(bags=False),
}
ON_OTHER_COPIES = {
    "without augmented copies": (ROUNDS[:1], {}),
    "without audio around the clips": (ROUNDS, {"surround": 0}),
    "with resampled copies only": (("clean", *["speed"] * (len(ROUNDS) - 1)), {}),
    "with warped copies only": (("clean", *["warp"] * (len(ROUNDS) - 1)), {}),
}


def misses(held_out: Copies, heads: list[tuple[int, Head]], surrounded: bool) -> np.ndarray:
    """For each column and head, the mean over the budgets. A clip counts as its best peak."""
    stacks = [HeadStack([head]) for _, head in heads]

    def best_scores(frames: Frames) -> np.ndarray:
        best = np.full((len(heads), len(frames.segments)), -np.inf)
        for own, stack, (column, head) in zip(best, stacks, heads, strict=True):
            rows, owners = find_peaks(frames.posteriors, frames.segments, column, head.gate)
            np.maximum.at(own, owners, stack.candidate_logits(frames, column, rows, owners)[0])
        return best

    how = ("speed", (0,), best_scores, Augmentation(lead_in_prob=1)) if surrounded else ("clean", (0,), best_scores)
    found = []
    for best, (column, _) in zip(
        np.hstack(list(held_out.scan(np.arange(len(held_out.labels)), *how))), heads, strict=True
    ):
        is_keyword = held_out.labels == column
        found.append((best[is_keyword, None] <= np.sort(best[~is_keyword])[-ALARMS - 1]).sum() / len(ALARMS))
    return np.array(found)


def main(checkpoint: Path, train: Path, held_out_list: Path) -> None:
    backbone = load_backbone(checkpoint)
    keywords, width = list(map(backbone.dictionary.lookup, backbone.dictionary.columns)), backbone.engine.hidden_dim
    copies, held_out = (
        copies_of(backbone, read_list(path), keywords, PassOptions()) for path in (train, held_out_list)
    )
    heads = {("baseline", k.column): untrained_head(width, Method(gate=1e-6, look_back=False)) for k in keywords}
    trials = [(ROUNDS, {}, ON_ONE_SET_OF_COPIES), *((*how, {name: Method()}) for name, how in ON_OTHER_COPIES.items())]
    for rounds, changes, methods in trials:
        learners = {
            (name, k.column): Learner(k.column, width, copies.labels == k.column, method)
            for name, method in methods.items()
            for k in keywords
        }
        run_rounds(replace(copies, **changes), list(learners.values()), 1, rounds)
        heads |= {pair: learner.finished() for pair, learner in learners.items()}
    columns_and_heads = [(column, head) for (_, column), head in heads.items()]
    alone, surrounded = (misses(held_out, columns_and_heads, how).reshape(-1, len(keywords)) for how in (False, True))
    grid = [["Head", *(str(k).strip("<>") for k in keywords), "All", "All, surrounded"]]
    for name, own, in_stream in zip(dict.fromkeys(name for name, _ in heads), alone, surrounded, strict=True):
        grid.append([name, *(f"{value:.1f}" for value in [*own, own.sum(), in_stream.sum()])])
    print(markdown_table(f"Misses, the mean over budgets of {ALARMS[0]} to {ALARMS[-1]} alarms", grid, 1), end="")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
