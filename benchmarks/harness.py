"""Timing one side of a comparison in fresh processes, with their peak memory."""

import multiprocessing
import os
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


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    results: list[Any]


class Row(NamedTuple):
    work: str
    baseline: str
    ours: Timing
    theirs: Timing
    agreement: str


def _peak_megabytes(status: str) -> float:
    """Unlike `ru_maxrss`, VmHWM does not start from the parent's."""
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _side(
    prepare: Callable, arguments: tuple, barrier: Any, repeats: int, before: Callable | None
) -> tuple[list[float], float, Any]:
    run, times = prepare(*arguments), []
    for _ in range(repeats):
        if before and barrier.wait() == 0:
            before()
        barrier.wait()
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return times, _peak_megabytes(Path("/proc/self/status").read_text()), result


def measure(prepare: Callable, shares: Sequence[tuple], repeats: int = 3, before: Callable | None = None) -> Timing:
    """One process for each share. `prepare(*share)` returns the function to time, and `before` precedes each repeat.

    The time is the best of the repeats, each as long as its slowest process. Memory is their sum.
    """
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(shares)) as pool:
        barrier = manager.Barrier(len(shares))
        sides = pool.starmap(_side, [(prepare, share, barrier, repeats, before) for share in shares], 1)
        pool.close()
        pool.join()
    times, megabytes, results = zip(*sides, strict=True)
    return Timing(min(map(max, zip(*times, strict=True))), sum(megabytes), list(results))


def run_command(*arguments: object, **environment: str) -> Timing:
    """A whole `wakeheads` process. Its results are its standard output and error."""
    with tempfile.NamedTemporaryFile("r") as status:
        at_exit = f"atexit.register(lambda: open({status.name!r}, 'w').write(open('/proc/self/status').read()))"
        command = [sys.executable, "-c", f"import atexit; {at_exit}; from wakeheads.cli import main; main()"]
        started = time.perf_counter()
        run = subprocess.run(
            [*command, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
        )
        seconds = time.perf_counter() - started
        require(run.returncode == 0, run.stderr)
        return Timing(seconds, _peak_megabytes(status.read()), [run.stdout, run.stderr])


def run_checkout(checkout: Path, *arguments: object, **environment: str) -> Timing:
    """As `run_command`, with that checkout's code whatever is installed or in the working directory."""
    require((checkout / "wakeheads").is_dir(), f"{checkout} is not a checkout of this project")
    return run_command(*arguments, PYTHONPATH=str(checkout.resolve()), PYTHONSAFEPATH="1", **environment)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(f"benchmark failed: {problem}")
