"""wekws's max-pooling loss, without a loop."""

import torch
from torch import Tensor

from wakeheads.backbones.clips import Clips


def max_pooling_loss(logits: Tensor, clips: Clips, labels: Tensor, earliest: Tensor) -> Tensor:
    """Each clip's loss, summed over the keyword columns of (frames, keywords) logits.

    Its own keyword must peak from frame `earliest` on, or at its last frame if it is shorter. Every
    other column must stay low throughout. A filler's label is -1.
    """
    is_own = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    earliest = torch.minimum(earliest, clips.counts.to(logits.device) - 1)
    too_early = (clips.time < earliest[clips.owner])[:, None] & is_own[clips.owner]
    peaks = clips.pad(logits.masked_fill(too_early, -torch.inf), -torch.inf).max(dim=1).values
    return torch.nn.functional.binary_cross_entropy_with_logits(peaks, is_own.float(), reduction="none").sum(dim=1)
