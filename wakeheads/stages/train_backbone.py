"""A wake-word backbone, by wekws's max-pooling recipe."""

import logging
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor, nn

from wakeheads.backbones.config import Config
from wakeheads.data.keywords import Dictionary, Keyword, dictionary_in, format_dictionary, label_columns, positives
from wakeheads.data.labels import FILLER, canonical, is_tag, label_texts, names_no_keyword, refuse_ambiguous
from wakeheads.data.lists import DataList
from wakeheads.data.words import LONGEST_WORD_SECONDS
from wakeheads.errors import InputError
from wakeheads.frontend.timing import to_frames
from wakeheads.training.backbone import BackboneTraining, Labelled
from wakeheads.training.examples import FeatureBatch
from wakeheads.training.loop import Loss
from wakeheads.training.losses import early_peak_loss, max_pooling_loss
from wakeheads.training.settings import RunOptions

log = logging.getLogger(__name__)

MAX_KEYWORDS = 100
QUIET_SHARE, PEAK_FROM_SHARE = 0.3, 0.7  # Of a word.
PEAK_UNTIL_SECONDS = 0.25  # After its end.


def train_backbone(
    config: Config,
    train: DataList,
    dev: DataList,
    dictionary: Dictionary,
    model_dir: Path,
    min_duration: int,
    options: RunOptions,
) -> Path:
    """Without a dictionary file, each label of the train list but the fillers' is a keyword, in sorted order."""
    names = keyword_names(train, dictionary)
    columns = {name: column for column, name in enumerate(names)}
    _require_both_classes(train, columns)
    log.info("config %s; keywords %s, from %s", config.path, " ".join(names), dictionary.path or train.path)
    known = dictionary_in(options.checkpoint.with_name("dict")) if options.checkpoint else None
    training = BackboneTraining(config, options, names, known.columns if known else {})
    train_set, dev_set = (_labelled(training, data, columns) for data in (train, dev))
    _require_both_classes(train.without(train_set.recordings.skipped), columns)
    frame_seconds = config.features.frame_seconds
    if training.settings.everyday:
        loss = word_end_loss(frame_seconds)
    else:
        loss = wekws_loss(to_frames(min_duration, frame_seconds))
    files = {f"dict/{name}": text for name, text in format_dictionary(names).items()}
    return training.run(train_set, dev_set, loss, model_dir, files, (names, min_duration))


def _require_both_classes(data: DataList, columns: dict[str, int]) -> None:
    for name, column in columns.items():
        positives(data, Keyword(name, column, frozenset(columns)))


def _labelled(training: BackboneTraining, data: DataList, columns: dict[str, int]) -> Labelled:
    labels = label_columns(data, columns)
    if labels.max() >= len(columns):
        raise InputError(f"{data.path}: has the label {labels.max()}, which the dictionary lacks; add it")
    recordings = training.recordings(data, may_cut=labels < 0)
    if (labels >= 0).any() and (labels[recordings.rows] < 0).all():
        raise InputError(f"{data.path}: none of its keywords' audio can be read; repair it")
    return Labelled(recordings, labels.tolist(), fillers=recordings.sounds(labels[recordings.rows] < 0))


def wekws_loss(min_duration: int) -> Loss:
    """A keyword may peak anywhere after its clip's first `min_duration` frames."""

    def loss(model: nn.Module, batch: FeatureBatch) -> Tensor:
        logits, _ = model(batch.features, batch.clips)
        labels = torch.tensor(batch.targets, device=logits.device)
        earliest = batch.starts + (min_duration if model.training else 0)
        return max_pooling_loss(logits, batch.clips, labels, earliest)

    return loss


def word_end_loss(frame_seconds: float) -> Loss:
    """A keyword must peak near its end, when all of it has been heard, and not in its first part."""

    def loss(model: nn.Module, batch: FeatureBatch) -> Tensor:
        logits, _ = model(batch.features, batch.clips)
        labels = torch.tensor(batch.targets, device=logits.device)
        lengths = batch.ends - batch.starts
        lengths = torch.where(lengths * frame_seconds <= LONGEST_WORD_SECONDS, lengths, 0)
        earliest = batch.starts + (lengths * PEAK_FROM_SHARE).long()
        latest = batch.ends + round(PEAK_UNTIL_SECONDS / frame_seconds)
        quiet_until = batch.starts + (lengths * QUIET_SHARE).long()
        at_the_end = max_pooling_loss(logits, batch.clips, labels, earliest, latest)
        return at_the_end + early_peak_loss(logits, batch.clips, labels, quiet_until)

    return loss


def keyword_names(train: DataList, dictionary: Dictionary) -> list[str]:
    """By column."""
    if dictionary.path:
        if not dictionary.columns or sorted(dictionary.columns.values()) != list(range(len(dictionary.columns))):
            raise InputError(f"{dictionary.path}: its keywords are not numbered 0, 1, 2, …; number them so")
        return sorted(dictionary.columns, key=dictionary.columns.__getitem__)
    texts, counts = label_texts(train), Counter[str | int]()
    for text, count in texts.items():
        counts[canonical(text)] += count
    labels = [label for label, _ in counts.most_common() if not names_no_keyword(label)]
    names = [label for label in labels if isinstance(label, str)]
    if 0 < len(names) == len(labels) <= MAX_KEYWORDS:
        for rank, name in enumerate([FILLER, *names]):  # Of two spellings, the rarer is in doubt.
            refuse_ambiguous(train, [name], known=names[:rank])
        tagged = {canonical(text) for text in texts if is_tag(text)} & set(names)
        if len(tagged) in (0, len(names)):  # Beside tags, plain words may be transcripts.
            return sorted(names)
    raise InputError(f"{train.path}: its labels do not name the keywords; name the dictionary with --dict")
