"""Whether a threshold that was picked on dev gives the intended false alarms on test, and what it costs in misses.

Usage: python -m benchmarks.thresholds CHECKPOINT LISTS HEAD [HEAD …] [--fa_target 1] [--draws 100]

LISTS holds dev.list and test.list. The heads' keywords are also judged without a head, as the baseline. The rule of
`pick_threshold` stands beside the plain one, which takes the paper's operating point on dev's written scores.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.loader import load_backbone
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import DataList, read_list
from wakeheads.formats.markup import Table, as_markdown
from wakeheads.formats.scores import DECIMALS, ONE
from wakeheads.heads.files import load_head
from wakeheads.metrics import Trials, pick_threshold, to_logits
from wakeheads.metrics.resampling import units_of
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Truth
from wakeheads.stages.score import ScoreFile, score_arrays

BASELINE_GATE = 1e-3  # Lower frames are left out for speed, but for each clip's highest.
TAIL, PLAIN, ORACLE = "tail", "plain", "tight point on test"

Split = tuple[np.ndarray, np.ndarray]  # The clip numbers of dev, which may repeat, and of test.


class System(NamedTuple):
    """One detector's candidates for one keyword, in the order of their clips. `name` is shared between keywords."""

    name: str
    is_positive: np.ndarray
    seconds: np.ndarray
    clips: np.ndarray
    frames: np.ndarray
    logits: np.ndarray
    written: np.ndarray

    def trials(self, chosen: np.ndarray) -> tuple[Trials, Trials]:
        """Of some clips: on logits, and on the scores of a score file."""
        edges = np.searchsorted(self.clips, np.arange(len(self.seconds) + 1))
        counts = np.diff(edges)[chosen]
        clips = np.repeat(np.arange(len(chosen)), counts)
        rows = np.arange(counts.sum()) + (edges[chosen] - (counts.cumsum() - counts))[clips]
        labels = {"is_positive": self.is_positive[chosen], "seconds": self.seconds[chosen]}
        return (
            Trials.from_candidates(clips, self.frames[rows], self.logits[rows], **labels),
            Trials.from_candidates(clips, self.frames[rows], self.written[rows], **labels, decimals=DECIMALS),
        )


class Outcome(NamedTuple):
    fa_per_hour: float
    misses: int
    positives: int
    interval: tuple[float, float] | None = None


def score_systems(checkpoint: Path, data: DataList, head_files: Sequence[Path]) -> list[System]:
    backbone = load_backbone(checkpoint)
    heads = [load_head(path) for path in head_files]
    keywords = [Keyword(head.origin.keyword, head.origin.column) for head in heads]
    files = [ScoreFile(None, keyword, gate=BASELINE_GATE) for keyword in dict.fromkeys(keywords)]
    names = ["baseline"] * len(files)
    files += [ScoreFile(None, keyword, head) for keyword, head in zip(keywords, heads, strict=True)]
    names += [_name(head.record["args"]) for head in heads]
    found, _ = score_arrays(backbone, data, files, PassOptions())
    truths = {keyword: Truth.of(data, keyword) for keyword in set(keywords)}
    systems = []
    for name, file, own in zip(names, files, found, strict=True):
        truth, written = truths[file.keyword], own.millionths / ONE
        logits = own.logits if file.head else to_logits(written)  # As in a sweep.
        systems.append(System(name, truth.is_positive, truth.seconds, own.clips, own.frames, logits, written))
    return systems


def _name(arguments: dict) -> str:
    return f"{arguments['variant']} {arguments['loss']}" if "loss" in arguments else "fit"


