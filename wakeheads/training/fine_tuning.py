"""Starting from a trained model. Outputs that it already has keep their weights, and new ones start afresh."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.layer_file import read_layer_file
from wakeheads.backbones.modules import KwsModel
from wakeheads.errors import InputError
from wakeheads.training.layer_network import LayerNetwork

log = logging.getLogger(__name__)

LAYER_FILE_TYPE = "layer_file"  # A config's backbone type, when the network comes from the checkpoint alone.


def is_layer_file(checkpoint: Path | None) -> bool:
    return checkpoint is not None and checkpoint.suffix == ".npz"


def start_from_checkpoint(
    model: KwsModel, path: Path, config: Config, names: Sequence[str], columns: Mapping[str, int]
) -> None:
    """`names` are the model's outputs, and `columns` the checkpoint's, as far as they are known."""
    checkpoint = Checkpoint(path)
    checkpoint.front_end(config)  # Refuses features that do not fit.
    trained = checkpoint.model(config).state_dict()
    weight, bias = (trained.pop(f"classifier.linear.{name}") for name in ("weight", "bias"))
    model.load_state_dict(model.state_dict() | trained)
    _keep_known_outputs(model.classifier["linear"], weight, bias, names, columns)


def start_from_layer_file(
    path: Path, config: Config, names: Sequence[str], columns: Mapping[str, int], trained_layers: int | None
) -> LayerNetwork:
    backbone = read_layer_file(path)
    engine = backbone.exportable()
    if engine.settings != config.features:
        raise InputError(f"{config.path}: its front end is not that of {path}; give it {engine.settings}")
    if config.model.backbone.type != LAYER_FILE_TYPE:
        cause = f"describes a network of its own, but {path} brings one"
        raise InputError(f"{config.path}: {cause}; set the backbone's type to {LAYER_FILE_TYPE}")
    *body, last = engine.network.layers
    if len(last.weight) > 1:
        raise InputError(f"{path}: cannot be trained, as its last layer is a convolution; name another model")
    output = nn.Linear(last.inputs, len(names))
    weight, bias = torch.tensor(last.weight[0].T), torch.tensor(last.bias)
    _keep_known_outputs(output, weight, bias, names, backbone.dictionary.columns or columns)
    last = replace(last, weight=output.weight.detach().T[None].numpy(), bias=output.bias.detach().numpy())
    try:
        return LayerNetwork([*body, last], trained_layers)
    except ValueError as error:
        raise InputError(f"{path}: cannot be trained, as {error}; name a wekws checkpoint") from None


def _keep_known_outputs(
    output: nn.Module, weight: Tensor, bias: Tensor, names: Sequence[str], columns: Mapping[str, int]
) -> None:
    state, kept = output.state_dict(), 0
    for row, name in enumerate(names):
        if columns.get(name, len(weight)) < len(weight):
            state["weight"][row], state["bias"][row] = weight[columns[name]], bias[columns[name]]
            kept += 1
    log.info("%d of %d outputs keep the checkpoint's weights", kept, len(names))
