"""The four backbones that we train, over (frames, channels). wekws's tensor names fix the attribute names."""

import torch
from torch import Tensor, nn

from wakeheads.backbones import depthwise
from wakeheads.backbones.architecture import Architecture
from wakeheads.backbones.clips import Clips


class CausalConv(nn.Conv1d):
    """Each clip is preceded by zeros, or by the previous chunk of its stream."""

    def __init__(self, channels: int, kernel_size: int, dilation: int, per_channel: bool) -> None:
        groups = channels if per_channel else 1
        super().__init__(channels, channels, kernel_size, dilation=dilation, groups=groups)
        self.history = (kernel_size - 1) * dilation

    def forward(self, x: Tensor, clips: Clips) -> Tensor:  # type: ignore[override]
        if self.training and self.groups > 1 and depthwise.applies_to(x):
            by_lag = self.weight[:, 0].flip(1).T
            return depthwise.CausalDepthwise.apply(x, by_lag, self.bias, clips.time, self.dilation[0])
        rows = torch.arange(len(x), device=x.device) + self.history * clips.clip_of_frame
        spaced = x.new_zeros(len(x) + self.history * len(clips.counts), x.shape[1])
        spaced = spaced.index_copy(0, rows + self.history, x)
        if clips.cache is not None:
            spaced[: self.history] = clips.cache.get(self, 0.0)
            clips.cache[self] = spaced[len(x) :]
        return super().forward(spaced.T).T.index_select(0, rows)


class Pointwise(nn.Conv1d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight[:, :, 0], self.bias)


class Dropout(nn.Dropout):
    """Cuts four masks from each random 64-bit word. torch's own makes a DS-TCN's step a third slower on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        kept = torch.ge(draws, min(round(self.p * 2**16), 2**16 - 1) - 2**15, out=torch.empty_like(x))
        return x * kept.mul_(1 / (1 - self.p))


class TcnBlock(nn.Module):
    def __init__(self, shape: Architecture, dilation: int, dropout: float) -> None:
        super().__init__()
        width, separable = shape.hidden_dim, shape.kind == "ds_tcn"
        layers = [
            CausalConv(width, shape.kernel_size, dilation, separable),
            nn.BatchNorm1d(width),
            nn.ReLU(inplace=True),
        ]
        if separable:
            layers += [Pointwise(width), nn.BatchNorm1d(width), nn.ReLU(inplace=True)]
        self.cnn = nn.ModuleList([*layers, Dropout(dropout)])

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        y = x
        for layer in self.cnn:
            y = layer(y, clips) if isinstance(layer, CausalConv) else layer(y)
        return x + y


class Tcn(nn.Module):
    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        self.network = nn.ModuleList(TcnBlock(shape, 2**i, dropout) for i in range(shape.depth))

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        for block in self.network:
            x = block(x, clips)
        return x


class SeparableConv(nn.Module):
    def __init__(self, width: int, kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.conv = CausalConv(width, kernel_size, dilation, per_channel=True)
        self.bn = nn.BatchNorm1d(width)
        self.pointwise = Pointwise(width)


class MdtcBlock(nn.Module):
    def __init__(self, shape: Architecture, dilation: int) -> None:
        super().__init__()
        self.conv1 = SeparableConv(shape.hidden_dim, shape.kernel_size, dilation)
        self.bn1 = nn.BatchNorm1d(shape.hidden_dim)
        self.conv2 = Pointwise(shape.hidden_dim)
        self.bn2 = nn.BatchNorm1d(shape.hidden_dim)

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        y = self.conv1.pointwise(self.conv1.bn(self.conv1.conv(x, clips)))
        return (x + self.bn2(self.conv2(self.bn1(y).relu()))).relu()


class MdtcStack(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.res_blocks = nn.ModuleList(MdtcBlock(shape, 2**i) for i in range(shape.depth))

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        for block in self.res_blocks:
            x = block(x, clips)
        return x


class Mdtc(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.preprocessor = MdtcBlock(shape, dilation=1)
        self.blocks = nn.ModuleList(MdtcStack(shape) for _ in range(shape.stacks))

    def forward(self, x: Tensor, clips: Clips) -> Tensor:
        x = self.preprocessor(x, clips)
        hidden = torch.zeros_like(x)
        for stack in self.blocks:
            x = stack(x, clips)
            hidden = hidden + x
        return hidden


class Gru(nn.GRU):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape.hidden_dim, shape.hidden_dim, shape.depth, batch_first=True)

    def forward(self, x: Tensor, clips: Clips) -> Tensor:  # type: ignore[override]
        cache = {} if clips.cache is None else clips.cache
        hidden, cache[self] = super().forward(clips.pad(x), cache.get(self))
        return clips.unpad(hidden)


class GlobalCmvn(nn.Module):
    mean: Tensor
    istd: Tensor

    def __init__(self, dim: int, norm_var: bool) -> None:
        super().__init__()
        self.norm_var = norm_var
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("istd", torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.istd if self.norm_var else x - self.mean


class KwsModel(nn.Module):
    """Features to logits and hidden states. `norm_var` is None for a model without CMVN."""

    def __init__(self, shape: Architecture, norm_var: bool | None = True, dropout: float = 0.1) -> None:
        super().__init__()
        self.shape = shape
        self.global_cmvn = None if norm_var is None else GlobalCmvn(shape.input_dim, norm_var)
        projection = nn.Sequential(nn.Linear(shape.input_dim, shape.hidden_dim), nn.ReLU(inplace=True))
        self.preprocessing = nn.ModuleDict({"out": projection})
        self.backbone: Gru | Mdtc | Tcn
        if shape.kind == "gru":
            self.backbone = Gru(shape)
        else:
            self.backbone = Mdtc(shape) if shape.kind == "mdtc" else Tcn(shape, dropout)
        self.classifier = nn.ModuleDict({"linear": nn.Linear(shape.hidden_dim, shape.output_dim)})

    def hidden(self, features: Tensor, clips: Clips) -> Tensor:
        x = features if self.global_cmvn is None else self.global_cmvn(features)
        return self.backbone(self.preprocessing["out"](x), clips)

    def forward(self, features: Tensor, clips: Clips) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(features, clips)
        return self.classifier["linear"](hidden), hidden
