"""Reading score files: a line `key keyword s0 s1 …` for each utterance and keyword.

A score is an integer count of millionths. NumPy alone does the work, since starting Numba takes longer
than reading a paper's largest file.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_file
from wakeheads.formats.text import read_line_blocks

DECIMALS = 6
ONE = 10**DECIMALS
MAX_LINE_CHARACTERS = 2**27  # Forty hours of frames.

_ZERO_WORD = int.from_bytes(b"0.000000", "little")
_SPACE, _POINT, _ZERO = b" .0"


def to_millionths(scores: np.ndarray) -> np.ndarray:
    """Rounds as `%.6f` does: a float32 times a million is exact in float64."""
    return np.rint(np.multiply(scores, ONE, dtype=np.float64)).astype(np.int32)


class CandidateScores(NamedTuple):
    """A head's score file as arrays, which a sweep keeps beside the text so as not to read that again.

    Each candidate has its clip's place in the list, its frame, its logit, and its score as the text has it.
    """

    clips: np.ndarray
    frames: np.ndarray
    logits: np.ndarray
    millionths: np.ndarray

    def save(self, path: Path) -> None:
        with atomic_file(path) as partial, partial.open("wb") as file:
            np.savez(file, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "CandidateScores":
        with np.load(path) as arrays:
            return cls(**arrays)


@dataclass(frozen=True)
class ScoreLines:
    """Successive lines of a file, with their frames numbered on through them; line i's start at `edges[i]`.

    `scores` are those at `frames`, and all others are 0. Without `frames`, they are every frame's.
    """

    keys: list[str]
    keywords: list[str]
    numbers: np.ndarray
    edges: np.ndarray
    frames: np.ndarray | None
    scores: np.ndarray
    unterminated: bool = False

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.edges)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return self.edges if self.frames is None else np.searchsorted(self.frames, self.edges)

    @cached_property
    def peaks(self) -> np.ndarray:
        peaks = np.zeros(len(self.keys), np.int32)
        has_scores = np.diff(self._bounds) > 0
        peaks[has_scores] = np.maximum.reduceat(self.scores, self._bounds[:-1][has_scores])
        return peaks

    def above(self, floor: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The line, the frame in it and the score, for each score over `floor`."""
        found = np.flatnonzero(self.scores > floor)
        found_by_line = np.diff(np.searchsorted(found, self._bounds))
        lines = np.repeat(np.arange(len(self.keys)), found_by_line)
        frames = found if self.frames is None else self.frames[found]
        return lines, frames - self.edges[lines], self.scores[found]

    def dense(self, line: int) -> np.ndarray:
        own = slice(self._bounds[line], self._bounds[line + 1])
        if self.frames is None:
            return self.scores[own]
        scores = np.zeros(self.counts[line], np.int32)
        scores[self.frames[own] - self.edges[line]] = self.scores[own]
        return scores


def read_scores(path: Path) -> Iterator[ScoreLines]:
    """The file a block at a time, so that memory follows the longest line and not the file."""
    for first, lines in read_line_blocks(path, MAX_LINE_CHARACTERS, "split the audio"):
        unterminated = bool(lines[-1].strip()) and not lines[-1].endswith(b"\n")
        if unterminated and not re.search(rb"\.\d{6}$", lines[-1].rstrip()[-7:]):
            raise cut_short(path, first + len(lines) - 1)
        rows = [line.split(None, 2) for line in lines]
        numbers = np.arange(first, first + len(lines))
        sizes = np.array(list(map(len, rows)))
        for number in numbers[sizes == 1]:
            raise _malformed(path, number, "a key without a keyword and scores")
        if sizes.min() < 3:  # Blank lines go, and a clip too short for a frame gets one 0.
            rows = [[*row, b"0"][:3] for row in rows if row]
            numbers = numbers[sizes > 0]
        if rows:
            keys, keywords, bodies = zip(*rows, strict=True)
            edges, frames, scores = _parse(list(map(bytes.rstrip, bodies)), path, numbers)
            yield ScoreLines(_decoded(keys), _decoded(keywords), numbers, edges, frames, scores, unterminated)


def _decoded(words: Sequence[bytes]) -> list[str]:
    return b" ".join(words).decode().split(" ")


