"""What a user waits for in whole commands: start-up, a first run, and one long file.

The baseline is another commit's checkout if one is named, and `import torch` besides.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import soundfile

from benchmarks.harness import CORES, THIS_CHECKOUT, Row, Timing, require, run_checkout
from benchmarks.inputs import DEMO, RATE, joined_audio
from wakeheads.data.lists import Utterance, read_list, write_list
from wakeheads.formats.work_folder import file_digest

KEYWORD = "<COMPUTER>"
CLIPS_OF_EACH_KIND = 5
LONG_HOURS = 10
REPEATS = 3


def _best(run: Callable[[], Timing], repeats: int) -> Timing:
    return min((run() for _ in range(repeats)), key=lambda timing: timing.seconds)


def _import_torch() -> Timing:
    code = "import resource, torch; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    started = time.perf_counter()
    kilobytes = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    return Timing(time.perf_counter() - started, int(kilobytes) / 1024, [])


class Commands:
    """One checkout's commands, with its own outputs and its own cache of compiled code."""

    def __init__(self, checkout: Path, folder: Path, few_clips: Path) -> None:
        self.checkout = checkout
        self.folder = folder
        self.few_clips = few_clips
        self.backbone = ("--checkpoint", DEMO / "final.pt")
        folder.mkdir()

    def _run(self, *arguments: object, first_time: bool = False) -> Timing:
        if first_time:
            shutil.rmtree(self.folder / "compiled", ignore_errors=True)
        return run_checkout(self.checkout, *arguments, NUMBA_CACHE_DIR=str(self.folder / "compiled"))

    def extract(self, first_time: bool = False) -> Timing:
        shutil.rmtree(self.folder / "pool", ignore_errors=True)
        flags = ("--test_data", self.few_clips, "--keyword", KEYWORD, "--output_dir", self.folder / "pool")
        return self._run("extract", *self.backbone, *flags, first_time=first_time)

    def train_head(self) -> Timing:
        pool = self.folder / "pool"
        flags = ("--train_feats", pool, "--dev_feats", pool, "--dev_list", self.few_clips, "--variant", "v3")
        return self._run("train-head", *flags, "--out_model", self.folder / "head.pt")

    def score(self, clips: Path | None = None, workers: int = 0) -> Timing:
        """Its result is a digest of the baseline's scores."""
        baseline = self.folder / "baseline.score"
        job = {"name": "job", "keyword": KEYWORD, "heads": [str(self.folder / "head.pt")]}
        job |= {"gated_dir": str(self.folder), "baseline_out": str(baseline)}
        (jobs := self.folder / "jobs.json").write_bytes(msgspec.json.encode([job]))
        flags = ("--test_data", clips or self.few_clips, "--jobs", jobs, "--num_workers", workers)
        return self._run("score", *self.backbone, *flags)._replace(results=[file_digest(baseline)])

    def first_demo(self) -> Timing:
        shutil.rmtree(self.folder / "demo", ignore_errors=True)
        return self._run("demo", "--work_dir", self.folder / "demo", first_time=True)


def _write_few_clips(lists: Path, path: Path) -> Path:
    data = read_list(lists / "test.list")
    rows = [Utterance(u.key, u.txt, u.duration, data.audio_path(u)) for u in data.utterances]
    keywords = [row for row in rows if row.txt == KEYWORD]
    others = [row for row in rows if row.txt != KEYWORD]
    write_list(path, keywords[:CLIPS_OF_EACH_KIND] + others[:CLIPS_OF_EACH_KIND])
    return path


def _write_long_file(lists: Path, folder: Path) -> Path:
    ten_minutes = joined_audio(lists / "test.list", 600)
    with soundfile.SoundFile(folder / "long.wav", "w", RATE, channels=1) as file:
        for _ in range(round(6 * LONG_HOURS)):
            file.write(ten_minutes)
    write_list(folder / "long.list", [Utterance("long", "<FILLER>", LONG_HOURS * 3600, str(folder / "long.wav"))])
    return folder / "long.list"


def rows(lists: Path, folder: Path, beside: Path | None = None) -> Iterator[Row]:
    few_clips = _write_few_clips(lists, folder / "few.list")
    ours = Commands(THIS_CHECKOUT, folder / "ours", few_clips)
    theirs = Commands(beside, folder / "theirs", few_clips) if beside else None
    other = f"the checkout {beside.name}" if beside else ""

    def compared(work: str, run: Callable[[Commands], Timing], repeats: int, baseline: Timing | None) -> Iterator[Row]:
        mine = _best(lambda: run(ours), repeats)
        if baseline:
            yield Row(work, "import torch", mine, baseline, "")
        if theirs:
            yield Row(work, other, mine, _best(lambda: run(theirs), repeats), "")

    torch = _best(_import_torch, REPEATS)
    yield from compared("The first demo", Commands.first_demo, 1, None if theirs else torch)
    yield from compared("The first extract", lambda own: own.extract(first_time=True), 2, None if theirs else torch)
    for name, run in (("extract", Commands.extract), ("train-head", Commands.train_head), ("score", Commands.score)):
        yield from compared(f"{name}, {2 * CLIPS_OF_EACH_KIND} clips, warm", run, REPEATS + 1, torch)  # One compiles.

    def same_scores(work: str, name: str, mine: Timing, baseline: Timing) -> Row:
        require(mine.results == baseline.results, f"{work}: the baseline's scores differ from those of {name}")
        return Row(work, name, mine, baseline, "the same bytes")

    if theirs:
        mine, old = (_best(partial(own.score, lists / "test.list"), REPEATS) for own in (ours, theirs))
        yield same_scores("score, the test list", other, mine, old)
    work = f"score, one {LONG_HOURS:g}-hour file, {CORES} cores"
    long_file = _write_long_file(lists, folder)
    mine = _best(partial(ours.score, long_file), 2)
    yield same_scores(work, "one worker", mine, _best(partial(ours.score, long_file, workers=1), 2))
    if theirs:
        yield same_scores(work, other, mine, _best(partial(theirs.score, long_file), 2))
