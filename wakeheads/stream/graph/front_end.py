"""Samples to the network's input, as `frontend/` computes it."""

import numpy as np

from wakeheads.frontend import filters
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.stream.contents import CALL_SAMPLES
from wakeheads.stream.graph.call import CallGraph, steps


def frames_per_call(settings: FeatureSettings) -> int:
    return -(-CALL_SAMPLES // (settings.frame_skip * settings.hop_samples))


def add_front_end(graph: CallGraph, settings: FeatureSettings, excerpt: int) -> tuple[str, str]:
    """The (frames, dim) features, and the newest audio: at least `excerpt` samples, with zeros before the stream."""
    op = graph.op
    kept = max(settings.samples_for(1) + settings.left_context * settings.hop_samples, excerpt - CALL_SAMPLES)
    audio = op("Concat", graph.state("audio", kept), "samples", axis=0)
    graph.carry("audio", op("Slice", audio, [CALL_SAMPLES], [CALL_SAMPLES + kept]))
    starts = _frame_starts(graph, settings, size=float(kept + CALL_SAMPLES))
    places = op("Add", op("Unsqueeze", graph.integers(starts), [1]), list(range(settings.window_samples)))
    features = _log_mel(graph, op("Gather", audio, places), settings)
    if settings.kind == "mfcc":
        features = op("MatMul", features, filters.cepstral_transform(settings).T)
    stacks = np.arange(graph.frames)[:, None] * settings.frame_skip + np.arange(settings.stack_size)
    return op("Reshape", op("Gather", features, stacks), [graph.frames, settings.dim]), audio


def _frame_starts(graph: CallGraph, settings: FeatureSettings, size: float) -> str:
    """Where each analysis frame begins in the `size` samples at hand. It also sets `graph.count`."""
    op = graph.op
    stride = float(settings.frame_skip * settings.hop_samples)
    unused = op("Add", graph.state("unused_samples", 1), float(CALL_SAMPLES))
    spare = op("Sub", unused, float(settings.samples_for(1)))
    op("Relu", op("Floor", op("Div", op("Add", spare, stride + 0.5), stride)), name=graph.count)
    graph.carry("unused_samples", op("Sub", unused, op("Mul", graph.count, stride)))

    heard = op("Min", op("Add", graph.state("heard_samples", 1), float(CALL_SAMPLES)), size)
    graph.carry("heard_samples", heard)
    frames = steps((graph.frames - 1) * settings.frame_skip + settings.stack_size) - settings.left_context
    starts = op("Add", op("Sub", size, unused), frames * settings.hop_samples)
    starts = op("Max", starts, op("Sub", size, heard))  # The stream's first frame stands in for earlier ones.
    return op("Min", starts, size - settings.window_samples)


def _log_mel(graph: CallGraph, frames: str, settings: FeatureSettings) -> str:
    op = graph.op
    centred = op("Sub", frames, op("ReduceMean", frames, axes=[1]))
    previous = op("Gather", centred, [0, *range(settings.window_samples - 1)], axis=1)
    emphasised = op("Sub", centred, op("Mul", previous, filters.PREEMPHASIS))
    windowed = op("Mul", emphasised, filters.window(settings) * np.float32(filters.SAMPLE_SCALE))
    # The Fourier matrices are computed when the file is loaded. Stored, they would outweigh a small backbone.
    turns = op("Mul", np.arange(settings.window_samples)[:, None], np.arange(settings.fft_size // 2))
    angles = op("Mul", graph.floats(op("Mod", turns, [settings.fft_size])), 2 * np.pi / settings.fft_size)
    real, imaginary = (op("MatMul", windowed, op(wave, angles)) for wave in ("Cos", "Sin"))
    power = op("Add", op("Mul", real, real), op("Mul", imaginary, imaginary))
    return op("Log", op("Max", op("MatMul", power, filters.mel_filters(settings).T), filters.LOG_FLOOR))
