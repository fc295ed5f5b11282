"""The best head that we can make for a frozen backbone, with its threshold, in one step."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from wakeheads.backbones.frames import Frames
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.data.audio import UnreadableAudio, find_unreadable
from wakeheads.data.keywords import Keyword, label_columns, positives
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings
from wakeheads.errors import InputError
from wakeheads.heads.fit.copies import Copies, Kind
from wakeheads.heads.fit.learner import Bags, Learner, Method
from wakeheads.heads.head import Head
from wakeheads.metrics.operating_points import OperatingPoint, alarm_budget
from wakeheads.parallel import progress, thread_map
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.evaluate import Tally, Truth, read_trials
from wakeheads.stages.score import scratch_scores

if TYPE_CHECKING:
    from wakeheads.backbones.loader import Backbone

ROUNDS: tuple[Kind, ...] = ("clean", *("speed", "warp") * 6)
REFITS = (1, 2, 4, 8)  # Not after the clean copy alone: the backbone has memorised it, which would mislead the mining.


def copies_of(backbone: "Backbone", data: DataList, keywords: Sequence[Keyword], options: PassOptions) -> Copies:
    labels = label_columns(data, backbone.dictionary.columns)
    for keyword in keywords:
        labels[positives(data, keyword)] = keyword.column
    rate = backbone.engine.settings.sample_rate
    recordings = Recordings(data, rate, options.num_workers, options.skip_unreadable, may_cut=labels < 0)
    return Copies(backbone.engine, recordings, labels[recordings.owners], options.num_workers)


def run_rounds(copies: Copies, learners: Sequence[Learner], seed: int, rounds: Sequence[Kind] = ROUNDS) -> None:
    """The learners share the backbone passes, and none affects another."""
    chosen = [copies.choose(kind, (seed, number)) for number, kind in enumerate(rounds)]
    with progress("fit", sum(map(len, chosen)), "clip") as bar:

        def pick(frames: Frames) -> list[Bags]:
            bar.update(len(frames.segments))
            return [learner.pick(frames) for learner in learners]

        for number, (kind, clips) in enumerate(zip(rounds, chosen, strict=True)):
            picked = zip(*copies.scan(clips, kind, (seed, number), pick), strict=True)
            for learner, bags in zip(learners, picked, strict=True):
                learner.add(bags, clips, kind == "clean")
            if number in REFITS or number == len(rounds) - 1:
                list(thread_map(Learner.refit, learners, copies.workers))
    if not all(list(thread_map(Learner.refit, learners, copies.workers))):
        cause = "the backbone's posterior is 0 for all its keyword clips, or for all the others"
        raise InputError(f"{copies.recordings.data.path}: {cause}; check the keyword and the checkpoint")


def fit_heads(
    backbone: "Backbone",
    train: DataList,
    dev: DataList,
    keywords: Sequence[Keyword],
    fa_target: float,
    seed: int,
    options: PassOptions,
    shift: int = WINDOW_SHIFT,
) -> tuple[list[tuple[Head, OperatingPoint]], list[str]]:
    """For each keyword its head and how that does on dev, which sets only the threshold; and the skipped keys."""
    for keyword in keywords:
        positives(dev, keyword)
    try:
        copies, method, learners = copies_of(backbone, train, keywords, options), Method(), []
    except UnreadableAudio as error:
        raise UnreadableAudio([*error.problems, *find_unreadable(dev, options.num_workers).values()]) from None
    for keyword in keywords:
        assert keyword.column is not None
        learners.append(Learner(keyword.column, backbone.engine.hidden_dim, copies.labels == keyword.column, method))
    run_rounds(copies, learners, seed)

    record = {"loss_type": "ce", "select": "last", "args": {**asdict(method), "seed": seed, "fa_target": fa_target}}
    heads = [
        replace(learner.finished(), origin=backbone.origin(k, method.gate))
        for k, learner in zip(keywords, learners, strict=True)
    ]
    fitted = []
    with scratch_scores(backbone, dev, list(zip(keywords, heads, strict=True)), options) as (paths, skipped):
        for path, keyword, head in zip(paths, keywords, heads, strict=True):
            truth = Truth.of(dev.without(skipped), keyword)
            tally = Tally(truth, alarm_budget(fa_target, truth.hours), shift, backbone.frame_seconds)
            point = read_trials(path, [tally])[0].paper(fa_target)
            figures = {"dev_frr": point.misses / point.positives}
            fitted.append((replace(head, threshold=point.threshold, record=record | figures), point))
    return fitted, [*copies.recordings.skipped, *skipped]
