"""The one loader: a checkpoint and whatever describes it, to something that runs."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.checkout import CheckoutEngine, build_with_checkout
from wakeheads.backbones.engines.compiled import CompiledEngine, Readout
from wakeheads.backbones.engines.device import TorchEngine, TorchFrontEnd, choose_device
from wakeheads.backbones.engines.fold import fold
from wakeheads.backbones.engines.interface import Engine
from wakeheads.backbones.layer_file import read_layer_file
from wakeheads.backbones.modules import KwsModel
from wakeheads.backbones.probe import digest_of
from wakeheads.data.keywords import find_dictionary
from wakeheads.errors import InputError
from wakeheads.formats.user_code import run_user_file
from wakeheads.frontend.settings import FeatureSettings

log = logging.getLogger(__name__)


def build_engine(
    model: KwsModel, settings: FeatureSettings, readout: Readout | None, device: torch.device, pin_memory: bool = False
) -> Engine:
    if device.type == "cpu":
        return CompiledEngine(settings, fold(model), readout)
    return TorchEngine(model, TorchFrontEnd(settings, device, pin_memory), readout)


def load_backbone(
    checkpoint: str | Path,
    config: str | Path | None = None,
    dictionary: str | Path | None = None,
    wekws: str | Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
) -> Backbone:
    """A wekws checkpoint, a layer file (.npz), or a Python file (.py) that sets `backbone`.

    Without `config`, a config.yaml beside the checkpoint is used if there is one. `wekws` is a checkout whose
    code builds the model, and `gpu` is a GPU's number.
    """
    path = Path(checkpoint)
    config, dictionary, wekws = (Path(name) if name else None for name in (config, dictionary, wekws))
    if path.suffix not in (".py", ".npz"):
        return _load_checkpoint(path, config, dictionary, wekws, gpu, pin_memory)
    if config or wekws or gpu >= 0:
        raise InputError(f"{path}: is not a wekws checkpoint; leave out --config, --wekws and --gpu")
    backbone = _load_python_file(path) if path.suffix == ".py" else read_layer_file(path)
    if not backbone.dictionary.columns:
        return replace(backbone, dictionary=find_dictionary(dictionary, path))
    if dictionary and find_dictionary(dictionary).columns != backbone.dictionary.columns:
        raise InputError(f"{dictionary}: disagrees with the keywords that {path} names; leave out --dict")
    return backbone


def _load_python_file(path: Path) -> Backbone:
    backbone = run_user_file(path).get("backbone")
    if not isinstance(backbone, Backbone):
        raise InputError(f"{path}: defines no backbone; end it with backbone = wakeheads.Backbone.from_callable(...)")
    named = replace(backbone.dictionary, path=path) if backbone.dictionary.columns else backbone.dictionary
    code = digest_of(backbone.code.encode(), path.read_bytes())
    return replace(backbone, path=path, dictionary=named, files=(path, *backbone.files), code=code)


def _load_checkpoint(
    checkpoint: Path, config: Path | None, dictionary: Path | None, wekws: Path | None, gpu: int, pin_memory: bool
) -> Backbone:
    device, weights = choose_device(gpu), Checkpoint(checkpoint)
    if config is None and (beside := checkpoint.with_name("config.yaml")).is_file():
        config = beside
    readout = weights.text_keywords()
    conf = Config(config, "gtc" if readout else "max_pooling") if config else None
    settings = weights.front_end(conf)
    engine: Engine
    code = ""
    if wekws:
        if conf is None or readout:
            raise InputError(f"{checkpoint}: --wekws builds a max-pooling model from its config; pass both")
        engine = CheckoutEngine(build_with_checkout(wekws, weights, conf, settings.dim), settings, device, wekws)
        code = digest_of(*(path.read_bytes() for path in (conf.path, *sorted(wekws.glob("wekws/model/**/*.py")))))
    else:
        engine = build_engine(weights.model(conf), settings, readout, device, pin_memory)
    if conf is None:
        log.info("%s has no config: taking %s, and variance normalisation", checkpoint, settings)
    front_end = f"{settings}{'' if conf is None or conf.model.cmvn.norm_var else ', no norm_var'}"
    found = find_dictionary(dictionary, checkpoint)
    files = tuple(path for path in (checkpoint, config, found.path) if path)
    return Backbone(checkpoint, engine, found, weights.digest(), front_end, files, code)
