"""A batch as clips laid end to end, so that no work or batch statistic is spent on padding."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn


@dataclass
class Clips:
    """The frame counts, on the CPU, of the clips in a (frames, channels) tensor.

    With `cache` there is one clip, the next chunk of a stream, and layers keep their past in it.
    """

    counts: Tensor
    cache: dict[nn.Module, Tensor] | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @cached_property
    def clip_of_frame(self) -> Tensor:
        return torch.repeat_interleave(self.counts).to(self.device)

    @cached_property
    def time(self) -> Tensor:
        """Each frame's index within its clip."""
        starts = (self.counts.cumsum(0) - self.counts).to(self.device)
        return torch.arange(len(self.clip_of_frame), device=self.device) - starts[self.clip_of_frame]

    def pad(self, x: Tensor, value: float = 0.0) -> Tensor:
        """(frames, C) to (clips, longest, C)."""
        padded = x.new_full((len(self.counts), int(self.counts.max()), x.shape[1]), value)
        return padded.index_put((self.clip_of_frame, self.time), x)

    def unpad(self, x: Tensor) -> Tensor:
        return x[self.clip_of_frame, self.time]
