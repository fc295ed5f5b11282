"""Whole-process time and memory on tiny inputs, and on shapes that the kernels were not tuned for.

Usage: python -m benchmarks.shapes LISTS
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.harness import run_command
from benchmarks.inputs import DEMO, RATE, joined_audio, random_checkpoint
from wakeheads.backbones.architecture import Architecture
from wakeheads.data.lists import Utterance, read_list, write_list
from wakeheads.formats.markup import markdown_table
from wakeheads.frontend.settings import FeatureSettings


def start_up(few: Path, folder: Path) -> list[list[str]]:
    model = ["--checkpoint", DEMO / "final.pt"]
    (pool, head, scores) = (folder / name for name in ("pool", "h.pt", "h.score"))
    (jobs := folder / "jobs.json").write_text(
        json.dumps([{"keyword": 0, "heads": [str(head)], "gated_dir": str(folder)}])
    )
    counting, wav = ["--test_data", few, "--keyword", "computer"], read_list(few).utterances[0].wav
    commands = {
        "extract": lambda run: [*model, "--test_data", few, "--output_dir", f"{pool}{run}"],
        "train-head": lambda run: [
            "--train_feats",
            f"{pool}0",
            "--dev_feats",
            f"{pool}0",
            "--dev_list",
            few,
            "--out_model",
            head,
        ],
        "score": lambda run: [*model, "--test_data", few, "--jobs", jobs],
        "evaluate": lambda run: ["--score_file", scores, *counting],
        "diff": lambda run: [scores, scores],
        "compare": lambda run: [scores, scores, *counting],
        "fit": lambda run: [
            *model,
            "--train_list",
            few,
            "--dev_list",
            few,
            "--keyword",
            "computer",
            "--out_model",
            folder / "f.pt",
        ],
        "export": lambda run: [*model, "--heads", head, "--out_model", folder / "d.onnx"],
        "listen": lambda run: [wav],
        "train": lambda run: [
            "--train_data",
            few,
            "--cv_data",
            few,
            "--max_epoch",
            1,
            "--model_dir",
            folder / f"m{run}",
        ],
    }
    grid = [["Command", "First ever, s", "Again, s"]]
    for name, arguments in commands.items():
        runs = [run_command(name, *arguments(run), NUMBA_CACHE_DIR=str(folder / "cache")) for run in (0, 1)]
        grid.append([name, *(f"{run.seconds:.1f}" for run in runs)])
    return grid


def shapes(few: Path, hour: np.ndarray, folder: Path) -> list[list[str]]:
    def clips(name: str, seconds: int, times: int, rate: int = RATE) -> list[Utterance]:
        """An hour in files of some seconds each, listed several times."""
        paths = [folder / f"{i}_{name}" for i in range(3600 // seconds)]
        for path, clip in zip(paths, hour.reshape(len(paths), -1), strict=True):
            soundfile.write(path, clip if rate == RATE else soxr.resample(clip, RATE, rate), rate)
        return [Utterance(f"u{i}", "<FILLER>", seconds, str(path)) for i, path in enumerate(paths * times)]

    def one_file(hours: int) -> list[Utterance]:
        with soundfile.SoundFile(path := folder / f"{hours}h.wav", "w", RATE, 1) as file:
            for _ in range(hours):
                file.write(hour)
        return [Utterance("long", "<FILLER>", hours * 3600, str(path))]

    def with_head(name: str, width: int, bias: float) -> tuple[Path, Path]:
        shape = Architecture("ds_tcn", 40, width, 1, 4, 8)
        checkpoint, pool = random_checkpoint(folder / f"{name}.pt", shape, FeatureSettings(), few, bias), folder / name
        run_command(
            "extract", "--checkpoint", checkpoint, "--test_data", few, "--output_dir", pool, "--keyword", "computer"
        )
        head = ["--out_model", folder / f"{name}_head.pt", "--variant", "v3", "--epochs", 1]
        run_command("train-head", "--train_feats", pool, "--dev_feats", pool, "--dev_list", few, *head)
        return checkpoint, head[1]

    usual, ordinary, long = (DEMO / "final.pt", folder / "h.pt"), clips("a.wav", 4, 10), one_file(10)
    saturated = with_head("saturated", 64, 50)
    cases = {
        "4 s clips": (usual, ordinary),
        "4 s clips, ten times as many": (usual, clips("a.wav", 4, 100)),
        "1 s clips": (usual, clips("b.wav", 1, 10)),
        "One file": (usual, one_file(1)),
        "One file, ten times as long": (usual, long),
        "FLAC": (usual, clips("c.flac", 4, 10)),
        "44.1 kHz": (usual, clips("d.wav", 4, 10, 44_100)),
        "H = 256": (with_head("wide", 256, -9), ordinary),
        "Every frame a candidate": (saturated, ordinary),
        "Every frame a candidate, one file": (saturated, long),
        "Cold page cache": (usual, [u for number in range(5) for u in clips(f"e{number}.wav", 4, 1)]),
    }
    grid = [["Input", "Hours", "Seconds", "Times real time", "Peak MB"]]
    os.sync()
    for name, ((checkpoint, head), utterances) in cases.items():
        write_list(folder / "list", [Utterance(f"u{i}", u.txt, u.duration, u.wav) for i, u in enumerate(utterances)])
        job = {"keyword": 0, "heads": [str(head)], "gated_dir": str(folder), "baseline_out": str(folder / "b.score")}
        (folder / "jobs.json").write_text(json.dumps([job]))
        for utterance in utterances if name.startswith("Cold") else ():
            with open(utterance.wav, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        run = run_command(
            "score", "--checkpoint", checkpoint, "--test_data", folder / "list", "--jobs", folder / "jobs.json"
        )
        seconds = sum(utterance.duration for utterance in utterances)
        grid.append(
            [name, f"{seconds / 3600:g}", f"{run.seconds:.1f}", f"{seconds / run.seconds:,.0f}", f"{run.megabytes:.0f}"]
        )
    return grid


if __name__ == "__main__":
    data = read_list(Path(sys.argv[1], "test.list"))
    with tempfile.TemporaryDirectory() as temporary:
        write_list(sample := Path(temporary, "few.list"), data.utterances[:: len(data) // 60])
        print(
            markdown_table("About sixty clips, from an empty compile cache", start_up(sample, Path(temporary)), 1),
            flush=True,
        )
        print(
            markdown_table(
                "Scoring the baseline and one head", shapes(sample, joined_audio(data.path, 3600), Path(temporary)), 1
            )
        )
