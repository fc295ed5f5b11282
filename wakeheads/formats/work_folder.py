"""A locked folder that remembers which steps are done, from what, and with which outputs."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec

from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import remove_partials, write_file
from wakeheads.formats.documents import read_json

FORMAT_VERSION = 1
MARKER, LOCK, STAMPS = "wakeheads.json", ".wakeheads.lock", "steps"


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=str)).hexdigest()


def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: str | Path) -> tuple[int, int] | None:
    """Size and modification time: what stands in for the content of a corpus's audio."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class _Marker(msgspec.Struct):
    version: int
    owner: str


class _Output(msgspec.Struct):
    state: tuple[int, int] | None
    digest: str


class _Stamp(msgspec.Struct):
    inputs: str
    outputs: dict[str, _Output]
    result: Any = None


@dataclass
class Step:
    """Done if its stamp has these inputs and its outputs are still what it wrote."""

    folder: Path
    outputs: Sequence[str]
    inputs: str
    stamp: _Stamp | None = None

    @property
    def path(self) -> Path:
        return self.folder / self.outputs[0]

    @property
    def done(self) -> bool:
        return self.stamp is not None

    @property
    def digest(self) -> str:
        assert self.stamp
        return self.stamp.outputs[self.outputs[0]].digest

    @property
    def result(self) -> Any:
        assert self.stamp
        return self.stamp.result

    @property
    def _stamp_path(self) -> Path:
        return self.folder / STAMPS / f"{self.outputs[0].replace('/', '.')}.json"

    def recall(self) -> None:
        try:
            stamp = msgspec.json.decode(self._stamp_path.read_bytes(), type=_Stamp)
        except (FileNotFoundError, msgspec.DecodeError):
            return
        if stamp.inputs == self.inputs and list(stamp.outputs) == list(self.outputs):
            for name, written in stamp.outputs.items():
                state = file_state(self.folder / name)
                if state != written.state and (state is None or file_digest(self.folder / name) != written.digest):
                    return
            self.stamp = stamp

    def finish(self, result: Any = None) -> None:
        outputs = {
            name: _Output(file_state(self.folder / name), file_digest(self.folder / name)) for name in self.outputs
        }
        self.stamp = _Stamp(self.inputs, outputs, result)
        write_file(self._stamp_path, msgspec.json.encode(self.stamp))


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    def step(self, outputs: Sequence[str], *inputs: Any) -> Step:
        step = Step(self.path, outputs, fingerprint(*inputs))
        step.recall()
        return step


@contextmanager
def open_work_folder(path: Path, owner: str, names: Sequence[str]) -> Iterator[WorkFolder]:
    """`names` are the files and folders that `owner` will write; in a new work folder none may exist."""
    path.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{path}: another run is using this folder; wait for it, or name another") from None
    try:
        if (path / MARKER).exists():
            marker = read_json(path / MARKER, _Marker)
            check_version(path / MARKER, marker.version, FORMAT_VERSION)
            if marker.owner != owner:
                raise InputError(f"{path}: holds the work of {marker.owner}, not of {owner}; name another folder")
        elif taken := [name for name in (STAMPS, *names) if (path / name).exists()]:
            raise InputError(f"{path / taken[0]}: is not ours and would be overwritten; name another work folder")
        else:
            write_file(path / MARKER, msgspec.json.encode(_Marker(FORMAT_VERSION, owner)))
        for folder in (path, *(inner for name in (STAMPS, *names) for inner in (path / name).glob("**/"))):
            remove_partials(folder)
        yield WorkFolder(path)
    finally:
        lock.release()
