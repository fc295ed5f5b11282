"""Formatting the lines of score files."""

from collections.abc import Sequence

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.words import store_word
from wakeheads.io.scores import ZERO_WORD

SLACK = 8  # Bytes past the end that word-sized writes may touch.
NO_POSITIONS = np.zeros(0, np.int64)

_SPACE, _NEWLINE, _ZERO = b" \n0"
_FOUR_ZEROS = int.from_bytes(b"0 0 0 0 ", "little")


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


@inline
def _put_score(out: np.ndarray, at: int, score: int) -> int:
    word = ZERO_WORD
    if score:
        for place in range(7, 1, -1):
            word, score = word + (score % 10 << 8 * place), score // 10
    store_word(out, at, word + score)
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
        while copied < prefix_ends[line]:
            out[at], at, copied = prefixes[copied], at + 1, copied + 1
        end = frame + counts[line]
        if not counts[line]:  # compute_det.py cannot read a line without scores.
            out[at], at = _ZERO, at + 2
        while frame < end:
            if not dense:
                zeros = (min(positions[taken], end) if taken < len(positions) else end) - frame
                for word in range((zeros + 3) // 4):
                    store_word(out, at + 8 * word, _FOUR_ZEROS)
                at, frame = at + 2 * zeros, frame + zeros
            if frame < end:
                if dense or scores[taken]:
                    at = _put_score(out, at, scores[taken])
                else:
                    out[at], out[at + 1], at = _ZERO, _SPACE, at + 2
                frame, taken = frame + 1, taken + 1
        out[at - 1] = _NEWLINE
    return out[:at]
