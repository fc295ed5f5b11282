"""Score lines to numbers and back. A score is an integer count of millionths."""

import numpy as np

from wakeheads.compiled import inline, kernel
from wakeheads.compiled.words import load_word, store_word

ONE = 1_000_000
SLACK = 8  # Bytes past the end that word-sized reads and writes may touch.

_SPACE, _TAB, _NEWLINE, _POINT, _ZERO, _PLUS, _MINUS, _E = b" \t\n.0+-e"
_FOUR_ZEROS = int.from_bytes(b"0 0 0 0 ", "little")
_DENSE_ZERO = int.from_bytes(b"0.000000", "little")


@inline
def _is_blank(byte: int) -> bool:
    return byte == _SPACE or byte == _TAB  # Faster compiled than `in`.


@inline
def _digits(text: np.ndarray, at: int, value: float) -> tuple[int, float]:
    while _ZERO <= text[at] <= _ZERO + 9:
        value, at = value * 10 + (text[at] - _ZERO), at + 1
    return at, value


@inline
def _parse_score(text: np.ndarray, start: int) -> tuple[int, int]:
    """The end of the token and its millionths, or -1 unless it is a decimal number from 0 to 1."""
    sign = -1.0 if text[start] == _MINUS else 1.0
    first = start + (text[start] == _MINUS or text[start] == _PLUS)
    at, value = _digits(text, first, 0.0)
    count, power = at - first, 6.0
    if text[at] == _POINT:
        at += 1
        while _ZERO <= text[at] <= _ZERO + 9:
            if value < 1e18:  # Further digits cannot matter, and hundreds would overflow.
                value, power = value * 10 + (text[at] - _ZERO), power - 1
            at, count = at + 1, count + 1
    if text[at] | 32 == _E:
        first = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        end, exponent = _digits(text, first, 0.0)
        power += -exponent if text[at + 1] == _MINUS else exponent
        count, at = count * (end > first), end
    value = np.rint(sign * (value * 10.0 ** min(power, 99.0) if power >= 0 else value / 10.0**-power))
    valid = count > 0 and 0 <= value <= ONE and (_is_blank(text[at]) or text[at] == _NEWLINE)
    return at, int(value) if valid else -1


@inline
def _six_decimals(word: int) -> int:
    """The millionths in the eight bytes `0.dddddd`, or -1 for any other bytes."""
    digits = word ^ _DENSE_ZERO
    if digits & 0xFFFF or (digits | (digits + 0x0606060606060606)) & ~0x0F0F0F0F0F0F0F0F:
        return -1
    pairs = (digits * 10 + (digits >> 8)) >> 16
    return (pairs & 0xFF) * 10_000 + (pairs >> 16 & 0xFF) * 100 + (pairs >> 32 & 0xFF)


@kernel
def parse_lines(
    text: np.ndarray, size: int, names: np.ndarray, lines: np.ndarray, frames: np.ndarray, scores: np.ndarray
) -> tuple[int, int, int, int]:
    """Parse `size` bytes of whole lines, followed by `SLACK` more.

    Fills `names` with the keys and keywords, a line of text each; `lines` with each line's number, frame
    count and running count of nonzero scores; `frames` and `scores` with those. Returns the used lengths
    of `names` and `lines`, the number of lines read, and where the first bad token is, or -1.
    """
    at = named = kept = count = number = 0
    while at < size:
        for field in range(2):
            while _is_blank(text[at]):
                at += 1
            if text[at] == _NEWLINE:
                if field:
                    return named, count, number, at
                break
            while not _is_blank(text[at]) and text[at] != _NEWLINE:
                names[named], named, at = text[at], named + 1, at + 1
            names[named], named = _NEWLINE, named + 1
        else:
            frame = 0
            while True:
                word = load_word(text, at)
                if word == (_FOUR_ZEROS >> 8 | _ZERO << 56) and _is_blank(text[at + 8]):
                    at, frame = at + 8, frame + 4
                    continue
                while _is_blank(text[at]):
                    at += 1
                if text[at] == _NEWLINE:
                    break
                end, score = at + 8, _six_decimals(load_word(text, at))
                if score < 0 or text[end] != _SPACE:
                    end, score = _parse_score(text, at)
                    if score < 0:
                        return named, count, number, at
                frames[kept], scores[kept] = frame, score
                at, frame, kept = end, frame + 1, kept + (score > 0)
            lines[count, 0], lines[count, 1], lines[count, 2] = number, frame, kept
            count += 1
        at, number = at + 1, number + 1
    return named, count, number, -1


@inline
def _put_score(out: np.ndarray, at: int, score: int) -> int:
    word = _DENSE_ZERO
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
