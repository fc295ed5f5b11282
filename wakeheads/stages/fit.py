"""A head for rooms on a frozen backbone, with its threshold, in one step."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from wakeheads.backbones.backbone import Backbone
from wakeheads.data.audio import UnreadableAudio, find_unreadable
from wakeheads.data.keywords import Keyword, label_columns, positives
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings
from wakeheads.heads import Head
from wakeheads.heads.fit.augmented import AugmentedClips
from wakeheads.heads.fit.learner import Learner, Method
from wakeheads.heads.fit.rounds import run_rounds
from wakeheads.heads.fit.verified import VerifierLearner, VerifierMethod, add_verifiers
from wakeheads.heads.verifier.whisper import Whisper
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.score import Judged, with_thresholds
from wakeheads.stages.verify import end_of_excerpt


def clips_of(backbone: Backbone, data: DataList, keywords: Sequence[Keyword], options: PassOptions) -> AugmentedClips:
    labels = label_columns(data, backbone.dictionary.columns)
    for keyword in keywords:
        labels[positives(data, keyword)] = keyword.column
    workers = options.num_workers
    recordings = Recordings(
        data,
        backbone.sample_rate,
        workers,
        options.skip_unreadable,
        may_cut=labels < 0,
        channel=backbone.engine.channel,
    )
    for keyword in keywords:
        positives(data.without(recordings.skipped), keyword)
    return AugmentedClips(backbone, recordings, labels[recordings.rows], workers)


def train_fitted(
    backbone: Backbone, train: DataList, keywords: Sequence[Keyword], seed: int, options: PassOptions
) -> tuple[list[Head], list[str]]:
    """Each keyword's head, still without a threshold; and the skipped keys."""
    clips = clips_of(backbone, train, keywords, options)
    return _fitted(clips, keywords, seed), list(clips.recordings.skipped)


def train_verified(
    backbone: Backbone,
    train: DataList,
    fitted: Sequence[tuple[Keyword, Head]],
    whisper: Whisper,
    seed: int,
    options: PassOptions,
) -> tuple[list[Head], list[str]]:
    """Each fitted head with a verifier behind it, still without a threshold; and the skipped keys."""
    clips = clips_of(backbone, train, [keyword for keyword, _ in fitted], options)
    return _verified(clips, fitted, whisper, seed), list(clips.recordings.skipped)


def _fitted(clips: AugmentedClips, keywords: Sequence[Keyword], seed: int) -> list[Head]:
    backbone, method, learners = clips.backbone, Method(), []
    for keyword in keywords:
        assert keyword.column is not None
        learners.append(Learner(keyword.column, backbone.hidden_dim, backbone.frame_seconds, method))
    run_rounds(clips, learners, seed)
    record = {"loss_type": "ce", "select": "last", "args": {**asdict(method), "seed": seed}}
    return [
        replace(learner.finished(), origin=backbone.origin(keyword, method.gate), record=record)
        for keyword, learner in zip(keywords, learners, strict=True)
    ]


def _verified(clips: AugmentedClips, fitted: Sequence[tuple[Keyword, Head]], whisper: Whisper, seed: int) -> list[Head]:
    backbone, method, learners = clips.backbone, VerifierMethod(), []
    for keyword, head in fitted:
        assert keyword.column is not None
        args = head.record["args"] | {"verifier": {**asdict(method), "whisper": whisper.digest}}
        proposer = replace(head, record=head.record | {"args": args})
        learners.append(VerifierLearner(proposer, keyword.column, backbone.frame_seconds, method))
    return list(add_verifiers(clips, learners, whisper, partial(end_of_excerpt, backbone.engine), seed))


def fit_heads(
    backbone: Backbone,
    train: DataList,
    dev: DataList,
    keywords: Sequence[Keyword],
    fa_target: float,
    seed: int,
    options: PassOptions,
    window_shift: int | None = None,
    whisper: Whisper | None = None,
) -> tuple[list[Judged], list[str]]:
    """Each keyword's head and how it does on dev, which sets only the threshold; and the skipped keys.

    With `whisper`, each head has it as its verifier.
    """
    for keyword in keywords:  # Fail now rather than after training.
        positives(dev, keyword)
    try:
        clips = clips_of(backbone, train, keywords, options)
    except UnreadableAudio as error:
        in_dev = find_unreadable(dev, options.num_workers, backbone.engine.channel)
        raise UnreadableAudio([*error.problems, *in_dev.values()]) from None
    pairs = list(zip(keywords, _fitted(clips, keywords, seed), strict=True))
    if whisper:
        pairs = list(zip(keywords, _verified(clips, pairs, whisper, seed), strict=True))
    judged, skipped_in_dev = with_thresholds(backbone, dev, pairs, fa_target, options, window_shift)
    fitted = []
    for own in judged:
        record = own.head.record | {
            "dev_frr": own.point.frr,
            "args": own.head.record["args"] | {"fa_target": fa_target},
        }
        fitted.append(own._replace(head=replace(own.head, record=record)))
    return fitted, [*clips.recordings.skipped, *skipped_in_dev]
