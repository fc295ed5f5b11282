"""Every everyday command on a few clips, and `score` on inputs of other shapes. These have no baseline."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr

from benchmarks.harness import Bench, Row, Timing, run_command
from benchmarks.inputs import DEMO, RATE, joined_audio, random_checkpoint, read_clips
from wakeheads.backbones.architecture import Architecture
from wakeheads.data.lists import Utterance, write_list
from wakeheads.frontend.settings import FeatureSettings

DS_TCN = DEMO / "final.pt"
FEW_CLIPS = 60
MINUTES, DISTINCT_MINUTES = 120, 10
ALWAYS_ON, NEVER_ON = 50, -9  # Biases of a backbone's last layer.


def write_jobs(folder: Path, head: Path) -> Path:
    job = {"keyword": 0, "heads": [str(head)], "gated_dir": str(folder), "baseline_out": str(folder / "baseline.score")}
    (folder / "jobs.json").write_bytes(msgspec.json.encode([job]))
    return folder / "jobs.json"


def every_command(few: Path, folder: Path) -> Iterator[Row]:
    """Each runs twice, and the first time may compile."""
    pool, head, scores = folder / "extract", folder / "head.pt", folder / "head.score"
    backbone, keyword, clips = ["--checkpoint", DS_TCN], ["--keyword", "computer"], ["--test_data", few]
    commands = {
        "extract": [*backbone, *keyword, *clips, "--output_dir", pool],
        "train-head": ["--train_feats", pool, "--dev_feats", pool, "--dev_list", few, "--out_model", head],
        "score": [*backbone, *clips, "--jobs", write_jobs(folder, head)],
        "evaluate": ["--score_file", scores, *keyword, *clips],
        "compare": [folder / "baseline.score", scores, *keyword, *clips],
        "fit": [*backbone, *keyword, "--train_list", few, "--dev_list", few, "--out_model", folder / "fitted.pt"],
        "export": [*backbone, "--heads", head, "--out_model", folder / "detector.onnx"],
        "listen": ["--model", folder / "detector.onnx", read_clips(few)[0].wav],
        "conditions": [*clips, "--conditions", "noise:10", "--out_dir", folder / "conditions"],
        "test": ["--model", folder / "detector.onnx", *clips],
    }
    for name, arguments in commands.items():
        for _ in range(2):
            shutil.rmtree(folder / name, ignore_errors=True)
            timing = run_command(name, *arguments)
        yield Row(f"{name}, about {FEW_CLIPS} clips, warm", "", timing, None)


def write_clips(folder: Path, audio: np.ndarray, seconds: int, suffix: str = "wav", rate: int = RATE) -> list[Path]:
    paths = []
    for number, clip in enumerate(audio.reshape(-1, seconds * RATE)):
        paths.append(folder / f"{seconds}s_{rate}_{number}.{suffix}")
        soundfile.write(paths[-1], soxr.resample(clip, RATE, rate), rate)
    return paths


def backbone_with_head(folder: Path, few: Path, width: int, bias: float) -> tuple[Path, Path]:
    folder.mkdir()
    pool, head = folder / "pool", folder / "head.pt"
    shape = Architecture("ds_tcn", input_dim=40, hidden_dim=width, output_dim=1, depth=4, kernel_size=8)
    checkpoint = random_checkpoint(folder / "model.pt", shape, FeatureSettings(), few, bias)
    run_command(
        "extract", "--checkpoint", checkpoint, "--keyword", "computer", "--test_data", few, "--output_dir", pool
    )
    flags = ["--train_feats", pool, "--dev_feats", pool, "--dev_list", few, "--variant", "v3", "--epochs", 1]
    run_command("train-head", *flags, "--out_model", head)
    return checkpoint, head


def score(folder: Path, model: tuple[Path, Path], paths: list[Path], minutes: int) -> Timing:
    """The files, listed over again until they last so long."""
    checkpoint, head = model
    seconds = soundfile.info(paths[0]).duration
    count = round(60 * minutes / seconds)
    clips = [Utterance(f"clip{i}", "<FILLER>", seconds, str(paths[i % len(paths)])) for i in range(count)]
    write_list(folder / "clips.list", clips)
    flags = ["--test_data", folder / "clips.list", "--jobs", write_jobs(folder, head)]
    return run_command("score", "--checkpoint", checkpoint, *flags)


def other_shapes(bench: Bench, few: Path) -> Iterator[Row]:
    folder, minutes = bench.folder, bench.scaled(MINUTES)
    audio = joined_audio(bench.lists / "test.list", 60 * bench.scaled(DISTINCT_MINUTES))
    usual, usual_clips = (DS_TCN, folder / "head.pt"), write_clips(folder, audio, seconds=4)
    one_file = write_clips(folder, np.resize(audio, 60 * minutes * RATE), seconds=60 * minutes)
    always_on = backbone_with_head(folder / "always_on", few, width=64, bias=ALWAYS_ON)
    cases = {
        "4 s clips": (usual, usual_clips),
        "1 s clips": (usual, write_clips(folder, audio, seconds=1)),
        "one file": (usual, one_file),
        "4 s clips at 44.1 kHz": (usual, write_clips(folder, audio, seconds=4, rate=44_100)),
        "4 s clips of FLAC": (usual, write_clips(folder, audio, seconds=4, suffix="flac")),
        "4 s clips of MP3": (usual, write_clips(folder, audio, seconds=4, suffix="mp3")),
        "4 s clips, H = 256": (backbone_with_head(folder / "wide", few, width=256, bias=NEVER_ON), usual_clips),
        "4 s clips, every frame a candidate": (always_on, usual_clips),
        "one file, every frame a candidate": (always_on, one_file),
    }
    for name, (model, paths) in cases.items():
        yield Row(f"score, {minutes / 60:.2g} h, {name}", "", score(folder, model, paths, minutes), None)


def rows(bench: Bench) -> Iterator[Row]:
    clips, few = read_clips(bench.lists / "test.list"), bench.folder / "few.list"
    write_list(few, clips[:: max(len(clips) // FEW_CLIPS, 1)])
    yield from every_command(few, bench.folder)
    yield from other_shapes(bench, few)
