"""The `wakeheads` command. Each sub-command imports what it needs only when it runs."""

import logging
import signal
import sys
from collections.abc import Sequence

from wakeheads.cli import backbones, commands, evaluation, heads, live, phonemes, pipeline, sweeps
from wakeheads.cli.arguments import Parser
from wakeheads.errors import InputError

EXIT_INPUT_ERROR, EXIT_INTERRUPTED = 2, 130
HEAP_BYTES = 2**24


def build_parser() -> Parser:
    parser = Parser(prog="wakeheads", description="Heads that make wake-word detectors miss less.")
    registry = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (sweeps, pipeline, evaluation, heads, backbones, live, commands, phonemes):
        group.add_commands(registry)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    bytes(HEAP_BYTES)  # Having freed this, glibc reuses smaller blocks rather than mapping each one afresh.
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wakeheads").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that unfinished outputs are removed.
    try:
        arguments.run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if _comes_of_interrupt(error):
            _stop("interrupted", EXIT_INTERRUPTED)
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
