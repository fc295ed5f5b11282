"""The one way text files are opened: UTF-8 or UTF-16, with or without a BOM, and any line ending."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from wakeheads.errors import InputError

MAX_LINE_CHARACTERS = 2**20
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"


def open_text(path: Path) -> io.TextIOWrapper:
    """Undecodable bytes come out as `UNDECODABLE`, so that readers can name their line."""
    raw = open(path, "rb")  # noqa: SIM115  # The wrapper closes it.
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors="replace")


def not_text(path: Path, line: int) -> InputError:
    return InputError(f"{path}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"{MAX_LINE_CHARACTERS:,} characters"
                raise InputError(f"{path}:{number}: the line is over {limit}; put one entry on each line")
            if UNDECODABLE in line:
                raise not_text(path, number)
            if line := line.lstrip(BOM).strip():  # Joined files have BOMs inside.
                yield number, line


def read_text(path: Path, limit: int) -> str:
    with open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path}: over the limit of {limit:,} characters; check that it is the right file")
    if UNDECODABLE in text:
        raise not_text(path, text.count("\n", 0, text.index(UNDECODABLE)) + 1)
    return text
