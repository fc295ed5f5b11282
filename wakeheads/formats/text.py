"""The one way text files are opened: UTF-8 or UTF-16, with or without a BOM, and any line ending."""

import io
import json
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from wakeheads.errors import InputError

BLOCK_CHARACTERS = 2**20
MAX_LINE_CHARACTERS = 2**20
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"


def open_text(path: Path) -> io.TextIOWrapper:
    """Undecodable bytes come out as `UNDECODABLE`, so that readers can name their line."""
    raw = open(path, "rb")  # noqa: SIM115  # The wrapper closes it.
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors="replace")


def not_text(path: Path, line: int) -> InputError:
    return InputError(f"{path}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8")


def read_line_blocks(path: Path, limit: int, remedy: str) -> Iterator[tuple[int, list[bytes]]]:
    """Some lines at a time, in UTF-8 and with their ends, and the first one's number."""
    number = 1
    with open_text(path) as file:
        while text := file.read(min(BLOCK_CHARACTERS, limit)):
            text += file.readline(limit + 2)
            if len(text) - text.rfind("\n", 0, -1) - 2 > limit:
                number += text.count("\n", 0, -1)
                raise InputError(f"{path}:{number}: the line is over {limit:,} characters; {remedy}")
            if UNDECODABLE in text:
                raise not_text(path, number + text.count("\n", 0, text.index(UNDECODABLE)))
            # Joined files have BOMs inside. `readlines` finds line ends several times faster than `split`.
            if lines := io.BytesIO(text.replace(BOM, "").encode()).readlines():
                yield number, lines
            number += len(lines)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    for first, lines in read_line_blocks(path, MAX_LINE_CHARACTERS, "put one entry on each line"):
        yield from filter(itemgetter(1), enumerate(map(str.strip, map(bytes.decode, lines)), first))


def read_text(path: Path, limit: int) -> str:
    with open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path}: over the limit of {limit:,} characters; check that it is the right file")
    if UNDECODABLE in text:
        raise not_text(path, text.count("\n", 0, text.index(UNDECODABLE)) + 1)
    return text
