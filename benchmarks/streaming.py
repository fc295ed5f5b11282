"""CPU time for each 80 ms of live audio, with the front end and one head, against two other detectors."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, Timing, measure, run_command
from benchmarks.inputs import DEMO, MDTC, MFCC, joined_audio, random_checkpoint
from wakeheads.data.lists import read_list, write_list

CHUNK = 1280


def ours(model: Path) -> Callable:
    from wakeheads import Detector

    return Detector(model).process


def micro_wake_word() -> Callable:
    from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

    model, front_end = MicroWakeWord.from_builtin(Model.OKAY_NABU), MicroWakeWordFeatures()
    return lambda chunk: [model.process_streaming(features) for features in front_end.process_streaming(chunk)]


def open_wake_word() -> Callable:
    from pyopen_wakeword import Model, OpenWakeWord, OpenWakeWordFeatures

    model, front_end = OpenWakeWord.from_builtin(Model.OKAY_NABU), OpenWakeWordFeatures.from_builtin()
    return lambda chunk: [list(model.process_streaming(features)) for features in front_end.process_streaming(chunk)]


def chunk_times(audio: np.ndarray, make: Callable, *arguments: object) -> Callable:
    process, chunks = make(*arguments), [chunk.tobytes() for chunk in audio.reshape(-1, CHUNK)]

    def run() -> np.ndarray:
        marks = [time.process_time()]
        for chunk in chunks:
            process(chunk)
            marks.append(time.process_time())
        return np.diff(marks)

    return run


def rows(lists: Path, folder: Path) -> Iterator[Row]:
    data, audio = read_list(lists / "dev.list"), joined_audio(lists / "test.list", 120)
    write_list(few := folder / "few.list", data.utterances[:: len(data) // 100 + 1])
    mdtc = random_checkpoint(folder / "mdtc.pt", MDTC, MFCC, few)
    keyword = ["--keyword", "computer", "--keyword_index", 0]
    run_command(
        "fit",
        "--checkpoint",
        mdtc,
        "--train_list",
        few,
        "--dev_list",
        few,
        *keyword,
        "--out_model",
        folder / "mdtc_fit.pt",
    )
    run_command("export", "--checkpoint", mdtc, "--heads", folder / "mdtc_fit.pt", "--out_model", folder / "MDTC.onnx")
    run_command(
        "export",
        "--checkpoint",
        DEMO / "final.pt",
        "--heads",
        DEMO / "computer.pt",
        "--out_model",
        folder / "DS-TCN.onnx",
    )

    def timed(*side: object) -> Timing:
        found = measure(chunk_times, [(audio, *side)], 2)
        return Timing(found.results[0].mean(), found.megabytes, [np.quantile(found.results[0], 0.99) * 1e6])

    peers = {"pymicro-wakeword": timed(micro_wake_word), "pyopen-wakeword": timed(open_wake_word)}
    for name in ("DS-TCN", "MDTC"):
        mine = timed(ours, folder / f"{name}.onnx")
        for peer, theirs in peers.items():
            tails = f"other models; 99th percentiles {mine.results[0]:.0f} and {theirs.results[0]:.0f} µs"
            yield Row(f"CPU time for 80 ms of a stream, {name}", peer, mine, theirs, tails)
