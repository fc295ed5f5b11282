"""The `wakeheads` command. Each sub-command imports what it needs only when it runs."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from wakeheads.cli.arguments import Parser, check_outputs
from wakeheads.errors import InputError

EXIT_INPUT_ERROR, EXIT_INTERRUPTED = 2, 130
OBJECTS_PER_COLLECTION = 100_000  # At Python's own rate, a tenth of the time to import and compile goes on this.
HELP_WIDTH, NAME_WIDTH = 100, 14

GROUPS = {
    "The paper's stages": ("extract", "train-head", "score", "evaluate", "clean-lists"),
    "Whole experiments": ("demo", "sweep"),
    "Your own wake word": ("create", "listen", "serve", "adapt", "fit", "export"),
    "Measuring": ("test", "conditions", "compare", "diff"),
    "Data and backbones": ("prepare", "synth", "train", "keyword", "distil"),
    "The companion methods": ("commands", "phonemes"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        try:
            print(f"wakeheads {metadata.version('wakeheads')}")
        except metadata.PackageNotFoundError:
            print("wakeheads, from a checkout that is not installed")
        parser.exit()


def build_parser() -> Parser:
    """Every module in this folder that has `add_commands` adds its own."""
    parser = Parser(
        prog="wakeheads",
        usage="wakeheads [--help] [--version] COMMAND ...",
        description="Heads that make wake-word detectors miss less. Each command has its own --help.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    registry = parser.add_subparsers(prog="wakeheads", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    for module in pkgutil.iter_modules(__path__):
        if add_commands := getattr(importlib.import_module(f"{__name__}.{module.name}"), "add_commands", None):
            add_commands(registry)
    parser.listing = _listing(registry.choices)
    return parser


def _listing(commands: dict[str, Parser]) -> str:
    summaries = {
        name: (command.description or "").splitlines()[0]
        for name, command in commands.items()
        if command.prog == f"wakeheads {name}"  # Not an alias.
    }
    grouped = {name for names in GROUPS.values() for name in names}
    lines = []
    for title, names in {**GROUPS, "Other commands": sorted(summaries.keys() - grouped)}.items():
        if present := [name for name in names if name in summaries]:
            lines += ["", f"{title}:"]
        for name in present:
            label = f"  {name} ".ljust(NAME_WIDTH + 2)
            lines += textwrap.wrap(label + summaries[name], HELP_WIDTH, subsequent_indent=" " * len(label))
    return "\n".join(lines) + "\n"


def main(argv: Sequence[str] | None = None) -> None:
    # Before torch loads. Threads that spin while they wait starve each other on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # After compiling, a last collection would take 0.4 s.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows cannot spell a Chinese keyword.
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wakeheads").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that unfinished outputs are removed.
    try:
        check_outputs(arguments)
        arguments.run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if _comes_of_interrupt(error):
            _stop("interrupted", EXIT_INTERRUPTED)
        if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
            remedy = "install it, or for all of wakeheads run in a checkout: pip install ."
            _stop(f"this command needs {error.name}, which is not installed; {remedy}", EXIT_INPUT_ERROR)
        if isinstance(error, OSError) and error.filename:
            _stop(f"{error.filename}: {error.strerror}", EXIT_INPUT_ERROR)
        if isinstance(error, InputError | OSError):
            _stop(str(error), EXIT_INPUT_ERROR)
        raise


def _comes_of_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C during a kernel arrives as a SystemError, and during a lock's bookkeeping as a RuntimeError."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _stop(message: str, status: int) -> None:
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"wakeheads: {printable}", file=sys.stderr)
    sys.exit(status)
