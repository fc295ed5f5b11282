"""The largest difference between two score files, or two stats files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wakeheads.data.keywords import NEED_DICTIONARY, Dictionary
from wakeheads.errors import InputError, some_of
from wakeheads.formats.scores import ONE, ScoreLines, read_scores
from wakeheads.formats.text import open_text, read_lines

_STATS_LINE = re.compile(r"(\d+\.\d+)\s+(\d+\.\d+)\s+(\d+\.\d+)")


@dataclass
class Difference:
    """`mismatches` fail the comparison whatever the tolerance; `notes` do not."""

    compared: int = 0
    worst: float = 0.0
    where: str = ""
    mismatches: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note_unpaired(self, path: Path, names: list[str]) -> None:
        if names:
            self.mismatches.append(f"{len(names)} line(s) only in {path}: {some_of(names)}")


def diff(a: Path, b: Path, dictionary: Dictionary) -> Difference:
    if _is_stats(a) != _is_stats(b):
        raise InputError(f"{a} and {b}: one is a stats file and the other is not; name two of a kind")
    return _diff_stats(a, b) if _is_stats(a) else _diff_scores(a, b, dictionary)


def _is_stats(path: Path) -> bool:
    with open_text(path) as file:
        first_line = file.read(4096).strip().partition("\n")[0]
    return bool(_STATS_LINE.fullmatch(first_line.strip()))


def _read_stats(path: Path) -> dict[float, tuple[float, float]]:
    rows: dict[float, tuple[float, float]] = {}
    for number, line in read_lines(path):
        if not (row := _STATS_LINE.fullmatch(line)):
            raise InputError(f"{path}:{number}: expected `threshold fa_per_hour frr`; write the file again")
        rows.setdefault(float(row[1]), (float(row[2]), float(row[3])))
    return rows


def _diff_stats(a: Path, b: Path) -> Difference:
    ours, theirs = _read_stats(a), _read_stats(b)
    result = Difference()
    for threshold in sorted(ours.keys() & theirs.keys()):
        result.compared += 1
        for name, x, y in zip(("FA/h", "FRR"), ours[threshold], theirs[threshold], strict=True):
            if (gap := round(abs(x - y), 9)) > result.worst:
                result.worst, result.where = gap, f"threshold {threshold:.6f}, {name}: {x:.6f} and {y:.6f}"
    result.note_unpaired(a, [f"{threshold:.6f}" for threshold in ours if threshold not in theirs])
    result.note_unpaired(b, [f"{threshold:.6f}" for threshold in theirs if threshold not in ours])
    return result


def _first_lines(path: Path, dictionary: Dictionary) -> Iterator[tuple[tuple[str, str], ScoreLines, int]]:
    seen = set()
    for lines in read_scores(path):
        names = {word: str(dictionary.lookup(word)) for word in set(lines.keywords)}
        for line, (key, word) in enumerate(zip(lines.keys, lines.keywords, strict=True)):
            if (name := (key, names[word])) not in seen:
                seen.add(name)
                yield name, lines, line


def _diff_scores(a: Path, b: Path, dictionary: Dictionary) -> Difference:
    """Only keywords that both have are compared, since wekws writes all its keywords to one file."""
    ours = {name: (lines, line) for name, lines, line in _first_lines(a, dictionary)}
    our_keywords, their_keywords = {keyword for _, keyword in ours}, set()
    result = Difference()
    only_theirs, other_lengths = [], []
    for (key, keyword), lines, line in _first_lines(b, dictionary):
        their_keywords.add(keyword)
        if (partner := ours.pop((key, keyword), None)) is None:
            if keyword in our_keywords:
                only_theirs.append(f"{key} {keyword}")
            continue
        our_lines, our_line = partner
        x, y = our_lines.dense(our_line), lines.dense(line)
        result.compared += 1
        if len(x) != len(y):
            other_lengths.append(f"{key} {keyword} ({len(x)} and {len(y)})")
            continue
        gaps = np.abs(x - y)
        if gaps.max(initial=0) / ONE > result.worst:
            frame = gaps.argmax()
            result.worst = gaps[frame] / ONE
            result.where = f"key {key}, keyword {keyword}, frame {frame}: {x[frame] / ONE:.6f} and {y[frame] / ONE:.6f}"
    if not our_keywords & their_keywords:
        found = " and ".join(some_of(sorted(keywords)) or "none" for keywords in (our_keywords, their_keywords))
        raise InputError(f"{a} and {b}: share no keyword ({found}); if one has column numbers, {NEED_DICTIONARY}")
    if other_lengths:
        result.mismatches.append(f"{len(other_lengths)} line(s) differ in length: {some_of(other_lengths)}")
    result.note_unpaired(a, [f"{key} {keyword}" for key, keyword in ours if keyword in their_keywords])
    result.note_unpaired(b, only_theirs)
    if alone := our_keywords ^ their_keywords:
        result.notes.append(f"not compared, being in one file only: {some_of(sorted(alone))}")
    return result
