"""Training a backbone from a wekws config, whatever it is to recognise."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from wakeheads.backbones.config import Config
from wakeheads.backbones.modules import KwsModel
from wakeheads.data.augment import Augmenter
from wakeheads.data.conditions import Sounds, Surroundings
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.errors import InputError
from wakeheads.training.everyday import EverydayExamples
from wakeheads.training.examples import Examples, front_ends, set_cmvn
from wakeheads.training.loop import Loss, train_in_folder
from wakeheads.training.saved_config import saved_config
from wakeheads.training.settings import RunOptions, TrainingSettings

log = logging.getLogger(__name__)

CONFIG, CMVN = "config.yaml", "global_cmvn"


class Labelled(NamedTuple):
    """`targets` has an entry for each utterance of the list. `fillers` draws its audio that has no keyword."""

    recordings: Recordings
    targets: Sequence[Any]
    fillers: Sounds | None = None


class BackboneTraining:
    def __init__(self, config: Config, options: RunOptions) -> None:
        self.config, self.options = config, options
        self.settings = TrainingSettings.of(config, options)

    def recordings(self, data: DataList, may_cut: np.ndarray | None = None) -> Recordings:
        return Recordings(
            data,
            self.config.features.sample_rate,
            self.options.num_workers,
            self.options.skip_unreadable,
            may_cut=may_cut,
            longest=self.settings.longest_filler_seconds,
            channel=self.config.channel,
        )

    def run(
        self,
        train: Labelled,
        dev: Labelled,
        outputs: int,
        loss: Loss,
        folder: Path,
        files: dict[str, str],
        identity: Any,
    ) -> None:
        """The folder gets `files`, the config, the CMVN and final.pt."""
        config, options, rate = self.config, self.options, self.config.features.sample_rate
        noises = read_sounds(options.noise, rate) if options.noise else None
        rooms = read_sounds(options.reverb, rate) if options.reverb else None
        train_set, dev_set = self._examples(train, dev, noises and noises.sounds(), rooms and rooms.sounds())

        torch.manual_seed(options.seed)
        model = KwsModel(config.architecture(outputs), config.model.cmvn.norm_var, config.model.backbone.dropout)
        assert model.global_cmvn
        files = {
            **files,
            CMVN: set_cmvn(model.global_cmvn, train_set),
            CONFIG: saved_config(config, self.settings, outputs, folder / CMVN),
        }
        dataset = config.raw["dataset_conf"] | {"spec_aug": self.settings.augmentation.spec_aug}
        settled = {"dataset_conf": dataset, "model": config.raw["model"]}
        identity = (identity, settled, [sounds and sounds.fingerprint() for sounds in (noises, rooms)])
        plan = self.settings.plan
        train_in_folder(
            model, loss, train_set, dev_set, plan, folder, files, identity, options.gpu, options.num_workers
        )

    def _examples(
        self, train: Labelled, dev: Labelled, noises: Sounds | None, rooms: Sounds | None
    ) -> tuple[Examples, Examples]:
        settings, features = self.settings, self.config.features
        surroundings = Surroundings(features.sample_rate, train.fillers, noises, rooms)
        augmenter = Augmenter(settings.augmentation, features.sample_rate, train.fillers, noises, rooms)
        of_train = (
            train.recordings,
            train.targets,
            front_ends(features, settings.warps),
            augmenter,
            self.config.dither,
        )
        of_dev = (dev.recordings, dev.targets, front_ends(features, None))
        if settings.everyday:
            train_set: Examples = EverydayExamples(
                *of_train, everyday=settings.everyday, surroundings=surroundings, is_training=True
            )
            dev_set: Examples = EverydayExamples(
                *of_dev, everyday=settings.everyday, surroundings=surroundings, is_training=False
            )
        else:
            train_set, dev_set = Examples(*of_train), Examples(*of_dev)
        for examples in (train_set, dev_set):
            path = examples.recordings.data.path
            if not len(examples.usable):
                raise InputError(f"{path}: no clip is as long as one frame; check its audio")
            if too_short := len(examples.recordings) - len(np.unique(examples.usable)):
                log.warning("%s: %d clip(s) are shorter than one frame and teach nothing", path, too_short)
        return train_set, dev_set
