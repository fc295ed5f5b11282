"""What `create` starts from: a folder with the always-on encoder and the background, and Whisper."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wakeheads.backbones.layer_file import read_layer_file
from wakeheads.bundled import bundled
from wakeheads.creation.background import Background, Hear, hear_background
from wakeheads.creation.background_file import StoredBackground, read_background, write_background
from wakeheads.creation.networks import AlwaysOn
from wakeheads.data.audio import read_recording
from wakeheads.data.conditions import EverydayMix, Scene, Sounds, Surroundings
from wakeheads.data.recordings import Recordings
from wakeheads.data.sounds import Random, coloured_noise, excerpt
from wakeheads.errors import InputError
from wakeheads.heads.verifier.excerpts import EXCERPT_SAMPLES, Scaling, verifier_model
from wakeheads.heads.verifier.whisper import RATE, Whisper, runner

ENCODER, BACKGROUND = "encoder.npz", "background.npz"
BACKGROUND_MIX = EverydayMix(before=0.15, after=0.15)
SCALING_EXCERPTS = 1000
RECORDED_NOISE_SHARE = 0.6
SENTENCE_SAMPLES = 4 * RATE


@dataclass(frozen=True)
class Pretrained:
    """`verifier` is an ONNX model, and `hear` runs it. Both are None for a detector without one."""

    encoder: AlwaysOn
    background: Background
    verifier: bytes | None
    hear: Hear | None

    @classmethod
    def load(cls, folder: Path | None, whisper: str | Path | None, workers: int = 0) -> "Pretrained":
        encoder, stored = read_pretrained(folder, workers)
        if whisper is None:
            return cls(encoder, stored.background.without_whisper(), None, None)
        weights = Whisper(whisper)
        if weights.digest != stored.whisper:
            cause = "is not the Whisper that the encoder's background was made with"
            raise InputError(f"{whisper}: {cause}; name that one, or run `wakeheads distil` with this one")
        verifier = verifier_model(weights, stored.scaling)
        return cls(encoder, stored.background, verifier, runner(verifier))


def read_pretrained(folder: Path | None, workers: int = 0) -> tuple[AlwaysOn, StoredBackground]:
    """Without a folder, the bundled ones."""
    folder = folder or bundled("checkpoints") / "encoder"
    encoder, stored = AlwaysOn(read_layer_file(folder / ENCODER)), read_background(folder / BACKGROUND, workers)
    if stored.encoder != encoder.digest:
        raise InputError(f"{folder / BACKGROUND}: was made with another encoder; run `wakeheads distil` again")
    return encoder, stored


def write_pretrained_background(
    folder: Path, recordings: Recordings, noises: Recordings | None, whisper: Whisper, workers: int
) -> None:
    """For the folder's encoder, from these recordings under everyday conditions."""
    encoder, random = AlwaysOn(read_layer_file(folder / ENCODER)), np.random.default_rng(0)
    surroundings = Surroundings(RATE, speech=recordings.sounds(), noises=some_recorded(noises))
    clips = random.permutation(len(recordings))
    scenes = (
        BACKGROUND_MIX(Scene.of(recordings[clip], RATE), surroundings, random) for clip in clips[:SCALING_EXCERPTS]
    )
    scaling = Scaling.measure(whisper, (excerpt(scene.samples, EXCERPT_SAMPLES, random) for scene in scenes))
    hear = runner(verifier_model(whisper, scaling))
    background = hear_background(recordings, clips, encoder, hear, BACKGROUND_MIX, surroundings, workers)
    write_background(folder / BACKGROUND, StoredBackground(background, scaling, encoder.digest, whisper.digest))


def home(own_audio: Recordings | None = None) -> Surroundings:
    """What takes are mixed with. The speech is synthetic, since other people's audio does not ship."""
    speech = read_recording(bundled("checkpoints") / "encoder" / "other_speech.opus", RATE)
    noises = some_recorded(own_audio)
    return Surroundings(RATE, speech=lambda random: excerpt(speech, SENTENCE_SAMPLES, random), noises=noises)


def some_recorded(noises: Recordings | None) -> Sounds:
    """Recorded noises if there are any, and made-up ones beside them."""
    recorded = noises.sounds() if noises else None

    def draw(random: Random) -> np.ndarray:
        return recorded(random) if recorded and random.random() < RECORDED_NOISE_SHARE else coloured_noise(random)

    return draw
