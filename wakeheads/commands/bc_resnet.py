"""BC-ResNet: a cheap path over time, broadcast back over frequency. Tensors are (B, C, frequency, time)."""

from typing import Any

from torch import Tensor, nn

SUB_BANDS = 5
STAGES = ((1, 2, 1), (1.5, 2, 2), (2, 4, 2), (2.5, 4, 1))  # Width in units of 8τ, blocks, frequency stride.


def _conv_norm_relu(inputs: int, outputs: int, kernel: int = 1, **settings: Any) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, bias=False, **settings), nn.BatchNorm2d(outputs), nn.ReLU())


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dilation: int, opens_stage: bool) -> None:
        super().__init__()
        self.opening = _conv_norm_relu(inputs, width) if opens_stage else None
        self.over_frequency = nn.Conv2d(width, width, (3, 1), (stride, 1), (1, 0), groups=width, bias=False)
        self.sub_spectral_norm = nn.BatchNorm2d(width * SUB_BANDS)
        over_time = nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation, groups=width, bias=False)
        mix = nn.Conv1d(width, width, 1, bias=False)
        self.over_time = nn.Sequential(over_time, nn.BatchNorm1d(width), nn.SiLU(), mix, nn.Dropout1d(0.1))

    def forward(self, x: Tensor) -> Tensor:
        u = self.over_frequency(self.opening(x) if self.opening else x)
        u = self.sub_spectral_norm(u.reshape(len(u), u.shape[1] * SUB_BANDS, -1, u.shape[3])).reshape(u.shape)
        y = u + self.over_time(u.mean(dim=2))[:, :, None]
        return (y if self.opening else x + y).relu()


class BcResNet(nn.Module):
    def __init__(self, input_dim: int, classes: int, scale: float) -> None:
        super().__init__()
        if input_dim % (8 * SUB_BANDS):
            raise ValueError(f"BC-ResNet needs a multiple of {8 * SUB_BANDS} features, not {input_dim}")
        base = int(8 * scale)
        width = 2 * base
        layers: list[nn.Module] = [_conv_norm_relu(1, width, 5, stride=(2, 1), padding=2)]
        for stage, (units, blocks, stride) in enumerate(STAGES):
            for block in range(blocks):
                layers.append(_Block(width, int(units * base), 1 if block else stride, 2**stage, block == 0))
                width = int(units * base)
        layers += [
            nn.Conv2d(width, width, 5, padding=(0, 2), groups=width, bias=False),
            _conv_norm_relu(width, 4 * base),
        ]
        self.body, self.output = nn.Sequential(*layers), nn.Linear(4 * base, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.body(x.mT[:, None]).mean(dim=(2, 3)))
