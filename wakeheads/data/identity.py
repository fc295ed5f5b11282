"""Telling whether audio is the same, by what its files hold rather than by their names or times."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from wakeheads.formats.atomic import write_file
from wakeheads.parallel import thread_map

FILES_PER_TASK = 256
READ_BYTES = 2**20
SAMPLE_BYTES = 512
OVERLAP_SECONDS = 0.05  # Neighbouring segments may share this much through rounding.
UNREADABLE = "unreadable"


class Segment(NamedTuple):
    key: str
    path: str
    start: float | None
    end: float | None


class HasSegments(Protocol):
    def segments(self) -> list[Segment]: ...


def file_digest(path: str) -> str:
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(READ_BYTES):
                digest.update(block)
    except OSError:
        return UNREADABLE
    return digest.hexdigest()[:32]


def _state(path: str) -> str | None:
    """Differs for another file, and after any write: unlike mtime, ctime cannot be set back."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _recall(memo: Path | None) -> dict[str, tuple[str, str]]:
    try:
        return msgspec.json.decode(memo.read_bytes(), type=dict[str, tuple[str, str]]) if memo else {}
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def file_digests(paths: Iterable[str], memo: Path | None = None) -> dict[str, str]:
    """By path. The file `memo` remembers them, so that only new and changed files are read again."""
    states = {path: _state(path) for path in dict.fromkeys(paths)}
    known = _recall(memo)
    changed = [path for path, state in states.items() if state and known.get(path, ("", ""))[0] != state]

    def read(start: int) -> dict[str, str]:
        return {path: file_digest(path) for path in changed[start : start + FILES_PER_TASK]}

    for digests in thread_map(read, range(0, len(changed), FILES_PER_TASK)):
        known |= {path: (str(states[path]), digest) for path, digest in digests.items()}
    if memo and changed:
        write_file(memo, msgspec.json.encode(known))
    return {path: known[path][1] if state else UNREADABLE for path, state in states.items()}


def files_identity(paths: Iterable[str | Path], memo: Path | None = None) -> str:
    """Changes with the files' content and order."""
    names = list(map(str, paths))
    digests = file_digests(names, memo)
    return hashlib.sha256(" ".join(digests[name] for name in names).encode()).hexdigest()


def audio_identity(data: HasSegments, memo: Path | None = None) -> str:
    """Changes with a list's keys, segments and audio, but not when its files are moved, copied or touched."""
    segments = data.segments()
    digests = file_digests((segment.path for segment in segments), memo)
    rows = [(segment.key, digests[segment.path], segment.start, segment.end) for segment in segments]
    return hashlib.sha256(msgspec.json.encode(rows)).hexdigest()


def _size(path: str) -> int | None:
    return os.path.getsize(path) if os.path.isfile(path) else None


def _middle(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(os.fstat(file.fileno()).st_size // 2)
            return file.read(SAMPLE_BYTES)
    except OSError:
        return None


def shared_audio(these: Sequence[Segment], those: Sequence[Segment]) -> list[str]:
    """The keys of `these` that overlap one of `those`, in the same file or in a copy of it."""
    ours, theirs = {segment.path for segment in these}, {segment.path for segment in those}
    marks: dict[str, object] = {}
    tests: list[Callable[[str], object]] = [_size, _middle, file_digest]
    for test in tests:  # Each is dearer than the one before, and has fewer files left to tell apart.
        marks = {path: test(path) for path in ours | theirs}
        common = ({marks[path] for path in ours} & {marks[path] for path in theirs}) - {None, UNREADABLE}
        ours, theirs = ({path for path in paths if marks[path] in common} for paths in (ours, theirs))
    spans = defaultdict(list)
    for side, (segments, paths) in enumerate([(these, ours), (those, theirs)]):
        for segment in segments:
            if segment.path in paths:
                spans[marks[segment.path]].append((segment.start or 0, segment.end or math.inf, side, segment.key))
    found = {key for of_one_file in spans.values() for key in _overlapping(sorted(of_one_file))}
    return [segment.key for segment in these if segment.key in found]


def _overlapping(spans: list[tuple[float, float, int, str]]) -> list[str]:
    """The keys of side 0 that overlap a span of side 1. Spans are (start, end, side, key), in order."""
    found: list[str] = []
    waiting: list[tuple[float, str]] = []
    their_end = 0.0
    for start, end, side, key in spans:
        if side:
            found += [key for own_end, key in waiting if own_end > start + OVERLAP_SECONDS]
            waiting, their_end = [], max(their_end, end)
        elif their_end > start + OVERLAP_SECONDS:
            found.append(key)
        else:
            waiting.append((end, key))
    return found
