"""Whole-process time and memory on tiny inputs, and on shapes that the kernels were not tuned for.

Usage: python -m benchmarks.shapes LISTS
"""

import json
import os
import shutil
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


def every_command(few: Path, folder: Path) -> list[list[str]]:
    model = ["--checkpoint", DEMO / "final.pt"]
    head, scores, jobs = folder / "h.pt", folder / "h.score", folder / "jobs.json"
    jobs.write_text(json.dumps([{"keyword": 0, "heads": [str(head)], "gated_dir": str(folder)}]))
    counting = ["--test_data", few, "--keyword", "computer"]
    pools = ["--train_feats", folder / "extract", "--dev_feats", folder / "extract", "--dev_list", few]
    fitting = ["--train_list", few, "--dev_list", few, "--keyword", "computer"]
    commands = {
        "extract": [*model, "--test_data", few, "--output_dir", folder / "extract"],
        "train-head": [*pools, "--out_model", head],
        "score": [*model, "--test_data", few, "--jobs", jobs],
        "evaluate": ["--score_file", scores, *counting],
        "diff": [scores, scores],
        "compare": [scores, scores, *counting],
        "fit": [*model, *fitting, "--out_model", folder / "f.pt"],
        "export": [*model, "--heads", head, "--out_model", folder / "d.onnx"],
        "listen": [read_list(few).utterances[0].wav],
        "train": ["--train_data", few, "--cv_data", few, "--max_epoch", 1, "--model_dir", folder / "train"],
    }
    grid = [["Command", "First ever, s", "Again, s"]]
    for name, arguments in commands.items():
        grid.append([name])
        for _ in range(2):
            shutil.rmtree(folder / name, ignore_errors=True)
            grid[-1].append(f"{run_command(name, *arguments, NUMBA_CACHE_DIR=str(folder / 'cache')).seconds:.1f}")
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


def main(lists: Path) -> None:
    data = read_list(lists / "test.list")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        few = folder / "few.list"
        write_list(few, data.utterances[:: len(data) // 60])
        times = every_command(few, folder)
        print(markdown_table("About sixty clips, from an empty compile cache", times, 1), flush=True)
        times = shapes(few, joined_audio(data.path, 3600), folder)
        print(markdown_table("Scoring the baseline and one head", times, 1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
