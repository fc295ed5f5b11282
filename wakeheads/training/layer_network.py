"""The backbone of a layer file, such as the bundled encoder, as a network that can be trained further."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from wakeheads.backbones.clips import Clips
from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.backbones.modules import CausalConv


class LayerNetwork(nn.Module):
    """Features to logits and hidden states. Only the last `trained` layers learn, or with None all."""

    def __init__(self, layers: Sequence[Layer], trained: int | None = None) -> None:
        super().__init__()
        self.wiring = list(layers)
        self.parts = nn.ModuleList(map(_as_module, layers))
        if trained:
            self.parts[:-trained].requires_grad_(False)

    def train(self, mode: bool = True) -> "LayerNetwork":
        """The parts have no norm or dropout to switch off, and their convolution is faster in training."""
        self.training = mode
        return self

    def forward(self, features: Tensor, clips: Clips) -> tuple[Tensor, Tensor]:
        values = [features]
        for layer, part in zip(self.wiring, self.parts, strict=True):
            source = values[layer.source]
            x = part(source.float(), clips) if isinstance(part, CausalConv) else part(source)
            if layer.relu == Relu.BEFORE_SKIP:
                x = x.relu()
            if layer.skip >= 0:
                x = x + values[layer.skip]
            if layer.relu == Relu.AFTER_SKIP:
                x = x.relu()
            values.append(x)
        return values[-1], values[self.wiring[-1].source]

    def layers(self) -> list[Layer]:
        layers = []
        for layer, part in zip(self.wiring, self.parts, strict=True):
            weight, bias = (parameter.detach().cpu() for parameter in part.parameters())
            weight = weight.T[None] if isinstance(part, nn.Linear) else weight.permute(2, 1, 0)
            layers.append(
                replace(layer, weight=weight.reshape(layer.weight.shape).contiguous().numpy(), bias=bias.numpy())
            )
        return layers


def _as_module(layer: Layer) -> nn.Module:
    """Raises ValueError for a layer that has no trainable form."""
    weight, taps = torch.tensor(layer.weight), len(layer.weight)
    module: nn.Module
    if layer.operation == Operation.DEPTHWISE:
        module, weight = CausalConv(layer.inputs, taps, layer.dilation, per_channel=True), weight.T[:, None]
    elif layer.operation == Operation.DENSE and taps == 1:
        module, weight = nn.Linear(layer.inputs, layer.outputs), weight[0].T
    elif layer.operation == Operation.DENSE and layer.inputs == layer.outputs:
        module, weight = CausalConv(layer.inputs, taps, layer.dilation, per_channel=False), weight.permute(2, 1, 0)
    else:
        raise ValueError("it has a recurrent layer, or a convolution that changes the width")
    module.load_state_dict({"weight": weight, "bias": torch.tensor(layer.bias)})
    return module
