"""The one front end, for batches of clips and for chunks of a stream."""

from collections.abc import Callable, Sequence

import numpy as np

from wakeheads.compiled import fft
from wakeheads.compiled.matmul import BLOCK_ROWS
from wakeheads.compiled.vector import LANES
from wakeheads.frontend import filters
from wakeheads.frontend.kernels import compute_features
from wakeheads.frontend.samples import as_floats
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.frontend.stacking import StreamStacker, side_by_side, stacked_frames
from wakeheads.frontend.warps import Warp


class FrontEnd:
    """Takes float32 samples in ±1. A frame's features are the same bits however the audio is cut up.

    With several warps, a frame holds each one's features in turn.
    """

    def __init__(self, settings: FeatureSettings, warps: Sequence[Warp | None] = (None,)) -> None:
        self.settings = settings
        self._tables = _kernel_tables(settings, warps)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(frames, dim) features of one clip."""
        return self.batch([as_floats(samples)])[0]

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The clips' features one after another, and each clip's number of frames."""
        sizes = np.array([len(clip) for clip in clips])
        counts = self.settings.analysis_counts(sizes)
        is_alone = len(clips) == 1  # As each block of a long file is, and copying those takes a tenth of the time.
        samples = np.require(clips[0], np.float32, ("C", "W")) if is_alone else np.concatenate(clips, dtype=np.float32)
        features = compute_features(samples, np.cumsum(sizes) - sizes, counts, *self._tables)
        if not self.settings.is_stacked:
            return features, counts
        frames, counts = stacked_frames(self.settings, counts)
        return side_by_side(self.settings, features, frames), counts

    def stream(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from one stream's next samples to the features of the frames that they complete."""
        hop, window = self.settings.hop_samples, self.settings.window_samples
        stacker = StreamStacker(self.settings) if self.settings.is_stacked else None
        unused = np.zeros(0, np.float32)

        def advance(samples: np.ndarray) -> np.ndarray:
            nonlocal unused
            samples = np.concatenate((unused, samples), dtype=np.float32)
            count = max((len(samples) - window) // hop + 1, 0)
            features = compute_features(samples, _FROM_THE_START, np.array([count]), *self._tables)
            unused = samples[count * hop :]
            return stacker.push(features) if stacker else features

        return advance


_FROM_THE_START = np.zeros(1, np.int64)


def _kernel_tables(settings: FeatureSettings, warps: Sequence[Warp | None]) -> tuple:
    """The arguments of `compute_features` from `dim` on."""
    hop = settings.hop_samples
    columns = LANES + settings.window_samples // hop
    window = filters.window(settings) * np.float32(filters.SAMPLE_SCALE)
    sample = np.arange(settings.fft_size)
    place_in_hops = sample % hop * columns + sample // hop
    places = np.stack([place_in_hops, fft.input_places(settings.fft_size)], axis=1)
    weights, spans = _sparse_filters(np.concatenate([filters.mel_filters(settings, warp) for warp in warps]))
    transform = None
    if settings.kind == "mfcc":
        transform = np.pad(filters.cepstral_transform(settings), ((0, -settings.num_ceps % BLOCK_ROWS), (0, 0)))
    sizes = (settings.frame_dim, len(warps), hop, columns)
    tables = (window, places, fft.twiddles(settings.fft_size), weights, spans, transform)
    return *sizes, filters.PREEMPHASIS, filters.LOG_FLOOR, *tables


def _sparse_filters(mel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangles' weights end to end, and for each its first bin, its number of bins and its first weight."""
    mel = np.pad(mel, ((0, 0), (0, 1)))
    first_bins = (mel > 0).argmax(axis=1)
    sizes = (mel > 0).sum(axis=1)
    sizes += sizes % 2  # The kernel reads bins in pairs.
    weights = [band[first : first + size] for band, first, size in zip(mel, first_bins, sizes, strict=True)]
    return np.concatenate(weights), np.stack([first_bins, sizes, np.cumsum(sizes) - sizes], axis=1)
