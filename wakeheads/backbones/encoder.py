"""The always-on encoder: a small causal network that knows speech in general, and no keyword."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from wakeheads.backbones.clips import Clips
from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.backbones.modules import CausalConv, GlobalCmvn

TAPS = 5


class Block(nn.Module):
    """A filter over time for each channel, then a two-layer network for each frame."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.filter = CausalConv(width, TAPS, dilation, per_channel=True)
        self.norm = nn.BatchNorm1d(width)
        self.widen = nn.Linear(width, 2 * width)
        self.narrow = nn.Linear(2 * width, width)

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        filtered = self.norm(self.filter(x, clips))
        return x + self.narrow(self.widen(filtered).relu_())


class Encoder(nn.Module):
    """Stacked features to outputs and hidden states, over (frames, channels)."""

    def __init__(self, input_dim: int, width: int, depth: int, output_dim: int) -> None:
        super().__init__()
        self.cmvn = GlobalCmvn(input_dim, norm_var=True)
        self.embed = nn.Linear(input_dim, 2 * width)
        self.narrow = nn.Linear(2 * width, width)
        self.blocks = nn.ModuleList(Block(width, dilation=1 + number % 2) for number in range(depth))
        self.norm = nn.BatchNorm1d(width)
        self.output = nn.Linear(width, output_dim)

    def forward(self, features: Tensor, clips: Clips) -> tuple[Tensor, Tensor]:
        x = self.narrow(self.embed(self.cmvn(features)).relu_()).float()
        for block in self.blocks:
            x = block(x, clips)
        hidden = self.norm(x)
        return self.output(hidden), hidden

    def layers(self) -> list[Layer]:
        """The same network for the compiled engine, with its norms folded in."""
        layers: list[Layer] = []

        def add(operation: Operation, weight: Tensor, bias: Tensor, **wiring: Any) -> None:
            weights, biases = (np.ascontiguousarray(tensor.detach().cpu().numpy()) for tensor in (weight, bias))
            layers.append(Layer(operation, weights, biases, source=len(layers), **wiring))

        def add_linear(linear: nn.Linear, **wiring: Any) -> None:
            add(Operation.DENSE, linear.weight.T[None], linear.bias, **wiring)

        add(Operation.DEPTHWISE, self.cmvn.istd[None], -self.cmvn.mean * self.cmvn.istd)
        add_linear(self.embed, relu=Relu.BEFORE_SKIP)
        add_linear(self.narrow)
        block: Any
        for block in self.blocks:
            block_input = len(layers)
            scale, shift = _affine(block.norm)
            taps = block.filter.weight[:, 0].T
            add(Operation.DEPTHWISE, taps * scale, block.filter.bias * scale + shift, dilation=block.filter.dilation[0])
            add_linear(block.widen, relu=Relu.BEFORE_SKIP)
            add_linear(block.narrow, skip=block_input)
        scale, shift = _affine(self.norm)
        add(Operation.DEPTHWISE, scale[None], shift)
        add_linear(self.output)
        return layers


def _affine(norm: Any) -> tuple[Tensor, Tensor]:
    """A trained batch norm as a scale and a shift."""
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale
