"""Distilling the always-on encoder from Whisper's. It needs speech, and no transcripts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wakeheads.backbones.encoder import Encoder
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.constants import INT16_STEP
from wakeheads.creation.lessons import FEATURES, LESSON_FRAMES, Lessons, squared_error
from wakeheads.creation.pretrained import ENCODER, some_recorded, write_pretrained_background
from wakeheads.creation.teacher import AUDIO, TARGETS, read_lessons, write_lessons
from wakeheads.data.conditions import Sounds, Surroundings
from wakeheads.data.identity import audio_identity
from wakeheads.data.lists import DataList
from wakeheads.data.recordings import Recordings, read_sounds
from wakeheads.data.sounds import Random
from wakeheads.errors import InputError
from wakeheads.formats.work_folder import fingerprint, open_work_folder
from wakeheads.heads.verifier.whisper import RATE, Whisper
from wakeheads.training.loop import train_in_folder
from wakeheads.training.plan import Plan

WIDTH, DEPTH = 192, 8
DEV_SHARE = 0.01
CMVN_LESSONS = 200
FEWEST_SECONDS = 30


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
    speech: DataList,
    background: DataList,
    noise: Path | None,
    whisper: Whisper,
    folder: Path,
    plan: Plan,
    gpu: int = -1,
    workers: int = 0,
) -> None:
    """Train or resume in `folder`, which then has all that `create` needs."""
    noises = read_sounds(noise, RATE) if noise else None
    with open_work_folder(folder / "teacher", "a distillation's teacher", [AUDIO, TARGETS]) as work:
        step = work.step([AUDIO, TARGETS], audio_identity(speech), whisper.digest)
        if not step.done:
            write_lessons(_read(speech, workers), whisper, work.path, workers)
            step.finish()
        train_encoder(*read_lessons(work.path, whisper.width), step.digest, noises, folder, plan, gpu, workers)
        write_pretrained_background(folder, _read(background, workers), noises, whisper, workers)


def train_encoder(
    audio: np.ndarray,
    targets: np.ndarray,
    identity: str,
    noises: Recordings | None,
    folder: Path,
    plan: Plan,
    gpu: int,
    workers: int,
) -> None:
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


def _read(data: DataList, workers: int) -> Recordings:
    recordings = Recordings(data, RATE, workers, may_cut=np.ones(len(data), bool))
    if recordings.sizes.sum() < FEWEST_SECONDS * RATE:
        raise InputError(f"{data.path}: holds under {FEWEST_SECONDS} s of audio; give hours")
    return recordings


def _stretches(audio: np.ndarray) -> Sounds:
    def draw(random: Random) -> np.ndarray:
        start = random.integers(max(len(audio) - 2 * LESSON_FRAMES, 1))
        return audio[start : start + 2 * LESSON_FRAMES].ravel() * np.float32(INT16_STEP)

    return draw
