"""The classifiers by name. Each maps (batch, 98 frames, features) to (batch, classes) logits."""

from collections.abc import Callable
from functools import partial

from torch import nn

from wakeheads.commands.bc_resnet import BcResNet
from wakeheads.commands.gru_attention import GruAttention
from wakeheads.commands.kwt import KeywordTransformer
from wakeheads.commands.mdtc import build_mdtc
from wakeheads.commands.tc_resnet import TcResNet
from wakeheads.errors import InputError

CLASSIFIERS: dict[str, Callable[[int, int], nn.Module]] = {
    "tc-resnet8": partial(TcResNet, widths=(24, 32, 48)),
    "tc-resnet14": partial(TcResNet, widths=(24, 24, 32, 32, 48, 48)),
    "gru-attention": GruAttention,
    "mdtc": build_mdtc,
    "kwt-1": partial(KeywordTransformer, heads=1),
    "kwt-3": partial(KeywordTransformer, heads=3),
    **{f"bc-resnet-{scale:g}": partial(BcResNet, scale=scale) for scale in (1, 1.5, 2, 3, 4, 5, 6, 7, 8)},
}


def build_classifier(name: str, num_classes: int, input_dim: int = 40) -> nn.Module:
    if name not in CLASSIFIERS:
        raise InputError(f"there is no classifier {name}; choose from {', '.join(CLASSIFIERS)}")
    return CLASSIFIERS[name](input_dim, num_classes)
