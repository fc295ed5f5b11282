"""The one loader: a checkpoint and whatever describes it, to something that runs."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.checkout import CheckoutEngine, build_with_checkout
from wakeheads.backbones.engines.compiled import CompiledEngine, Engine, Readout
from wakeheads.backbones.engines.device import TorchEngine, TorchFrontEnd, choose_device
from wakeheads.backbones.engines.fold import fold
from wakeheads.backbones.modules import KwsModel
from wakeheads.data.keywords import Dictionary, Keyword, find_dictionary
from wakeheads.errors import InputError
from wakeheads.formats.origin import Origin
from wakeheads.frontend.settings import FeatureSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backbone:
    path: Path
    engine: Engine
    dictionary: Dictionary
    digest: str
    front_end: str

    @property
    def frame_seconds(self) -> float:
        return self.engine.settings.frame_seconds

    def origin(self, keyword: Keyword, gate: float) -> Origin:
        assert keyword.column is not None
        return Origin(self.digest, self.front_end, keyword.name, keyword.column, gate)


def build_engine(
    model: KwsModel, settings: FeatureSettings, readout: Readout | None, device: torch.device, pin_memory: bool = False
) -> Engine:
    if device.type == "cpu":
        return CompiledEngine(settings, fold(model), readout)
    return TorchEngine(model, TorchFrontEnd(settings, device, pin_memory), readout)


def load_backbone(
    checkpoint: Path,
    config: Path | None = None,
    dictionary: Path | None = None,
    wekws: Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
) -> Backbone:
    """Without `config`, a config.yaml beside the checkpoint is used if there is one."""
    device, weights = choose_device(gpu), Checkpoint(checkpoint)
    if config is None and (beside := checkpoint.with_name("config.yaml")).is_file():
        config = beside
    readout = weights.text_keywords()
    conf = Config(config, "gtc" if readout else "max_pooling") if config else None
    settings = weights.front_end(conf)
    engine: Engine
    if wekws:
        if conf is None or readout:
            raise InputError(f"{checkpoint}: --wekws builds a max-pooling model from its config; pass both")
        engine = CheckoutEngine(build_with_checkout(wekws, weights, conf, settings.dim), settings, device, wekws)
    else:
        engine = build_engine(weights.model(conf), settings, readout, device, pin_memory)
    if conf is None:
        log.info("%s has no config: taking %s, and variance normalisation", checkpoint, settings)
    front_end = f"{settings}{'' if conf is None or conf.model.cmvn.norm_var else ', no norm_var'}"
    return Backbone(checkpoint, engine, find_dictionary(dictionary, checkpoint), weights.digest(), front_end)
