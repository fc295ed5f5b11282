"""What a front end is configured by, and the frame geometry that follows from it."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, structs

LOWEST_HZ = 20.0

WindowType = Literal["povey", "hamming", "hanning", "rectangular", "blackman"]


class FeatureSettings(Struct, frozen=True):
    """Kaldi's options under wekws's names. Lengths are in milliseconds; `num_ceps` counts for MFCC only.

    The network's frame t is the analysis frames around `t * frame_skip`, side by side and oldest first. Without
    context or skip, the two kinds of frame are the same.
    """

    kind: Literal["fbank", "mfcc"] = "fbank"
    num_mel_bins: Annotated[int, Meta(ge=4, le=512)] = 40
    num_ceps: Annotated[int, Meta(ge=0, le=512)] = 0
    sample_rate: Annotated[int, Meta(ge=4000, le=192_000)] = 16_000
    frame_length: Annotated[float, Meta(ge=4, le=200)] = 25.0
    frame_shift: Annotated[float, Meta(ge=1, le=200)] = 10.0
    window_type: WindowType = "povey"
    left_context: Annotated[int, Meta(ge=0, le=32)] = 0
    right_context: Annotated[int, Meta(ge=0, le=32)] = 0
    frame_skip: Annotated[int, Meta(ge=1, le=32)] = 1

    def __post_init__(self) -> None:
        if self.kind == "mfcc" and not 0 < self.num_ceps <= self.num_mel_bins:
            raise ValueError("num_ceps must be between 1 and num_mel_bins")
        if self.frame_shift > self.frame_length:
            raise ValueError("frame_shift must not exceed frame_length")

    @property
    def frame_dim(self) -> int:
        """Features in one analysis frame."""
        return self.num_ceps if self.kind == "mfcc" else self.num_mel_bins

    @property
    def stack_size(self) -> int:
        return self.left_context + 1 + self.right_context

    @property
    def dim(self) -> int:
        """Features in one frame of the network's input."""
        return self.stack_size * self.frame_dim

    @property
    def is_stacked(self) -> bool:
        return self.stack_size > 1 or self.frame_skip > 1

    @property
    def unstacked(self) -> "FeatureSettings":
        return structs.replace(self, left_context=0, right_context=0, frame_skip=1)

    @property
    def window_samples(self) -> int:
        return int(self.sample_rate * self.frame_length * 0.001)

    @property
    def hop_samples(self) -> int:
        return int(self.sample_rate * self.frame_shift * 0.001)

    @property
    def frame_seconds(self) -> float:
        return self.frame_skip * self.hop_samples / self.sample_rate

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    def analysis_counts(self, samples: np.ndarray) -> np.ndarray:
        """Whole frames only: a clip shorter than one window has none."""
        return np.maximum((samples - self.window_samples) // self.hop_samples + 1, 0)

    def stacked_counts(self, analysis_counts: np.ndarray) -> np.ndarray:
        return np.maximum((analysis_counts - 1 - self.right_context) // self.frame_skip + 1, 0)

    def frame_counts(self, samples: np.ndarray) -> np.ndarray:
        """The network's frames in clips of so many samples."""
        return self.stacked_counts(self.analysis_counts(samples))

    def samples_for(self, frames: int) -> int:
        """The fewest samples that give the network so many frames."""
        return ((frames - 1) * self.frame_skip + self.right_context) * self.hop_samples + self.window_samples

    def __str__(self) -> str:
        features = f"{self.num_mel_bins} fbank"
        if self.kind == "mfcc":
            features = f"{self.num_ceps} MFCC of {self.num_mel_bins} bins"
        window = f"{self.frame_length:g} ms {self.window_type} window every {self.frame_shift:g} ms"
        stacking = f", context {self.left_context} left and {self.right_context} right, frame skip {self.frame_skip}"
        return f"{features}, {window}, {self.sample_rate} Hz{stacking if self.is_stacked else ''}"
