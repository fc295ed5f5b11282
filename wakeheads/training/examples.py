"""Recordings as batches of features. All randomness follows from the seed, the epoch and the batch."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wakeheads.backbones.clips import Clips
from wakeheads.backbones.modules import GlobalCmvn
from wakeheads.data.augment import Augmenter, dither
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.warps import UNWARPED, WarpFamily, warp_set
from wakeheads.training.batches import Epoch

CLIPS_PER_TASK = 16


class Example(NamedTuple):
    """A clip as the network hears it. Its own speech is `samples[start:end]`; the rest was added."""

    samples: np.ndarray
    target: Any
    start: int
    end: int


class FeatureBatch(NamedTuple):
    features: Tensor  # (frames, dim)
    clips: Clips
    starts: Tensor  # Each example's `start` and `end`, in frames.
    ends: Tensor
    targets: list[Any]


def front_ends(settings: FeatureSettings, family: WarpFamily | None) -> list[FrontEnd]:
    """One for each warp of a family, or the plain one."""
    return [FrontEnd(settings, [warp]) for warp in (warp_set(family, settings) if family else [None])]


@dataclass
class Examples:
    """`targets` has an entry for each utterance of the list. Without an augmenter only the dither is random.

    Given the 21 warps' front ends, each epoch draws one, and the last epoch is unwarped.
    """

    recordings: Recordings
    targets: Sequence[Any]
    front_ends: Sequence[FrontEnd]
    augmenter: Augmenter | None = None
    dither: float = 0.0
    frame: Callable[[np.ndarray, Random | None], np.ndarray] | None = None  # Fits a clip to a fixed length.
    usable: np.ndarray = field(init=False)  # The clips of one epoch.

    cmvn_clips: ClassVar[int] = 20_000  # The most that the features' statistics are taken from.

    def __post_init__(self) -> None:
        self.settings = self.front_ends[0].settings
        shortest = 0 if self.frame else self.settings.samples_for(1)
        self.usable = np.flatnonzero(self.recordings.sizes >= shortest)

    @property
    def seconds(self) -> float:
        return self.recordings.sizes[self.usable].sum() / self.settings.sample_rate

    @property
    def last_epoch_differs(self) -> bool:
        return len(self.front_ends) > 1

    def fingerprint(self) -> str:
        return self.recordings.fingerprint()

    def batches(self, epoch: Epoch) -> list[Callable[[], FeatureBatch]]:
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
    ) -> FeatureBatch:
        """`run` maps a function over parts of the batch, on as many threads as it likes."""

        def part(first: int) -> tuple[list[Example], np.ndarray, np.ndarray]:
            random = np.random.default_rng([*seed, first])
            own = clips[first : first + CLIPS_PER_TASK]
            examples = [self._dithered(self.hear(clip, random), random) for clip in own]
            features, counts = front_end.batch([example.samples for example in examples])
            if self.augmenter and self.augmenter.settings.spec_aug:
                by_frame = features.reshape(len(features), -1, self.settings.frame_dim)
                for of_one_clip in np.split(by_frame, np.cumsum(counts)[:-1]):
                    self.augmenter.settings.spec_aug_conf.apply(of_one_clip, random, self.settings.frame_skip)
            return examples, features, counts

        parts, features, counts = zip(*run(part, range(0, len(clips), CLIPS_PER_TASK)), strict=True)
        examples = [example for of_one_part in parts for example in of_one_part]
        hop = self.settings.hop_samples * self.settings.frame_skip
        return FeatureBatch(
            features=torch.from_numpy(np.concatenate(features)).to(device),
            clips=Clips(torch.from_numpy(np.concatenate(counts)), device=device),
            starts=torch.tensor([example.start // hop for example in examples], device=device),
            ends=torch.tensor([example.end // hop for example in examples], device=device),
            targets=[example.target for example in examples],
        )

    def target(self, clip: int) -> Any:
        return self.targets[self.recordings.rows[clip]]

    def hear(self, clip: int, random: Random) -> Example:
        if self.augmenter is None:
            return self.typical(clip, random)
        samples, lead_in = self.augmenter(self.recordings[clip], random)
        if self.frame:
            samples = self.frame(samples, random)
        return Example(samples, self.target(clip), lead_in, len(samples))

    def typical(self, clip: int, random: Random) -> Example:
        """The clip as the features' statistics should know it."""
        samples = self.frame(self.recordings[clip], None) if self.frame else self.recordings[clip]
        return Example(samples, self.target(clip), 0, len(samples))

    def _dithered(self, example: Example, random: Random) -> Example:
        samples, shortest = example.samples, self.settings.samples_for(1)
        if len(samples) < shortest:  # Sped up, a one-frame clip may have none.
            samples = np.pad(samples, (0, shortest))
        return example._replace(samples=dither(samples, self.dither, random))

    def statistics(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Sums of the features and of their squares, and the number of frames: a wekws global_cmvn."""
        clips = self.usable[:: math.ceil(len(self.usable) / self.cmvn_clips)]
        front_end = self.front_end(seed=0, epoch=0, is_last=True)
        sums, squares, frames = [], [], 0
        for first in range(0, len(clips), CLIPS_PER_TASK):
            random = np.random.default_rng(first)
            own = clips[first : first + CLIPS_PER_TASK]
            features, _ = front_end.batch([self._dithered(self.typical(clip, random), random).samples for clip in own])
            sums.append(features.sum(axis=0, dtype=np.float64))
            squares.append(np.einsum("ij,ij->j", features, features, dtype=np.float64))
            frames += len(features)
        return np.sum(sums, axis=0), np.sum(squares, axis=0), frames


def set_cmvn(cmvn: GlobalCmvn, examples: Examples) -> str:
    """Fill in the statistics of the examples, and return them as a global_cmvn file."""
    sums, squares, frames = examples.statistics()
    mean = sums / frames
    variance = (squares / frames - mean**2).clip(min=1e-20)
    cmvn.mean.copy_(torch.from_numpy(mean))
    cmvn.istd.copy_(torch.from_numpy(variance**-0.5))
    return json.dumps({"mean_stat": sums.tolist(), "var_stat": squares.tolist(), "frame_num": frames})


def format_cmvn(cmvn: GlobalCmvn) -> str:
    """A global_cmvn file that gives these means and scales."""
    mean, variance = cmvn.mean.double(), cmvn.istd.double() ** -2
    return json.dumps({"mean_stat": mean.tolist(), "var_stat": (variance + mean**2).tolist(), "frame_num": 1})
