"""Recordings as batches of features. All randomness follows from the seed, the epoch and the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wakeheads.backbones.clips import Clips
from wakeheads.data.augment import Augmenter, Random, dither
from wakeheads.data.recordings import Recordings
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.warps import UNWARPED, WarpFamily, warp_set
from wakeheads.training.batches import Epoch

CLIPS_PER_TASK = 16
CMVN_CLIPS = 20_000


class Batch(NamedTuple):
    features: Tensor  # (frames, dim)
    clips: Clips
    lead_in: Tensor  # Frames of other audio before each clip.
    targets: list[Any]


def front_ends(settings: FeatureSettings, family: WarpFamily | None) -> list[FrontEnd]:
    """One for each warp of a family, or the plain one."""
    return [FrontEnd(settings, [warp]) for warp in (warp_set(family, settings) if family else [None])]


@dataclass
class Examples:
    """`targets` has an entry for each utterance of the list. Without an augmenter nothing is random.

    Given the 21 warps' front ends, each epoch draws one, and the last epoch is unwarped.
    """

    recordings: Recordings
    targets: Sequence[Any]
    front_ends: Sequence[FrontEnd]
    augmenter: Augmenter | None = None
    dither: float = 0.0
    frame: Callable[[np.ndarray, Random | None], np.ndarray] | None = None  # Fits a clip to a fixed length.
    usable: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.settings = self.front_ends[0].settings
        long_enough = self.recordings.sizes >= (0 if self.frame else self.settings.window_samples)
        self.usable = np.flatnonzero(long_enough)

    @property
    def seconds(self) -> float:
        return self.recordings.sizes[self.usable].sum() / self.settings.sample_rate

    @property
    def last_epoch_differs(self) -> bool:
        return len(self.front_ends) > 1

    def fingerprint(self) -> str:
        return self.recordings.fingerprint()

    def batches(self, epoch: Epoch) -> list[Callable[[], Batch]]:
        front_end = self.front_end(epoch.seed, epoch.number, epoch.is_last)
        shares = epoch.shares(self.usable, self.recordings.sizes / self.settings.sample_rate)
        seeds = ((epoch.seed, epoch.number, number, epoch.processes.rank) for number in range(len(shares)))
        return [
            partial(self.load, clips, front_end, seed, epoch.processes.device, epoch.map)
            for clips, seed in zip(shares, seeds, strict=True)
        ]

    def front_end(self, seed: int, epoch: int, is_last: bool) -> FrontEnd:
        if len(self.front_ends) == 1:
            return self.front_ends[0]
        drawn = np.random.default_rng([seed, epoch, 1]).integers(len(self.front_ends))
        return self.front_ends[UNWARPED if is_last else int(drawn)]

    def load(
        self, clips: np.ndarray, front_end: FrontEnd, seed: Sequence[int], device: torch.device, run: Callable = map
    ) -> Batch:
        """`run` maps a function over parts of the batch, on as many threads as it likes."""

        def part(start: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
            return self._features(
                clips[start : start + CLIPS_PER_TASK], front_end, np.random.default_rng([*seed, start])
            )

        parts = run(part, range(0, len(clips), CLIPS_PER_TASK))
        features, counts, lead_in = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*parts, strict=True))
        targets = [self.targets[owner] for owner in self.recordings.owners[clips]]
        return Batch(features.to(device), Clips(counts, device=device), lead_in.to(device), targets)

    def _features(
        self, clips: np.ndarray, front_end: FrontEnd, random: Random
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        augmenter, settings, waves, lead_ins = self.augmenter, self.settings, [], []
        for clip in clips:
            samples, lead_in = augmenter(self.recordings[clip], random) if augmenter else (self.recordings[clip], 0)
            if self.frame:
                samples = self.frame(samples, random if augmenter else None)
            if len(samples) < settings.window_samples:  # Sped up, a one-frame clip may have none.
                samples = np.pad(samples, (0, settings.window_samples))
            waves.append(dither(samples, self.dither, random))
            lead_ins.append(lead_in // settings.hop_samples)
        features, counts = front_end.batch(waves)
        if augmenter and augmenter.settings.spec_aug:
            for clip_features in np.split(features.reshape(len(features), -1, settings.dim), np.cumsum(counts)[:-1]):
                augmenter.settings.spec_aug_conf.apply(clip_features, random)
        return features, counts, lead_ins

    def statistics(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Sums of the clean features and of their squares, and the number of frames: a wekws global_cmvn."""
        plain = Examples(self.recordings, self.targets, self.front_ends, None, self.dither, self.frame)
        clips, front_end = self.usable[:: -(-len(self.usable) // CMVN_CLIPS)], self.front_end(0, 0, is_last=True)
        sums: Any = 0.0
        squares: Any = 0.0
        frames = 0
        for start in range(0, len(clips), CLIPS_PER_TASK):
            features = plain._features(clips[start : start + CLIPS_PER_TASK], front_end, np.random.default_rng(start))[
                0
            ]
            sums = sums + features.sum(axis=0, dtype=np.float64)
            squares = squares + np.einsum("ij,ij->j", features, features, dtype=np.float64)
            frames += len(features)
        return sums, squares, frames
