"""Each piece of work beside its best alternative or another commit, in one run, on the same cores. Linux only."""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import CORES, Bench, Row, Timing, require
from wakeheads.formats.markup import markdown_table

PARTS = [
    "start_up",
    "posteriors",
    "creation",
    "training",
    "streaming",
    "heads",
    "score_files",
    "companions",
    "whole_sweep",
]
ON_REQUEST = ["shapes"]
HEADER = ["Work", "Baseline", "Outputs", "Ours", "Theirs", "Speed-up", "CPU, ours", "Theirs", "Peak MB, ours", "Theirs"]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 0.1:
        value, unit = seconds, "s"
    elif seconds >= 1e-3:
        value, unit = seconds * 1e3, "ms"
    else:
        value, unit = seconds * 1e6, "µs"
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _figures(timing: Timing | None) -> list[str]:
    if timing is None:
        return ["", "", ""]
    return [duration(timing.seconds), duration(timing.cpu_seconds), f"{timing.megabytes:.0f}"]


def table(part: str, rows: Iterable[Row]) -> str:
    grid = [HEADER]
    for row in rows:
        times, cpu_times, memory = zip(_figures(row.ours), _figures(row.theirs), strict=True)
        speed_up = f"{row.theirs.seconds / row.ours.seconds:.3g}" if row.theirs else ""
        grid.append([row.work, row.baseline, row.agreement, *times, speed_up, *cpu_times, *memory])
    return markdown_table(part, grid, 3)


def run_part(part: str, bench: Bench) -> None:
    """If it fails, the rows that it finished are still printed."""
    module = importlib.import_module(f"benchmarks.{part}")
    if part == "whole_sweep":
        print(module.report(bench.lists, bench.kept, bench.folder, bench.beside, bench.scale))
        return
    rows = []
    try:
        for row in module.rows(bench):
            rows.append(row)
    finally:
        print(table(part, rows))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--lists", type=Path, help="lists of 16 kHz WAVs with computer and jarvis (default: the demo's)"
    )
    parser.add_argument("--work_dir", type=Path, default=Path("exp/bench"), help="needs 10 GB; keeps the trained MDTC")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another commit's checkout, to time too")
    parser.add_argument("--only", nargs="+", choices=PARTS + ON_REQUEST, default=PARTS)
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], metavar="PART", help="parts to leave out")
    parser.add_argument("--scale", type=float, default=1, help="0.02 checks quickly that everything runs")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    beside = arguments.beside and arguments.beside.resolve()
    require(not beside or (beside / "wakeheads").is_dir(), f"{beside} is not a checkout of this project")
    kept = arguments.work_dir.resolve()
    kept.mkdir(parents=True, exist_ok=True)
    lists = (arguments.lists or inputs.demo_as_wav(kept / "demo")).resolve()
    os.environ["TQDM_DISABLE"] = "1"  # For the processes that are timed.
    print(f"{CORES} cores, scale {arguments.scale:g}\n")
    failed = []
    for part in arguments.only:
        if part in arguments.skip:
            continue
        started = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=kept) as folder:
            try:
                run_part(part, Bench(lists, Path(folder), kept, beside, arguments.scale))
            except (Exception, SystemExit):  # The other parts are still worth their time.
                traceback.print_exc()
                failed.append(part)
        print(f"{part} took {time.perf_counter() - started:.0f} s.\n", flush=True)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
