"""wekws's max-pooling loss, without a loop, and a stricter one for clips whose word has been found."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from wakeheads.backbones.clips import Clips


def _peaks(logits: Tensor, clips: Clips, ignored: Tensor) -> Tensor:
    """(clips, keywords) maxima of (frames, keywords) logits."""
    return clips.pad(logits.masked_fill(ignored, -torch.inf), -torch.inf).max(dim=1).values


def _is_own(labels: Tensor, keywords: int) -> Tensor:
    return labels[:, None] == torch.arange(keywords, device=labels.device)


def max_pooling_loss(
    logits: Tensor, clips: Clips, labels: Tensor, earliest: Tensor, latest: Tensor | None = None
) -> Tensor:
    """Each clip's loss, summed over the keyword columns of (frames, keywords) logits.

    Its own keyword must peak between the frames `earliest` and `latest`, or at its last frame if it is
    shorter. Every other column must stay low throughout. A filler's label is -1.
    """
    is_own = _is_own(labels, logits.shape[1])
    earliest = torch.minimum(earliest, clips.counts.to(logits.device) - 1)
    outside = clips.time < earliest[clips.clip_of_frame]
    if latest is not None:
        outside |= clips.time > torch.maximum(latest, earliest)[clips.clip_of_frame]
    peaks = _peaks(logits, clips, ignored=outside[:, None] & is_own[clips.clip_of_frame])
    return binary_cross_entropy_with_logits(peaks, is_own.float(), reduction="none").sum(dim=1)


def early_peak_loss(logits: Tensor, clips: Clips, labels: Tensor, quiet_until: Tensor) -> Tensor:
    """Each clip's loss for a peak of its own keyword before the frame `quiet_until`."""
    is_early = clips.time < quiet_until[clips.clip_of_frame]
    is_watched = is_early[:, None] & _is_own(labels, logits.shape[1])[clips.clip_of_frame]
    return softplus(_peaks(logits, clips, ignored=~is_watched)).sum(dim=1)
