"""What a verifier's head reads: Whisper's states for the last two seconds, in steps of 80 ms."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wakeheads.formats.onnx_builder import Graph
from wakeheads.heads.verifier.whisper import STATE_SAMPLES, Whisper, runner

STEPS, STATES_PER_STEP = 25, 4
STEP_SAMPLES = STATES_PER_STEP * STATE_SAMPLES
EXCERPT_SAMPLES = STEPS * STEP_SAMPLES


class Scaling(NamedTuple):
    """Whisper's states depend on their place in the excerpt, so each step has its own mean."""

    mean: np.ndarray  # (STEPS, width)
    spread: np.ndarray  # (width,)

    @classmethod
    def measure(cls, whisper: Whisper, excerpts: Iterable[np.ndarray]) -> "Scaling":
        unscaled = cls(np.zeros((STEPS, whisper.width), np.float32), np.ones(whisper.width, np.float32))
        hear = runner(verifier_model(whisper, unscaled))
        steps = np.stack([hear(excerpt) for excerpt in excerpts])
        mean = steps.mean(axis=0)
        return cls(mean, np.maximum((steps - mean).std(axis=(0, 1)), 1e-3))


def verifier_model(whisper: Whisper, scaling: Scaling) -> bytes:
    """An ONNX model from `EXCERPT_SAMPLES` samples to (STEPS, width) standardised states."""
    graph = Graph("whisper_")
    states = whisper.add_to(graph, "excerpt", most_states=STEPS * STATES_PER_STEP)
    grouped = graph.op("Reshape", states, [STEPS, STATES_PER_STEP, whisper.width])
    steps = graph.op("ReduceMean", grouped, axes=[1], keepdims=0)
    graph.op("Div", graph.op("Sub", steps, scaling.mean), scaling.spread, name="steps")
    return graph.model(
        "verifier", {"excerpt": [EXCERPT_SAMPLES]}, {"steps": [STEPS, whisper.width]}
    ).SerializeToString()


def excerpt_before(samples: np.ndarray, end: int) -> np.ndarray:
    """Zeros stand for whatever lies outside the audio."""
    start = end - EXCERPT_SAMPLES
    heard = samples[max(start, 0) : max(end, 0)]
    missing_before = min(max(-start, 0), EXCERPT_SAMPLES)
    return np.pad(heard, (missing_before, EXCERPT_SAMPLES - missing_before - len(heard)))
