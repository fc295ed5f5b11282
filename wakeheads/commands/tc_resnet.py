"""TC-ResNet: the coefficients are channels, and convolutions run over time."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

STEM_WIDTH = 16


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm1d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.body = nn.Sequential(_conv_norm(inputs, outputs, 9, stride), nn.ReLU(), _conv_norm(outputs, outputs, 9))
        self.shortcut = nn.Identity() if stride == 1 else nn.Sequential(_conv_norm(inputs, outputs, 1, 2), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class TcResNet(nn.Module):
    def __init__(self, input_dim: int, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        blocks = (_Block(*pair) for pair in pairwise([STEM_WIDTH, *widths]))
        self.body = nn.Sequential(_conv_norm(input_dim, STEM_WIDTH, 3), nn.ReLU(), *blocks)
        self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(widths[-1], classes, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.body(x.transpose(1, 2)).mean(dim=2))
