"""Timing one side of a comparison in fresh processes, with their CPU time and peak memory."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wakeheads.parallel import worker_count

CORES = worker_count()
THIS_CHECKOUT = Path(__file__).resolve().parent.parent


class Bench(NamedTuple):
    """What each part's `rows` is given."""

    lists: Path
    folder: Path  # Empty, and deleted afterwards.
    kept: Path  # Stays from run to run.
    beside: Path | None = None  # Another commit's checkout.
    scale: float = 1  # Under 1, the work shrinks, to check that it runs.

    def scaled(self, count: float, least: int = 1) -> int:
        return max(round(count * self.scale), least)


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    results: list[Any]
    cpu_seconds: float | None = None

    def times(self, factor: float) -> "Timing":
        """For work of which only a part was run."""
        return self._replace(seconds=factor * self.seconds, cpu_seconds=self.cpu_seconds and factor * self.cpu_seconds)


class Row(NamedTuple):
    work: str
    baseline: str
    ours: Timing
    theirs: Timing | None
    agreement: str = ""


def _peak_megabytes(status: str) -> float:
    """Unlike `ru_maxrss`, VmHWM does not start from the parent's."""
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _side(prepare: Callable, arguments: tuple, barrier: Any, repeats: int, before: Callable | None) -> list[Timing]:
    """One process's timings, of which only the last holds the result."""
    run = prepare(*arguments)
    timings = []
    for _ in range(repeats):
        if before and barrier.wait() == 0:
            before()
        barrier.wait()
        started, cpu_started = time.perf_counter(), time.process_time()
        result = run()
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        timings.append(Timing(seconds, _peak_megabytes(Path("/proc/self/status").read_text()), [], cpu_seconds))
    timings[-1].results.append(result)
    return timings


def measure(prepare: Callable, shares: Sequence[tuple], repeats: int = 3, before: Callable | None = None) -> Timing:
    """One process for each share. `prepare(*share)` returns the function to time, and `before` precedes each repeat.

    The time is the best of the repeats, each as long as its slowest process. Memory and CPU time are sums.
    """
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(shares)) as pool:
        barrier = manager.Barrier(len(shares))
        sides = pool.starmap(_side, [(prepare, share, barrier, repeats, before) for share in shares], 1)
        pool.close()
        pool.join()
    best = min(zip(*sides, strict=True), key=lambda repeat: max(timing.seconds for timing in repeat))
    return Timing(
        seconds=max(timing.seconds for timing in best),
        megabytes=sum(side[-1].megabytes for side in sides),
        results=[side[-1].results[0] for side in sides],
        cpu_seconds=sum(timing.cpu_seconds for timing in best),
    )


def best_of(repeats: int, run: Callable[[], Timing]) -> Timing:
    return min((run() for _ in range(repeats)), key=lambda timing: timing.seconds)


def run_python(code: str, *arguments: object, **environment: str) -> Timing:
    """A whole Python process. Its results are its standard output and error."""
    with tempfile.NamedTemporaryFile("r") as status:
        at_exit = f"atexit.register(lambda: open({status.name!r}, 'w').write(open('/proc/self/status').read()))"
        command = [sys.executable, "-c", f"import atexit; {at_exit}; {code}", *map(str, arguments)]
        started, cpu_started = time.perf_counter(), _cpu_seconds_of_children()
        run = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        seconds, cpu_seconds = time.perf_counter() - started, _cpu_seconds_of_children() - cpu_started
        require(run.returncode == 0, run.stderr)
        return Timing(seconds, _peak_megabytes(status.read()), [run.stdout, run.stderr], cpu_seconds)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_command(*arguments: object, **environment: str) -> Timing:
    """A whole `wakeheads` process."""
    return run_python("from wakeheads.cli import main; main()", *arguments, **environment)


def run_checkout(checkout: Path, *arguments: object, **environment: str) -> Timing:
    """As `run_command`, with that checkout's code whatever is installed or in the working directory."""
    require((checkout / "wakeheads").is_dir(), f"{checkout} is not a checkout of this project")
    return run_command(*arguments, PYTHONPATH=str(checkout.resolve()), PYTHONSAFEPATH="1", **environment)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(f"benchmark failed: {problem}")
