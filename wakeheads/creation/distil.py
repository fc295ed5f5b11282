"""Distilling the always-on encoder from Whisper's. It needs speech, and no transcripts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wakeheads.backbones.encoder import Encoder
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.constants import INT16_STEP
from wakeheads.creation.lessons import FEATURES, LESSON_FRAMES, Lessons, squared_error
from wakeheads.creation.teacher import AUDIO, TARGETS, read_lessons, write_lessons
from wakeheads.data.conditions import Sounds, Surroundings
from wakeheads.data.identity import audio_identity
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.data.sounds import Random, coloured_noise
from wakeheads.errors import InputError
from wakeheads.formats.work_folder import fingerprint, open_work_folder
from wakeheads.heads.verifier.whisper import RATE, Whisper
from wakeheads.training.loop import train_in_folder
from wakeheads.training.plan import Plan

ENCODER = "encoder.npz"
WIDTH, DEPTH = 192, 8
DEV_SHARE = 0.01
RECORDED_NOISE_SHARE = 0.6
CMVN_LESSONS = 200


def plan_of(epochs: int, seed: int) -> Plan:
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()  # Elsewhere it is emulated, and slower than float32.
    return Plan(
        max_epoch=epochs,
        batch_size=32,
        optim="muon",
        lr=3e-3,
        weight_decay=0.03,
        schedule="cosine",
        seed=seed,
        bfloat16=has_bfloat16,
    )


def distil(
    speech: DataList, noise: Path | None, whisper: Whisper, folder: Path, plan: Plan, gpu: int = -1, workers: int = 0
) -> Path:
    """Train or resume in `folder`, and return the encoder's file."""
    with open_work_folder(folder / "teacher", "a distillation's teacher", [AUDIO, TARGETS]) as work:
        step = work.step([AUDIO, TARGETS], audio_identity(speech), whisper.digest)
        if not step.done:
            recordings = Recordings(speech, RATE, workers, may_cut=np.ones(len(speech), bool))
            write_lessons(recordings, whisper, work.path, workers)
            step.finish()
        audio, targets = read_lessons(work.path, whisper.width)
        if len(audio) < 2 * LESSON_FRAMES:
            raise InputError(f"{speech.path}: holds only seconds of speech; give hours")
        return train_encoder(audio, targets, step.digest, noise, folder, plan, gpu, workers)


def train_encoder(
    audio: np.ndarray,
    targets: np.ndarray,
    identity: str,
    noise: Path | None,
    folder: Path,
    plan: Plan,
    gpu: int,
    workers: int,
) -> Path:
    noises = read_sounds(noise, RATE) if noise else None
    identity = fingerprint(identity, noises and noises.fingerprint())
    split = len(audio) - max(int(len(audio) * DEV_SHARE), LESSON_FRAMES)
    surroundings = Surroundings(RATE, speech=_stretches(audio[:split]), noises=some_recorded(noises))
    train = Lessons(audio[:split], targets[:split], surroundings, identity)
    dev = Lessons(audio[split:], targets[split:], surroundings, identity)

    torch.manual_seed(plan.seed)
    model = Encoder(FEATURES.dim, WIDTH, DEPTH, output_dim=targets.shape[1])
    random = np.random.default_rng(plan.seed)
    features = torch.from_numpy(np.concatenate([train.draw(random)[0] for _ in range(CMVN_LESSONS)]))
    model.cmvn.mean.copy_(features.mean(dim=0))
    model.cmvn.istd.copy_(1 / features.std(dim=0))
    train_in_folder(model, squared_error, train, dev, plan, folder, {}, (WIDTH, DEPTH), gpu, workers)

    halved = [replace(layer, weight=layer.weight.astype(np.float16)) for layer in model.layers()]
    write_layer_file(folder / ENCODER, FEATURES, halved, keywords=[])
    return folder / ENCODER


def some_recorded(noises: Recordings | None) -> Sounds:
    """Recorded noises if there are any, and made-up ones beside them."""
    recorded = noises.sounds() if noises else None
    return lambda random: (recorded if recorded and random.random() < RECORDED_NOISE_SHARE else coloured_noise)(random)


def _stretches(audio: np.ndarray) -> Sounds:
    def draw(random: Random) -> np.ndarray:
        start = random.integers(max(len(audio) - 2 * LESSON_FRAMES, 1))
        return audio[start : start + 2 * LESSON_FRAMES].ravel() * np.float32(INT16_STEP)

    return draw
