"""Each stage beside its best alternative, in one run, on the same cores. Linux only."""

import argparse
import importlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks import inputs, start_up, whole_sweep
from benchmarks.harness import Row
from wakeheads.formats.markup import markdown_table

PARTS = ["posteriors", "start_up", "heads", "score_files", "streaming", "companions", "whole_sweep"]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999 else f"{seconds * scale:.0f} {unit}"


def table(part: str, rows: Iterable[Row]) -> str:
    grid = [["Work", "Baseline", "Outputs", "Ours", "Theirs", "Speed-up", "Peak MB, ours", "Theirs"]]
    for work, baseline, ours, theirs, agreement in rows:
        times = [duration(ours.seconds), duration(theirs.seconds), f"{theirs.seconds / ours.seconds:.3g}"]
        grid.append([work, baseline, agreement, *times, f"{ours.megabytes:.0f}", f"{theirs.megabytes:.0f}"])
    return markdown_table(part, grid, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lists", type=Path, help="lists of 16 kHz WAV files with computer and jarvis (default: the demo's)"
    )
    parser.add_argument("--work_dir", type=Path, default=Path("exp/bench"), help="needs 10 GB; keeps the trained MDTC")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another commit's checkout, to time too")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    work = arguments.work_dir.resolve()
    work.mkdir(parents=True, exist_ok=True)
    lists = (arguments.lists or inputs.demo_as_wav(work / "demo")).resolve()
    for part in arguments.only:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            folder = Path(scratch)
            if part == "whole_sweep":
                report = whole_sweep.report(lists, work, folder, arguments.beside)
            elif part == "start_up":
                report = table(part, start_up.rows(lists, folder, arguments.beside))
            else:
                report = table(part, importlib.import_module(f"benchmarks.{part}").rows(lists, folder))
            print(report, flush=True)


if __name__ == "__main__":
    main()
