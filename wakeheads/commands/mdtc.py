"""wekws's Speech Commands model: an MDTC, pooled over time, and two linear layers. Its tensors have wekws's names."""

import torch
from torch import Tensor, nn

from wakeheads.backbones.architecture import Architecture
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.modules import KwsModel

CLASSIFIER_WIDTH = 64


class PooledClassifier(KwsModel):
    """Any of wekws's backbones, read by the mean of its hidden states, or by the last."""

    def __init__(self, shape: Architecture, norm_var: bool | None = None, last_frame: bool = False) -> None:
        super().__init__(shape, norm_var)
        self.last_frame = last_frame
        layers = nn.Sequential(
            nn.Linear(shape.hidden_dim, CLASSIFIER_WIDTH),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(CLASSIFIER_WIDTH, shape.output_dim),
        )
        self.classifier = nn.ModuleDict({"classifier": layers})

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        count, frames, _ = x.shape
        clips = Clips(torch.full((count,), frames), device=x.device)
        hidden = self.hidden(x.flatten(0, 1), clips).unflatten(0, (count, frames))
        return self.classifier["classifier"](hidden[:, -1] if self.last_frame else hidden.mean(dim=1))


def build_mdtc(input_dim: int, classes: int) -> PooledClassifier:
    return PooledClassifier(Architecture("mdtc", input_dim, 64, classes, depth=4, kernel_size=5, stacks=4))
