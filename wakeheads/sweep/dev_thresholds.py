"""The paper's operating point on dev for each system, without a second pass over all of dev.

The dev pool holds a peak of every negative. Only those that reach the gate, and the few highest that
do not, can decide a threshold, so only they are scored.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from wakeheads.backbones.loader import Backbone
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList
from wakeheads.formats.pools import Pool
from wakeheads.heads.head import Head
from wakeheads.heads.pools import highest_peaks
from wakeheads.metrics.operating_points import alarm_budget
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Tally, Truth, read_trials
from wakeheads.stages.score import ScoreFile, score
from wakeheads.sweep.recipe import Recipe


def dev_thresholds(
    backbone: Backbone,
    dev: DataList,
    pools: Mapping[Keyword, Pool],
    systems: Sequence[tuple[Keyword, Path | Head | None]],
    recipe: Recipe,
    options: PassOptions,
) -> list[int]:
    """`dev` holds the pools' utterances, in their order. A system is a keyword and its head, if any."""
    truths, budgets, deciding = {}, {}, np.zeros(len(dev), bool)
    for keyword, pool in pools.items():
        truth = truths[keyword] = Truth.of(dev, keyword)
        budgets[keyword], peaks = alarm_budget(recipe.fa_target, truth.hours), highest_peaks(pool)
        peaks[truth.is_positive] = -1
        count = (peaks >= np.float32(recipe.pre_thresh)).sum() + budgets[keyword] + 1
        deciding[np.argsort(-peaks, kind="stable")[:count]] = True

    subset = DataList(dev.path, [dev.utterances[place] for place in np.flatnonzero(deciding)])
    truths = {k: Truth(subset, k, truth.is_positive[deciding], truth.seconds[deciding]) for k, truth in truths.items()}
    thresholds = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.score") for i in range(len(systems))]
        score(backbone, subset, [ScoreFile(path, *own) for path, own in zip(paths, systems, strict=True)], options)
        for path, (keyword, _head) in zip(paths, systems, strict=True):
            tally = Tally(truths[keyword], budgets[keyword], recipe.window_shift, backbone.frame_seconds)
            thresholds.append(read_trials(path, [tally])[0].thresholds(budgets[keyword])[0])
    return thresholds
