"""`wakeheads train` alone and beside one other busy process, on a slice of the lists."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import THIS_CHECKOUT, Bench, Row, Timing, require, run_checkout
from wakeheads.data.lists import DataList, find_list, read_list, write_list

CLIPS = {"train": 1200, "dev": 100}
FEWEST_CLIPS = 100
EPOCHS = {"snips_dstcn": 3, "ds_tcn": 1}


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def write_slice(data: DataList, clips: int, path: Path) -> None:
    """Evenly spaced rows of each label, so that it keeps its share."""
    step = max(len(data) // clips, 1)
    utterances = [data.utterances[row] for members in data.groups("txt").values() for row in members[::step]]
    for utterance in utterances:
        utterance.wav = str(Path(data.audio_path(utterance)).resolve())
    write_list(path, utterances)


def train(checkout: Path, config: str, lists: Path, epochs: int, folder: Path) -> Timing:
    flags = ["--config", config, "--lists", lists, "--max_epoch", epochs, "--model_dir", folder]
    return run_checkout(checkout, "train", *flags)


def row(bench: Bench, checkout: Path, whose: str, config: str) -> Row:
    epochs, folder = bench.scaled(EPOCHS[config]), bench.folder / whose / config
    alone = train(checkout, config, bench.folder, epochs, folder / "alone")
    with busy_process():
        busy = train(checkout, config, bench.folder, epochs, folder / "busy")
    models = {(folder / name / "final.pt").read_bytes() for name in ("alone", "busy")}
    require(len(models) == 1, "the model depends on how busy the machine is")
    work = f"train beside a busy process: {epochs} epoch(s) of {config}, {whose}"
    return Row(work, "the same, alone", busy, alone, f"the same, in {busy.seconds / alone.seconds:.2f} times the time")


def rows(bench: Bench) -> Iterator[Row]:
    few = bench.folder / "few"
    for split, clips in CLIPS.items():
        data = read_list(find_list(bench.lists, split))
        write_slice(data, bench.scaled(clips, least=FEWEST_CLIPS), bench.folder / f"{split}.list")
        write_slice(data, FEWEST_CLIPS, few / f"{split}.list")
    sides = [(THIS_CHECKOUT, "this checkout", list(EPOCHS))]
    if bench.beside:
        sides.append((bench.beside, "the other checkout", ["snips_dstcn"]))
    for checkout, whose, configs in sides:
        train(checkout, configs[0], few, 1, few / whose)  # Compiles the kernels.
        for config in configs:
            yield row(bench, checkout, whose, config)
