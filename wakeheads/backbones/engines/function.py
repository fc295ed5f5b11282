"""A user's own function from samples to posteriors and hidden states."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wakeheads.backbones.engines.interface import Engine
from wakeheads.backbones.probe import PROBE_SECONDS, probe_signal
from wakeheads.compiled.vector import pad_columns
from wakeheads.errors import InputError

BackboneFunction = Callable[[np.ndarray], tuple[Any, Any]]

# Nothing says that the function may be called from two threads. Not an attribute, so that engines can be pickled.
_ONE_CALL_AT_A_TIME = threading.RLock()


class FunctionEngine(Engine):
    """Gives the function each clip alone and whole, since it may look ahead."""

    def __init__(self, function: BackboneFunction, sample_rate: int, frame_seconds: float, name: str) -> None:
        if not (sample_rate == int(sample_rate) >= 1000 and 0 < frame_seconds <= 1):
            given = f"sample_rate is {sample_rate} and frame_seconds is {frame_seconds}"
            raise InputError(f"{name}: {given}; give them in hertz and seconds, such as 16000 and 0.01")
        self.function = function
        self.sample_rate = int(sample_rate)
        self.frame_seconds = float(frame_seconds)
        self.name = name

        signal = probe_signal(self.sample_rate)
        posteriors, hidden = self._call(signal)
        self.outputs = posteriors.shape[1]
        self.hidden_dim = hidden.shape[1]
        self._check_frame_rate(len(posteriors))
        self._check_frozen(signal, posteriors, hidden)
        # Many networks fail on a clip that is shorter than their first frame.
        self._shortest = max(len(signal) - round((len(posteriors) - 1) * frame_seconds * sample_rate), 1)

    def batch(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nothing = np.zeros((0, self.outputs), np.float32), np.zeros((0, self.hidden_dim), np.float32)
        found = [self._call(clip) if len(clip) >= self._shortest else nothing for clip in clips]
        if any((p.shape[1], h.shape[1]) != (self.outputs, self.hidden_dim) for p, h in found):
            raise InputError(f"{self.name}: its widths change with the clip; return (frames, keywords), (frames, H)")
        posteriors, hidden = zip(*found, strict=True)
        counts = np.array([len(own) for own in posteriors])
        return np.concatenate(posteriors), pad_columns(np.concatenate(hidden)), counts

    def _call(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with _ONE_CALL_AT_A_TIME:
            result = self.function(samples.copy())
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise InputError(f"{self.name}: does not return a pair; return posteriors and hidden states")
            posteriors, hidden = map(_as_array, result)
        if posteriors.ndim == 1:
            posteriors = posteriors[:, None]
        if not (posteriors.ndim == hidden.ndim == 2 and len(posteriors) == len(hidden)):
            shapes = f"returns shapes {posteriors.shape} and {hidden.shape}"
            raise InputError(f"{self.name}: {shapes}; return (frames, keywords) and (frames, H)")
        if not ((posteriors >= 0) & (posteriors <= 1)).all():
            raise InputError(f"{self.name}: its posteriors are NaN or outside 0 to 1; apply a sigmoid to logits")
        if not np.isfinite(hidden).all():
            raise InputError(f"{self.name}: its hidden states hold NaN or infinity; is it taking the log of silence?")
        return posteriors, hidden

    def _check_frame_rate(self, frames: int) -> None:
        """Two lengths are compared, so that what the function loses at a clip's edges cancels."""
        longer = len(self._call(probe_signal(self.sample_rate, 2 * PROBE_SECONDS))[0])
        if abs(longer - frames - PROBE_SECONDS / self.frame_seconds) > 1.001:
            found = f"gives {(longer - frames) / PROBE_SECONDS:g} frames a second, not {1 / self.frame_seconds:g}"
            raise InputError(f"{self.name}: {found}; correct frame_seconds or sample_rate")

    def _check_frozen(self, signal: np.ndarray, *first: np.ndarray) -> None:
        for before, again in zip(first, self._call(signal), strict=True):
            if np.abs(again - before).max(initial=0) > 1e-4 * max(np.abs(before).max(initial=0), 1):
                remedy = "call eval() on a torch model, and reset any state at the start of each call"
                raise InputError(f"{self.name}: gives different outputs for the same samples; {remedy}")


def _as_array(values: Any) -> np.ndarray:
    """A copy, since the function may reuse its buffers."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float().numpy()
    return np.array(values, np.float32, order="C")
