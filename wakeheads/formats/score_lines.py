"""Formatting the lines of score files."""

from collections.abc import Sequence

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.words import load_word, store_word

SLACK = 128  # Bytes are moved this many at a time, past the end of what is needed, which saves branches.
NO_POSITIONS = np.zeros(0, np.int64)

_SPACE, _NEWLINE, _ZERO = b" \n0"
_FOUR_ZEROS = int.from_bytes(b"0 0 0 0 ", "little")
_LEADING_DIGITS = np.array([int.from_bytes(b"%.3f" % (i / 1000), "little") for i in range(1001)])
_LAST_DIGITS = np.array([int.from_bytes(b"%03d" % i, "little") << 40 for i in range(1000)])


class LineFormatter:
    """Writes lines for the same utterances and keyword with any number of score sets."""

    def __init__(self, keys: Sequence[str], keyword: str, counts: np.ndarray) -> None:
        prefixes = [f"{key} {keyword} ".encode() for key in keys]
        ends = np.cumsum([len(prefix) for prefix in prefixes], dtype=np.int64)
        self._layout = (np.frombuffer(b"".join([*prefixes, bytes(SLACK)]), np.uint8), ends, counts)

    def dense(self, scores: np.ndarray) -> np.ndarray:
        """Every frame with six decimals, as wekws writes them."""
        return format_lines(*self._layout, NO_POSITIONS, scores, True)

    def sparse(self, positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`positions` rise, and count frames on through the utterances."""
        return format_lines(*self._layout, positions, np.ascontiguousarray(scores), False)


@inline
def _put_score(out: np.ndarray, at: int, score: int) -> int:
    thousands = np.uint32(score) // np.uint32(1000)
    rest = np.uint32(np.uint32(score) - 1000 * thousands)
    store_word(out, at, _LEADING_DIGITS[thousands] + _LAST_DIGITS[rest])
    out[at + 8] = _SPACE
    return at + 9


@kernel
def format_lines(
    prefixes: np.ndarray,
    prefix_ends: np.ndarray,
    counts: np.ndarray,
    positions: np.ndarray,
    scores: np.ndarray,
    dense: bool,
) -> np.ndarray:
    """One line for each prefix, of `counts` frames. Frames are numbered on through the lines.

    Dense, `scores` has every frame. Otherwise it has those at `positions`, and a zero is written `0`.
    """
    out = np.empty(len(prefixes) + 2 * (counts.sum() + len(counts)) + 7 * len(scores) + SLACK, np.uint8)
    at = frame = taken = copied = 0
    for line in range(len(counts)):
        size, done = prefix_ends[line] - copied, 0
        while done < size:
            for word in range(0, SLACK, 8):
                store_word(out, at + done + word, load_word(prefixes, copied + done + word))
            done += SLACK
        at, copied = at + size, copied + size
        end = frame + counts[line]
        if not counts[line]:  # compute_det.py cannot read a line without scores.
            out[at], at = _ZERO, at + 2
        while frame < end:
            if not dense:
                zeros = (min(positions[taken], end) if taken < len(positions) else end) - frame
                for done in range(0, 2 * zeros, SLACK):
                    for word in range(0, SLACK, 8):
                        store_word(out, at + done + word, _FOUR_ZEROS)
                at, frame = at + 2 * zeros, frame + zeros
            if frame < end:
                if dense or scores[taken]:
                    at = _put_score(out, at, scores[taken])
                else:
                    out[at], out[at + 1], at = _ZERO, _SPACE, at + 2
                frame, taken = frame + 1, taken + 1
        out[at - 1] = _NEWLINE
    return out[:at]