def cut_short(path: Path, line: int) -> InputError:
    remedy = "score again, or end the line if it is whole"
    return InputError(f"{path}:{line}: the file stops inside this line, as if truncated; {remedy}")


def _malformed(path: Path, line: int, cause: str) -> InputError:
    return InputError(f"{path}:{line}: {cause}; lines are `key keyword s0 s1 …`")


# Edges, frames and scores.
_Found = tuple[np.ndarray, np.ndarray | None, np.ndarray]


def _parse(bodies: list[bytes], path: Path, numbers: np.ndarray) -> _Found:
    text = np.frombuffer(b" ".join([*bodies, b""]), np.uint8)  # So a space follows every score.
    starts = np.cumsum([0, *map(len, bodies)]) + np.arange(len(bodies) + 1)
    if found := _six_decimals_only(text, starts) or _six_decimals_or_zeros(text, starts):
        return found
    lines = [_any_spelling(body.split(), path, number) for body, number in zip(bodies, numbers, strict=True)]
    return np.cumsum([0, *map(len, lines)]), None, np.concatenate(lines)


def _six_decimals_only(text: np.ndarray, starts: np.ndarray) -> _Found | None:
    """As wekws writes them."""
    if (starts % 9).any() or np.count_nonzero(text == _SPACE) * 9 != len(text):
        return None
    scores = _millionths(_words(text)[::9].copy())  # If these hold no space, the spaces lie between them.
    return None if scores is None else (starts // 9, None, scores)


def _six_decimals_or_zeros(text: np.ndarray, starts: np.ndarray) -> _Found | None:
    """As heads' files have them, with a bare 0 between the candidates."""
    at = np.flatnonzero(text == _POINT) - 1  # Where each `d.dddddd` starts.
    is_space = text == _SPACE
    if len(at) and (at[0] < 0 or at[-1] + 8 >= len(text) or not (is_space[at - 1] & is_space[at + 8]).all()):
        return None
    words, spaces = _words(text)[at], np.count_nonzero(is_space)
    other_digits = np.count_nonzero(words.view(np.uint8) != _ZERO)
    if (
        2 * spaces + 7 * len(at) != len(text)
        or (is_space[1:] & is_space[:-1]).any()  # So every other token has one character,
        or np.count_nonzero(text != _ZERO) != spaces + other_digits  # and that is a 0.
        or (scores := _millionths(words)) is None
    ):
        return None
    # A frame takes two bytes, and seven more if it has decimals.
    edges = (starts - 7 * np.searchsorted(at, starts)) // 2
    frames = (at - 7 * np.arange(len(at))) // 2
    return edges, frames, scores


def _words(text: np.ndarray) -> np.ndarray:
    """The eight bytes from each offset, as one integer."""
    return np.ndarray(max(len(text) - 7, 0), "<u8", text.data, strides=1)


def _millionths(words: np.ndarray) -> np.ndarray | None:
    """None unless every word is `d.dddddd` and at most 1. Overwrites them."""
    words ^= _ZERO_WORD
    if words.view(np.uint8).max(initial=0) > 9 or np.bitwise_or.reduce(words) & 0xFF00:
        return None
    pairs = words.view("<u2")  # Each step joins neighbouring digits into a number of twice as many.
    pairs *= 10 << 8 | 1
    pairs >>= 8
    fours = words.view("<u4")
    fours *= 100 << 16 | 1
    fours >>= 16
    words *= 10_000 << 32 | 1
    words >>= 32
    scores = words.astype(np.int32)  # The point has counted as a 0, so 1 has become ten million.
    if scores.max(initial=0) > 10 * ONE:
        return None
    return np.minimum(scores, np.int32(ONE), out=scores) if scores.max(initial=0) > ONE else scores


def _any_spelling(tokens: list[bytes], path: Path, line: int) -> np.ndarray:
    """What Python's `float` reads, as compute_det.py does."""
    with suppress(ValueError):
        scores = np.rint(np.fromiter(map(float, tokens), np.float64).clip(-2, 2) * ONE)
        if 0 <= scores.min() <= scores.max() <= ONE:
            return scores.astype(np.int32)
    if half := len(tokens) // 2:  # Halving finds the first bad one.
        return np.concatenate([_any_spelling(part, path, line) for part in (tokens[:half], tokens[half:])])
    raise _malformed(path, line, f"{tokens[0].decode()[:20]!r} is not a score from 0 to 1")
