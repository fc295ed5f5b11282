"""Training a backbone from a wekws config, whatever it is to recognise."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from wakeheads.backbones.config import Config
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.backbones.modules import KwsModel
from wakeheads.data.augment import Augmenter
from wakeheads.data.conditions import Sounds
from wakeheads.data.identity import files_identity
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.errors import InputError
from wakeheads.training.everyday import EverydayExamples
from wakeheads.training.examples import Examples, format_cmvn, front_ends, set_cmvn
from wakeheads.training.fine_tuning import LAYER_FILE_TYPE, is_layer_file, start_from_checkpoint, start_from_layer_file
from wakeheads.training.layer_network import LayerNetwork
from wakeheads.training.loop import FINAL, RESUME, Loss, Result, train_in_folder
from wakeheads.training.resume import refuse_finished_by_other_code
from wakeheads.training.saved_config import saved_config
from wakeheads.training.settings import RunOptions, TrainingSettings

log = logging.getLogger(__name__)

CONFIG, CMVN = "config.yaml", "global_cmvn"
FINAL_LAYERS = "final.npz"


class Labelled(NamedTuple):
    """`targets` has an entry for each utterance of the list. `fillers` draws its audio that has no keyword."""

    recordings: Recordings
    targets: Sequence[Any]
    fillers: Sounds | None = None


class BackboneTraining:
    """`names` are the outputs. `known` has the columns of those that the checkpoint to start from has too.

    The network is built at once, so that a bad config or checkpoint is refused before any audio is read.
    """

    def __init__(self, config: Config, options: RunOptions, names: Sequence[str], known: Mapping[str, int]) -> None:
        self.config, self.options, self.names = config, options, names
        self.settings = TrainingSettings.of(config, options)
        torch.manual_seed(options.seed)
        self.model = self._first_model(known)

    def _first_model(self, known: Mapping[str, int]) -> KwsModel | LayerNetwork:
        config, checkpoint, trained_layers = self.config, self.options.checkpoint, self.settings.trained_layers
        if checkpoint and is_layer_file(checkpoint):
            return start_from_layer_file(checkpoint, config, self.names, known, trained_layers)
        if config.model.backbone.type == LAYER_FILE_TYPE or trained_layers:
            raise InputError(f"{config.path}: is for fine-tuning a layer file; name one with --checkpoint")
        architecture = config.architecture(len(self.names))
        model = KwsModel(architecture, config.model.cmvn.norm_var, config.model.backbone.dropout)
        if checkpoint:
            start_from_checkpoint(model, checkpoint, config, self.names, known)
        return model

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
        self, train: Labelled, dev: Labelled, loss: Loss, folder: Path, files: dict[str, str], identity: Any
    ) -> Path:
        """Returns the trained model's path. The folder gets `files` too, and for wekws the config and the CMVN."""
        config, options, model = self.config, self.options, self.model
        noises = read_sounds(options.noise, config.features.sample_rate) if options.noise else None
        rooms = read_sounds(options.reverb, config.features.sample_rate) if options.reverb else None
        train_set, dev_set = self._examples(
            train, dev, noises=noises.sounds() if noises else None, rooms=rooms.sounds() if rooms else None
        )
        settings = self.settings.for_corpus(len(train_set.usable))
        final = folder / (FINAL_LAYERS if isinstance(model, LayerNetwork) else FINAL)
        refuse_finished_by_other_code(folder / RESUME, final, settings.plan.max_epoch)

        dataset = config.raw["dataset_conf"] | {"spec_aug": settings.augmentation.spec_aug}
        settled = {"dataset_conf": dataset, "model": config.raw["model"]}
        identity = [identity, settled, [sounds and sounds.fingerprint() for sounds in (noises, rooms)]]
        if options.checkpoint:
            identity += [files_identity([options.checkpoint]), settings.trained_layers]

        if isinstance(model, LayerNetwork):
            result = Result(
                FINAL_LAYERS, lambda path: write_layer_file(path, config.features, model.layers(), self.names)
            )
        else:
            assert model.global_cmvn
            cmvn = format_cmvn(model.global_cmvn) if options.checkpoint else set_cmvn(model.global_cmvn, train_set)
            files = files | {CMVN: cmvn, CONFIG: saved_config(config, settings, len(self.names), folder / CMVN)}
            result = None
        plan, gpu, workers = settings.plan, options.gpu, options.num_workers
        return train_in_folder(model, loss, train_set, dev_set, plan, folder, files, identity, gpu, workers, result)

    def _examples(
        self, train: Labelled, dev: Labelled, noises: Sounds | None, rooms: Sounds | None
    ) -> tuple[Examples, Examples]:
        settings, features = self.settings, self.config.features
        augmenter = Augmenter(settings.augmentation, features.sample_rate, train.fillers, noises, rooms)
        for_training: Callable[..., Examples] = Examples
        for_dev = for_training
        if settings.everyday:
            in_rooms = partial(EverydayExamples, everyday=settings.everyday, surroundings=augmenter.surroundings)
            for_training, for_dev = partial(in_rooms, is_training=True), partial(in_rooms, is_training=False)
        warps = front_ends(features, settings.warps)
        train_set = for_training(train.recordings, train.targets, warps, augmenter, self.config.dither)
        dev_set = for_dev(dev.recordings, dev.targets, front_ends(features, None))
        for examples in (train_set, dev_set):
            path = examples.recordings.data.path
            if not len(examples.usable):
                raise InputError(f"{path}: no clip is as long as one frame; check its audio")
            if too_short := len(examples.recordings) - len(np.unique(examples.usable)):
                log.warning("%s: %d clip(s) are shorter than one frame and teach nothing", path, too_short)
        return train_set, dev_set
