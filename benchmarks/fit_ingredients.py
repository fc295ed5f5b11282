"""What each ingredient of `fit` is worth, by leaving it out.

Usage: python -m benchmarks.fit_ingredients CHECKPOINT TRAIN_LIST HELD_OUT_LIST

Use a held-out list that was recorded in rooms, or written by `wakeheads conditions`: clean clips hide the differences.
"""

import sys
from pathlib import Path

import numpy as np

from wakeheads.backbones.loader import load_backbone
from wakeheads.data.lists import read_list
from wakeheads.formats.markup import markdown_table
from wakeheads.heads import Head
from wakeheads.heads.fit.learner import Learner, Method
from wakeheads.heads.fit.rounds import ROUNDS, run_rounds
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.fit import clips_of
from wakeheads.stages.score import ScoreFile, score_arrays

FA_PER_HOUR = (0.5, 1, 1.5, 2, 3)  # One budget alone would rest on a single negative.
METHODS = {
    "fit": Method(),
    "without the history": Method(look_back=False),
    "with the paper's gate of 0.1": Method(gate=0.1),
    "without the product with the posterior": Method(posterior_power=0),
    "without mining": Method(mine=False),
}


def main(checkpoint: Path, train: Path, held_out_list: Path) -> None:
    backbone, held_out = load_backbone(checkpoint), read_list(held_out_list)
    labels = {utterance.txt for utterance in held_out.utterances}
    keywords = [k for k in map(backbone.dictionary.lookup, backbone.keywords) if any(map(k.matches, labels))]
    clips = clips_of(backbone, read_list(train), keywords, PassOptions())
    heads: dict[str, list[Head | None]] = {"baseline": [None] * len(keywords)}
    for rounds, methods in ((ROUNDS, METHODS), (ROUNDS[:1], {"on the clean clips alone": Method()})):
        learners = {
            name: [Learner(k.column, backbone.hidden_dim, backbone.frame_seconds, method) for k in keywords]
            for name, method in methods.items()
        }
        run_rounds(clips, [learner for own in learners.values() for learner in own], 1, rounds)
        heads |= {name: [learner.finished() for learner in own] for name, own in learners.items()}

    files = [
        ScoreFile(None, keyword, head) for own in heads.values() for keyword, head in zip(keywords, own, strict=True)
    ]
    found, _ = score_arrays(backbone, held_out, files, PassOptions())
    truths, misses = {keyword: Truth.of(held_out, keyword) for keyword in keywords}, []
    for file, scores in zip(files, found, strict=True):
        trials = truths[file.keyword].trials(scores.clips, scores.frames, scores.logits)
        misses.append(np.mean([trials.tight(rate).misses for rate in FA_PER_HOUR]))
    grid = [["Head", *(str(keyword).strip("<>") for keyword in keywords), "All"]]
    for name, own in zip(heads, np.reshape(misses, (len(heads), -1)), strict=True):
        grid.append([name, *(f"{value:.0f}" for value in [*own, own.sum()])])
    print(markdown_table(f"Misses, the mean over {FA_PER_HOUR[0]} to {FA_PER_HOUR[-1]} FA/h", grid, 1), end="")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
