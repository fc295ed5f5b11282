"""What the encoder learns from: clean speech laid end to end, and Whisper's states for it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from wakeheads.constants import INT16_STEP
from wakeheads.data.conditions import Scene
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import power
from wakeheads.formats.atomic import atomic_file
from wakeheads.heads.verifier.whisper import RATE, STATE_SAMPLES, Whisper, runner
from wakeheads.parallel import progress, thread_map

AUDIO, TARGETS = "audio.int16", "targets.float16"
FRAME_SAMPLES = 2 * STATE_SAMPLES
PIECE_FRAMES = 200  # Whisper hears at most 8 s at once.
PAUSE_SAMPLES = RATE // 2
SPEECH_LEVEL = 0.05
MEASURED_CLIPS = 1500
MEAN_REMOVED = 0.7  # A piece's mean state is mostly its speaker and its channel.


def write_lessons(recordings: Recordings, whisper: Whisper, folder: Path, workers: int) -> None:
    """A target is Whisper's state for 40 ms, standardised, less its mean at that position and over the piece."""
    hear = runner(whisper.model().SerializeToString())
    order = np.random.default_rng(0).permutation(len(recordings))

    def study(clip: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(piece, _states(hear, piece)) for piece in _pieces(recordings[clip])]

    measured = [states for clip in thread_map(study, order[:MEASURED_CLIPS], workers) for _, states in clip]
    position_mean = _position_mean(measured)
    spread = np.concatenate([states - position_mean[: len(states)] for states in measured]).std(axis=0)
    with (
        atomic_file(folder / AUDIO) as audio_path,
        atomic_file(folder / TARGETS) as target_path,
        audio_path.open("wb") as audio_file,
        target_path.open("wb") as target_file,
        progress("listen with Whisper", len(order), "clip") as bar,
    ):
        for clip in thread_map(study, order, workers):
            for piece, states in clip:
                target = (states - position_mean[: len(states)]) / spread
                target -= MEAN_REMOVED * target.mean(axis=0)
                audio_file.write((piece / INT16_STEP).clip(-(2**15), 2**15 - 1).astype("<i2").tobytes())
                target_file.write(target.astype("<f2").tobytes())
            bar.update()


def read_lessons(folder: Path, width: int) -> tuple[np.ndarray, np.ndarray]:
    """(frames, FRAME_SAMPLES) samples and (frames, width) targets, mapped from their files."""
    audio = np.memmap(folder / AUDIO, "<i2", mode="r").reshape(-1, FRAME_SAMPLES)
    return audio, np.memmap(folder / TARGETS, "<f2", mode="r").reshape(-1, width)


def _pieces(samples: np.ndarray) -> list[np.ndarray]:
    """The clip at a fixed level, with short pauses at its ends, in whole frames."""
    scene = Scene.of(samples, RATE)
    kept = samples[max(scene.start - PAUSE_SAMPLES, 0) : scene.end + PAUSE_SAMPLES]
    frames = len(kept) // FRAME_SAMPLES
    levelled = kept[: frames * FRAME_SAMPLES] * (SPEECH_LEVEL / power(scene.speech) ** 0.5)
    if not frames:
        return []
    return [piece.ravel() for piece in np.array_split(levelled.reshape(frames, -1), -(-frames // PIECE_FRAMES))]


def _states(hear: Callable[[np.ndarray], np.ndarray], piece: np.ndarray) -> np.ndarray:
    states = hear(piece)
    return (states[0::2] + states[1::2]) / 2


def _position_mean(pieces: list[np.ndarray]) -> np.ndarray:
    sums = np.zeros((PIECE_FRAMES, pieces[0].shape[1]), np.float32)
    counts = np.zeros((PIECE_FRAMES, 1), np.float32)
    for states in pieces:
        sums[: len(states)] += states
        counts[: len(states)] += 1
    overall = sums.sum(axis=0) / counts.sum()
    return (sums + overall) / (counts + 1)  # A position that few pieces reach leans on the others.
