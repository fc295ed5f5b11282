"""A locked folder that remembers which steps are done, from what, and with which outputs."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec

from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import remove_partials, write_file
from wakeheads.formats.code_identity import package_identity
from wakeheads.formats.documents import read_json

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MARKER = "wakeheads.json"
LOCK = ".wakeheads.lock"
STAMPS = "steps"
UNFINISHED = "steps/unfinished"  # The outputs that a run was about to write, in case it is killed before their stamps.


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=str)).hexdigest()


def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: str | Path) -> tuple[int, int] | None:
    """Size and modification time, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class _Marker(msgspec.Struct):
    version: int
    owner: str


class _Output(msgspec.Struct):
    """A file as its step wrote it. Nothing can set `changed` back, so an unchanged one need not be read."""

    state: tuple[int, int] | None
    digest: str
    changed: int = 0

    @classmethod
    def of(cls, path: Path) -> "_Output":
        return cls(file_state(path), file_digest(path), path.stat().st_ctime_ns)

    def is_at(self, path: Path) -> bool:
        if not path.is_file():
            return False
        is_untouched = (file_state(path), path.stat().st_ctime_ns) == (self.state, self.changed)
        return is_untouched or file_digest(path) == self.digest


class _Stamp(msgspec.Struct):
    inputs: str
    outputs: dict[str, _Output]
    result: Any = None


def _recall(path: Path, kind: Any) -> Any:
    """A record that is lost or damaged only means that work is done again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


@dataclass(eq=False)
class Step:
    """Done if its stamp has these inputs and its outputs are still what it wrote.

    `inputs` is a fingerprint of all that the outputs depend on, so a later step can name it among its own.
    """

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
    def result(self) -> Any:
        assert self.stamp
        return self.stamp.result

    @property
    def digest(self) -> str:
        assert self.stamp
        return self.stamp.outputs[self.outputs[0]].digest

    @property
    def stamp_path(self) -> Path:
        return self.folder / STAMPS / f"{self.outputs[0].replace('/', '.')}.json"

    def recall(self) -> None:
        stamp = _recall(self.stamp_path, _Stamp)
        is_same_step = stamp and stamp.inputs == self.inputs and list(stamp.outputs) == list(self.outputs)
        if is_same_step and all(written.is_at(self.folder / name) for name, written in stamp.outputs.items()):
            self.stamp = stamp

    def forget(self) -> None:
        self.stamp = None

    def finish(self, result: Any = None) -> None:
        outputs = {name: _Output.of(self.folder / name) for name in self.outputs}
        self.stamp = _Stamp(self.inputs, outputs, result)
        write_file(self.stamp_path, msgspec.json.encode(self.stamp))


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    def step(self, outputs: Sequence[str], *inputs: Any) -> Step:
        """Besides its `inputs`, every step depends on this package's source and its libraries' versions."""
        step = Step(self.path, outputs, fingerprint(package_identity(), *inputs))
        step.recall()
        return step

    @contextmanager
    def doing_only(self, steps: Sequence[Step], keep: Iterable[Path] = ()) -> Iterator[None]:
        """Remove what earlier runs wrote and is not a finished one of `steps`; the block then does the rest.

        So whatever the folder holds is current, even if the block is cut short. Files in `keep`, and any that
        someone else wrote or changed, stay.
        """
        due = [name for step in steps if not step.done for name in step.outputs]
        done = {step.stamp_path for step in steps if step.done}
        current = {self.path / name for step in steps if step.done for name in step.outputs}
        kept = {path.resolve() for path in (*current, *keep)}
        unstamped = set(_recall(self.path / UNFINISHED, list[str]) or ())
        for stamp_path in sorted(set((self.path / STAMPS).glob("*.json")) - done):
            if stamp := _recall(stamp_path, _Stamp):
                unstamped -= stamp.outputs.keys()
                for name, written in stamp.outputs.items():
                    if written.is_at(self.path / name):
                        self._remove(name, kept)
                    elif name not in due and (self.path / name).exists():
                        log.warning("%s is of an earlier run, and is kept because it was changed", self.path / name)
                stamp_path.unlink()
        for name in unstamped:
            self._remove(name, kept)
        write_file(self.path / UNFINISHED, msgspec.json.encode(due))
        yield
        (self.path / UNFINISHED).unlink()

    def _remove(self, name: str, kept: set[Path]) -> None:
        path = self.path / name
        is_inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self.path))
        if is_inside and path.is_file() and path.resolve() not in kept:
            path.unlink()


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
