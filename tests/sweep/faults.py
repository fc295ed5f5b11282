"""Interrupt a sweep again and again, in forks of one warm process, and print what each rerun left.

Usage: faults.py FAULT COUNT RECIPE LISTS FOLDER
"""

import hashlib
import json
import os
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from tqdm import tqdm

from wakeheads.cli import main


def sweep(work):
    main(["sweep", recipe, "--lists", lists, "--work_dir", str(work)])


def fill_the_disk(*_):
    """From now on, a write stops after a file's first few bytes."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))


def fork_sweep(work):
    if child := os.fork():
        return child
    tqdm.set_lock(threading.RLock())  # Forks share its own lock, and a killed one would leave that held.
    status = 0
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sweep(work)
    except SystemExit as stop:
        status = stop.code
    except KeyboardInterrupt:  # Before the command line had started.
        status = 130
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    os._exit(status)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def outputs(work):
    """Stamps hold times, so they differ from run to run."""
    files = (path for path in work.rglob("*") if path.is_file() and path.suffix != ".lock")
    files = (path for path in files if path.parent.name != "steps")
    return {str(path.relative_to(work)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


fault, count, recipe, lists, folder = sys.argv[1:]
torch.set_num_threads(1)
signal.signal(signal.SIGUSR1, fill_the_disk)
sys.stdout, report, chance = sys.stderr, sys.stdout, random.Random(0)
sweep(Path(folder, "warm"))
started = time.monotonic()
wait(fork_sweep(Path(folder, "timed")))
seconds, expected, trials = time.monotonic() - started, outputs(Path(folder, "warm")), []
while sum(trial["status"] != 0 for trial in trials) < int(count):
    work = Path(folder, str(len(trials)))
    child = fork_sweep(work)
    time.sleep(chance.uniform(0.01, seconds))
    os.kill(child, signal.SIGUSR1 if fault == "full" else signal.Signals[fault])
    status, left = wait(child), outputs(work)
    spoilt = [name for name, digest in left.items() if expected.get(name, digest) != digest]
    rerun = wait(fork_sweep(work))
    trials.append({"status": status, "left": len(left), "litter": len(left.keys() - expected), "spoilt": spoilt})
    trials[-1]["recovered"] = rerun == 0 and outputs(work) == expected
    seconds *= 0.9 if status == 0 else 1
json.dump(trials, report)