def dev_resampled(speakers: np.ndarray, is_dev: np.ndarray, draws: int) -> Iterator[Split]:
    """Dev's speakers are drawn with replacement, and the test list stays."""
    random, dev = np.random.default_rng(0), np.flatnonzero(is_dev)
    distinct, members = np.unique(speakers[dev], return_inverse=True)
    for _ in range(draws):
        copies = np.bincount(random.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        yield np.repeat(dev, copies[members]), np.flatnonzero(~is_dev)


def dealt_anew(speakers: np.ndarray, dev_share: float, draws: int) -> Iterator[Split]:
    """Each speaker of either list goes to dev by chance, so that dev and test differ by nothing else."""
    random = np.random.default_rng(0)
    distinct, members = np.unique(speakers, return_inverse=True)
    for _ in range(draws):
        is_dev = (random.random(len(distinct)) < dev_share)[members]
        yield np.flatnonzero(is_dev), np.flatnonzero(~is_dev)


def judge(system: System, split: Split, fa_target: float) -> dict[str, Outcome]:
    """What test gives under each rule."""
    (dev, dev_written), (test, test_written) = map(system.trials, split)
    picked = pick_threshold(dev, fa_target)
    points = {
        TAIL: test.at(picked.logit),
        PLAIN: test_written.at(dev_written.paper(fa_target).threshold),
        ORACLE: test.tight(fa_target),
    }
    outcomes = {rule: Outcome(point.fa_per_hour, point.misses, point.positives) for rule, point in points.items()}
    outcomes[TAIL] = outcomes[TAIL]._replace(interval=(picked.low, picked.high))
    return outcomes


def table(caption: str, systems: Sequence[System], splits: Sequence[Split], fa_target: float) -> Table:
    """A row for each kind of detector and each rule, over its keywords and the splits."""
    outcomes: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    together: dict[str, list[Outcome]] = defaultdict(list)
    for system in systems:
        for split in splits:
            for rule, outcome in judge(system, split, fa_target).items():
                outcomes[system.name][rule].append(outcome)
                together[rule].append(outcome)
    grid = [["Detector", "Rule", "Median FA/h", "10% to 90%", "FRR %", "Under the interval %", "Over it %"]]
    for name, by_rule in (outcomes | {"all": together}).items():
        grid += [[name, rule, *_cells(own)] for rule, own in by_rule.items()]
    return Table(caption, grid, labels=2)


def _cells(outcomes: Sequence[Outcome]) -> list[str]:
    rates, misses, positives, intervals = zip(*outcomes, strict=True)
    low, median, high = np.quantile(rates, [0.1, 0.5, 0.9])
    cells = [f"{median:.2f}", f"{low:.2f} to {high:.2f}", f"{100 * sum(misses) / sum(positives):.1f}"]
    if None in intervals:
        return [*cells, "", ""]
    lows, highs = np.transpose(intervals)
    return [*cells, f"{100 * np.mean(lows > rates):.0f}", f"{100 * np.mean(highs < rates):.0f}"]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("lists", type=Path)
    parser.add_argument("heads", type=Path, nargs="+")
    parser.add_argument("--fa_target", type=float, default=1.0)
    parser.add_argument("--draws", type=int, default=100)
    arguments = parser.parse_args(words)

    dev, test = (read_list(arguments.lists / f"{name}.list") for name in ("dev", "test"))
    both = DataList(dev.path, [*dev.utterances, *test.utterances])
    systems = score_systems(arguments.checkpoint, both, arguments.heads)
    is_dev = np.arange(len(both)) < len(dev)
    speakers = units_of(both.keys, [utterance.spk for utterance in both.utterances])
    dev_share = systems[0].seconds[is_dev].sum() / systems[0].seconds.sum()
    designs = {
        "The lists as they are": [(np.flatnonzero(is_dev), np.flatnonzero(~is_dev))],
        "Dev's speakers resampled": list(dev_resampled(speakers, is_dev, arguments.draws)),
        "Both lists' speakers dealt anew": list(dealt_anew(speakers, dev_share, arguments.draws)),
    }
    for caption, splits in designs.items():
        caption += f": on test, for a target of {arguments.fa_target:g} FA/h"
        print(as_markdown([table(caption, systems, splits, arguments.fa_target)]), flush=True)


if __name__ == "__main__":
    main()
