"""What `adapt` makes of ten false wakes of one kind: the wakes on other clips of that kind, and the cost in rooms."""

import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.phrases import KEYWORDS, parser_of, workshop_of
from benchmarks.phrases_under_strain import as_list, said
from wakeheads import Detector, adapt
from wakeheads.data.conditions import Condition
from wakeheads.data.lists import DataList, Utterance, read_list
from wakeheads.formats.markup import markdown_table
from wakeheads.stages.conditions import Plan, write_conditions
from wakeheads.stages.detector_results import measure_detector

KINDS = {"alexa": "Alexis", "computer": "commuter", "jarvis": "Travis", "snowboy": "snowball"}
CONDITIONS = ("hiss:-70", "noise:15", "room:0.4+hiss:-70")
TAKES, TAUGHT = 30, 10


def clips_of(text: str, folder: Path, seed: int) -> list[Utterance]:
    takes = as_list(said([text] * TAKES, seed), folder.with_name(f"{folder.name}_takes"))
    plan = Plan([Condition.parse(name) for name in CONDITIONS], seed=seed)
    write_conditions(takes, plan, folder, rate=16_000, workers=1)
    data = read_list(folder / "data.list")
    return [Utterance(row.key, row.txt, row.duration, str(data.audio_path(row))) for row in data.utterances]


def waking(detector: Detector, clips: Iterable[Utterance]) -> list[Utterance]:
    def wakes(clip: Utterance) -> bool:
        stream = detector.new_stream()
        return bool(stream.process(soundfile.read(clip.wav, dtype="int16")[0]) + stream.flush())

    return list(filter(wakes, clips))


def in_rooms(paths: list[Path], rooms: DataList, workers: int) -> list[tuple[int, int]]:
    """Each keyword's misses and false alarms, at its own threshold."""
    *results, _ = measure_detector(Detector(paths), rooms, fa_targets=[], workers=workers)[0]
    return [(result.point.misses, result.point.alarms) for result in results]


def main() -> None:
    arguments = parser_of(__doc__).parse_args()
    workshop, workers = workshop_of(arguments), arguments.num_workers
    old = [workshop.detector("text", keyword) for keyword in KEYWORDS]
    new = [path.with_name(f"adapted_{path.name}") for path in old]
    grid = [["Keyword", "Kind", "Taught", "Seconds", "Held-out wakes", "Misses in rooms", "False alarms in rooms"]]
    for keyword, before, after in zip(KEYWORDS, old, new, strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            false_wakes = waking(Detector(before), clips_of(KINDS[keyword], folder / "heard", seed=1000))
            taught = np.random.default_rng(0).permutation([clip.wav for clip in false_wakes])[:TAUGHT]
            (folder / "taught").mkdir()
            for clip in taught:
                shutil.copy(clip, folder / "taught")
            started = time.perf_counter()
            if len(taught):
                adapt(before, after, false_wakes=folder / "taught", workers=workers)
            else:
                shutil.copy(before, after)
            seconds = time.perf_counter() - started
            held_out = clips_of(KINDS[keyword], folder / "held_out", seed=2000)
            wakes = [len(waking(Detector(path), held_out)) for path in (before, after)]
        grid.append([keyword, KINDS[keyword], str(len(taught)), f"{seconds:.0f}"])
        grid[-1].append(f"{wakes[0]} to {wakes[1]} of {len(held_out)}")
    rooms = read_list(arguments.lists / "rooms" / f"{arguments.split}.list")
    for row, *counts in zip(grid[1:], in_rooms(old, rooms, workers), in_rooms(new, rooms, workers), strict=True):
        row += [f"{before} to {after}" for before, after in zip(*counts, strict=True)]
    print(markdown_table("Before and after adapt", grid, 2))


if __name__ == "__main__":
    main()
