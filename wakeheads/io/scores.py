"""Score files: a line `key keyword s0 s1 …` for each utterance and keyword."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wakeheads.errors import InputError
from wakeheads.io.score_kernels import ONE, SLACK, format_lines, parse_lines
from wakeheads.io.text import BOM, UNDECODABLE, not_text, open_text

BLOCK_CHARACTERS = 2**20
MAX_LINE_CHARACTERS = 2**27  # Forty hours of frames.
NO_POSITIONS = np.zeros(0, np.int64)


def to_millionths(scores: np.ndarray) -> np.ndarray:
    """Rounds as `%.6f` does: a float32 times a million is exact in float64."""
    return np.rint(np.multiply(scores, ONE, dtype=np.float64)).astype(np.int32)


@dataclass(frozen=True)
class ScoreLines:
    """Successive lines of a file. Line i's nonzero scores are `bounds[i]:bounds[i + 1]` of the last two."""

    keys: list[str]
    keywords: list[str]
    numbers: np.ndarray
    counts: np.ndarray
    bounds: np.ndarray
    frames: np.ndarray
    scores: np.ndarray
    unterminated: bool = False

    def dense(self, line: int) -> np.ndarray:
        own = slice(self.bounds[line], self.bounds[line + 1])
        scores = np.zeros(self.counts[line], np.int32)
        scores[self.frames[own]] = self.scores[own]
        return scores


def read_scores(path: Path) -> Iterator[ScoreLines]:
    """The file a block at a time, so that memory follows the longest line and not the file."""
    first_line = 1
    with open_text(path) as file:
        while text := file.read(BLOCK_CHARACTERS):
            rest = file.readline(MAX_LINE_CHARACTERS)
            if len(rest) == MAX_LINE_CHARACTERS:
                number = first_line + text.count("\n")
                raise InputError(f"{path}:{number}: the line is over {len(rest):,} characters; split the audio")
            text = (text + rest).replace(BOM, "")
            if UNDECODABLE in text:
                raise not_text(path, first_line + text.count("\n", 0, text.index(UNDECODABLE)))
            unterminated = not text.rstrip(" \t").endswith("\n") and bool(text.strip(" \t"))
            if unterminated and not re.search(r"\.\d{6}[ \t]*$", text[-64:]):
                raise cut_short(path, first_line + text.count("\n"))
            lines, read = _parse(text.encode(), path, first_line, unterminated)
            first_line += read
            yield lines


def cut_short(path: Path, line: int) -> InputError:
    remedy = "score again, or end the line if it is whole"
    return InputError(f"{path}:{line}: the file stops inside this line, as if truncated; {remedy}")


def _parse(data: bytes, path: Path, first_line: int, unterminated: bool) -> tuple[ScoreLines, int]:
    size, text = len(data), np.frombuffer(data + b"\n" * (SLACK + 1), np.uint8)
    names, lines = np.empty(size + 1, np.uint8), np.empty((np.count_nonzero(text == 10), 3), np.int64)
    frames, scores = np.empty((2, size // 2 + 1), np.int32)
    named, count, read, bad = parse_lines(text, size, names, lines, frames, scores)
    if bad >= 0:
        token = data[bad : bad + 20].split(b"\n")[0].split(b" ")[0].decode(errors="replace")
        cause = f"{token!r} is not a score from 0 to 1" if token else "a key without a keyword and scores"
        raise InputError(f"{path}:{first_line + read}: {cause}; lines are `key keyword s0 s1 …`")
    words = names[:named].tobytes().decode().split("\n")
    numbers, counts, ends = lines[:count].T.copy()
    bounds = np.concatenate([[0], ends])
    found = (frames[: bounds[-1]], scores[: bounds[-1]], unterminated)
    return ScoreLines(words[0:-1:2], words[1::2], numbers + first_line, counts, bounds, *found), read


class LineFormatter:
    """Writes lines for the same utterances and keyword with any number of score sets."""

    def __init__(self, keys: Sequence[str], keyword: str, counts: np.ndarray) -> None:
        prefixes = [f"{key} {keyword} ".encode() for key in keys]
        ends = np.cumsum([len(prefix) for prefix in prefixes], dtype=np.int64)
        self._layout = (np.frombuffer(b"".join(prefixes), np.uint8), ends, counts)

    def dense(self, scores: np.ndarray) -> np.ndarray:
        """Every frame with six decimals, as wekws writes them."""
        return format_lines(*self._layout, NO_POSITIONS, scores, True)

    def sparse(self, positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`positions` rise, and count frames on through the utterances."""
        return format_lines(*self._layout, positions, np.ascontiguousarray(scores), False)
