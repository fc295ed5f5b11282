"""How long and how fast to train, and the optimisers that follow from it."""

import math
from typing import Annotated, Literal

import torch
from msgspec import Meta, Struct
from torch import nn

WARM_UP_SHARE = 0.1

Positive = Annotated[int, Meta(ge=1, le=2**20)]
Beta = Annotated[float, Meta(ge=0, lt=1)]


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    """`plateau` halves the rate after 3 epochs without a 1% dev gain; `cosine` warms up, then decays.

    The result averages the `num_average` epochs of lowest dev loss; with 0 it is the last epoch.
    `muon` leaves all but the matrices to AdamW. With `bfloat16` the loss runs under autocast.
    """

    max_epoch: Positive = 80
    batch_size: Positive = 256
    optim: Literal["adam", "adamw", "muon"] = "adam"
    lr: Annotated[float, Meta(gt=0, le=10)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    schedule: Literal["plateau", "cosine"] = "plateau"
    grad_clip: Annotated[float, Meta(gt=0)] = 5.0
    num_average: Annotated[int, Meta(ge=0)] = 0
    seed: Annotated[int, Meta(ge=0, le=2**31)] = 1
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    eps: Annotated[float, Meta(ge=0)] = 1e-8
    amsgrad: bool = False
    bfloat16: bool = False

    def optimizers(self, model: nn.Module) -> list[torch.optim.Optimizer]:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if self.optim != "muon":
            return [self._adam(parameters, self.weight_decay)]
        matrices = [parameter for parameter in parameters if parameter.ndim == 2]
        others = [parameter for parameter in parameters if parameter.ndim != 2]
        muon = torch.optim.Muon(matrices, self.lr, weight_decay=self.weight_decay, adjust_lr_fn="match_rms_adamw")
        return [muon, self._adam(others, weight_decay=0)]

    def _adam(self, parameters: list[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        adam = torch.optim.Adam if self.optim == "adam" else torch.optim.AdamW
        return adam(parameters, self.lr, self.betas, self.eps, weight_decay, self.amsgrad, fused=True)


def cosine(done: float) -> float:
    """The share of the full learning rate when a share of the training is done."""
    if done < WARM_UP_SHARE:
        return done / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
