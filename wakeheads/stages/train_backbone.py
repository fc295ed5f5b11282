"""A wake-word backbone, by wekws's max-pooling recipe."""

from pathlib import Path

import torch
from torch import Tensor, nn

from wakeheads.backbones.config import Config
from wakeheads.data.keywords import (
    FILLER,
    Dictionary,
    Keyword,
    distinct_labels,
    format_dictionary,
    label_columns,
    positives,
)
from wakeheads.data.lists import DataList
from wakeheads.errors import InputError
from wakeheads.training.examples import Batch
from wakeheads.training.job import Job, RunOptions
from wakeheads.training.losses import max_pooling_loss

MAX_KEYWORDS = 100


def train_backbone(
    config: Config,
    train: DataList,
    dev: DataList,
    dictionary: Dictionary,
    model_dir: Path,
    min_duration: int,
    options: RunOptions,
) -> None:
    """Without a dictionary file, each label of the train list but the filler is a keyword, in sorted order."""
    names = keyword_names(train, dictionary)
    columns = {name: column for column, name in enumerate(names)}
    for name, column in columns.items():
        positives(train, Keyword(name, column))
    job, labelled = Job(config, options), []
    config.architecture(len(names))  # Refuse a bad config before any audio is read.
    for data in (train, dev):
        labels = label_columns(data, columns)
        if labels.max() >= len(names):
            raise InputError(f"{data.path}: has the label {labels.max()}, which the dictionary lacks; add it")
        labelled.append((job.recordings(data, may_cut=labels < 0), labels.tolist()))

    def loss(model: nn.Module, batch: Batch) -> Tensor:
        logits, _ = model(batch.features, batch.clips)
        earliest = batch.lead_in + (min_duration if model.training else 0)
        return max_pooling_loss(logits, batch.clips, torch.tensor(batch.targets, device=logits.device), earliest)

    recordings = labelled[0][0]
    fillers = recordings.sounds(label_columns(train, columns)[recordings.owners] < 0)
    files = {f"dict/{name}": text for name, text in format_dictionary(names).items()}
    job.run(labelled[0], labelled[1], len(names), loss, model_dir, files, (names, min_duration), fillers)


def keyword_names(train: DataList, dictionary: Dictionary) -> list[str]:
    """By column."""
    if dictionary.path:
        if not dictionary.columns or sorted(dictionary.columns.values()) != list(range(len(dictionary.columns))):
            raise InputError(f"{dictionary.path}: its keywords are not numbered 0, 1, 2, …; number them so")
        return sorted(dictionary.columns, key=dictionary.columns.__getitem__)
    labels = [label for label in distinct_labels(train) if label not in (FILLER, -1)]
    if not 0 < len(labels) <= MAX_KEYWORDS or any(isinstance(label, int) for label in labels):
        raise InputError(f"{train.path}: its labels do not name the keywords; name the dictionary with --dict")
    return sorted(map(str, labels))
