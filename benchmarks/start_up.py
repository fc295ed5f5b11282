"""What a user waits for in whole commands: a first run, start-up, a long list and one long file.

The baselines are `import torch`, one worker, and another commit's checkout if one is named.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import soundfile

from benchmarks.harness import CORES, THIS_CHECKOUT, Bench, Row, Timing, best_of, require, run_checkout, run_python
from benchmarks.inputs import DEMO, MDTC, MFCC, RATE, joined_audio, random_checkpoint, read_clips
from wakeheads.data.lists import Utterance, write_list
from wakeheads.formats.work_folder import file_digest

KEYWORD = "<COMPUTER>"
DS_TCN = DEMO / "final.pt"
CLIPS_OF_EACH_KIND = 5
LONG_FILE_MINUTES = 600
REPEATS = 3


class Commands:
    """One checkout's commands, with its own outputs and its own cache of compiled code."""

    def __init__(self, checkout: Path, folder: Path, few_clips: Path) -> None:
        self.checkout = checkout
        self.folder = folder
        self.few_clips = few_clips
        folder.mkdir()

    def _run(self, *arguments: object) -> Timing:
        timing = run_checkout(self.checkout, *arguments, NUMBA_CACHE_DIR=str(self.folder / "compiled"))
        return timing._replace(results=[])

    def _new(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def first_extract(self) -> Timing:
        self._new("compiled")
        return self.extract()

    def first_demo(self) -> Timing:
        self._new("compiled")
        return self._run("demo", "--work_dir", self._new("demo"))

    def extract(self) -> Timing:
        flags = ("--test_data", self.few_clips, "--keyword", KEYWORD, "--output_dir", self._new("pool"))
        return self._run("extract", "--checkpoint", DS_TCN, *flags)

    def train_head(self) -> Timing:
        pool = self.folder / "pool"
        flags = ("--train_feats", pool, "--dev_feats", pool, "--dev_list", self.few_clips, "--variant", "v3")
        return self._run("train-head", *flags, "--out_model", self.folder / "head.pt")

    def score(self, clips: Path | None = None, checkpoint: Path = DS_TCN, workers: int = 0) -> Timing:
        """With the head, if it is for this checkpoint. The result is a digest of the baseline's scores."""
        baseline, jobs = self.folder / "baseline.score", self.folder / "jobs.json"
        job = {"name": "job", "keyword": KEYWORD, "keyword_index": 0, "baseline_out": str(baseline)}
        if checkpoint == DS_TCN:
            job |= {"heads": [str(self.folder / "head.pt")], "gated_dir": str(self.folder)}
        jobs.write_bytes(msgspec.json.encode([job]))
        flags = ("--test_data", clips or self.few_clips, "--jobs", jobs, "--num_workers", workers)
        timing = self._run("score", "--checkpoint", checkpoint, *flags)
        return timing._replace(results=[file_digest(baseline)])

    def backbone_pass(self, clips: Path, checkpoint: Path, repeats: int) -> Timing:
        """`score`, less what it takes on a few clips, so that a quick start hides no slow pass."""
        start = best_of(2, lambda: self.score(checkpoint=checkpoint))  # The first may compile.
        whole = best_of(repeats, lambda: self.score(clips, checkpoint))
        return whole._replace(seconds=whole.seconds - start.seconds, cpu_seconds=whole.cpu_seconds - start.cpu_seconds)


def _write_few_clips(clips: list[Utterance], path: Path) -> Path:
    keywords = [clip for clip in clips if clip.txt == KEYWORD]
    others = [clip for clip in clips if clip.txt != KEYWORD]
    write_list(path, keywords[:CLIPS_OF_EACH_KIND] + others[:CLIPS_OF_EACH_KIND])
    return path


def _write_many_clips(clips: list[Utterance], count: int, path: Path) -> float:
    """The clips, over again if there are too few. Returns their hours."""
    rows = [msgspec.structs.replace(clips[i % len(clips)], key=f"clip{i}") for i in range(count)]
    write_list(path, rows)
    return sum(row.duration for row in rows) / 3600


def _write_long_file(bench: Bench, minutes: int) -> Path:
    minute, wav = joined_audio(bench.lists / "test.list", 60), bench.folder / "long.wav"
    with soundfile.SoundFile(wav, "w", RATE, channels=1) as file:
        for _ in range(minutes):
            file.write(minute)
    write_list(bench.folder / "long.list", [Utterance("long", "<FILLER>", 60 * minutes, str(wav))])
    return bench.folder / "long.list"


def _row(work: str, baseline: str, mine: Timing, theirs: Timing) -> Row:
    require(mine.results == theirs.results, f"{work}: the baseline's scores differ from those of {baseline}")
    return Row(work, baseline, mine, theirs, "the same bytes" if mine.results else "")


def rows(bench: Bench) -> Iterator[Row]:
    clips = read_clips(bench.lists / "test.list")
    few_clips = _write_few_clips(clips, bench.folder / "few.list")
    ours = Commands(THIS_CHECKOUT, bench.folder / "ours", few_clips)
    theirs = bench.beside and Commands(bench.beside, bench.folder / "theirs", few_clips)
    repeats = bench.scaled(REPEATS)

    def compared(work: str, run: Callable[[Commands], Timing]) -> Row:
        if not theirs:
            return Row(work, "", run(ours), None)
        return _row(work, f"the checkout {theirs.checkout.name}", run(ours), run(theirs))

    yield compared("The first extract", Commands.first_extract)
    yield compared("The first demo", Commands.first_demo)  # It also compiles what the next rows need.

    import_torch = best_of(repeats, lambda: run_python("import torch"))
    for name, run in (("extract", Commands.extract), ("train-head", Commands.train_head), ("score", Commands.score)):
        work = f"{name}, {2 * CLIPS_OF_EACH_KIND} clips, warm"
        row = compared(work, lambda own, run=run: best_of(repeats, lambda: run(own)))
        yield Row(work, "import torch", row.ours, import_torch)
        if theirs:
            yield row

    mdtc = random_checkpoint(bench.folder / "mdtc.pt", MDTC, MFCC, few_clips)
    many = bench.folder / "many.list"
    for name, checkpoint, count in (("DS-TCN", DS_TCN, 12_000), ("MDTC", mdtc, 4_000)):
        hours = _write_many_clips(clips, bench.scaled(count), many)
        work = f"The backbone pass of score, {hours:.1f} h of clips, {name}"
        yield compared(work, lambda own, checkpoint=checkpoint: own.backbone_pass(many, checkpoint, bench.scaled(2)))

    minutes = bench.scaled(LONG_FILE_MINUTES)
    long_file = _write_long_file(bench, minutes)
    row = compared(f"score, one {minutes / 60:g}-hour file, {CORES} cores", lambda own: own.score(long_file))
    yield _row(row.work, "one worker", row.ours, ours.score(long_file, workers=1))
    if theirs:
        yield row
