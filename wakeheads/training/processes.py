"""The processes of one training: just this one, or those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from wakeheads.backbones.engines.device import choose_device


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(model) if self.size > 1 else model

    def total(self, value: float) -> float:
        """The sum over all processes. It also waits for them."""
        tensor = torch.tensor(value, dtype=torch.float64, device=self.device)
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor.item()


@contextmanager
def join_processes(gpu: int) -> Iterator[Processes]:
    """Under torchrun, process n of a machine takes GPU `gpu` + n."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    device = choose_device(gpu + int(os.environ.get("LOCAL_RANK", 0)) if gpu >= 0 else -1)
    if size == 1:
        yield Processes(device)
        return
    if gpu >= 0:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if gpu >= 0 else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
