"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeheads.errors import InputError

PARTIAL_SUFFIX = ".wakeheads-partial"


def _partial_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file of itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """An empty file to write, which takes the place of `path` if the block ends without an error."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder or a device; name an ordinary file to write")
    path = path.resolve()
    partial = _partial_beside(path)
    try:
        partial.touch()
        with naming(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which must be empty or absent."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: is not an empty folder; name a new one, or empty it")
    path = path.resolve()
    partial = _partial_beside(path)
    try:
        partial.mkdir()
        with naming(path):
            yield partial
        if path.exists():
            path.rmdir()
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_partials(folder: Path) -> None:
    """Delete the unfinished files of a killed run. The caller must hold the folder's lock."""
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        if partial.is_file():
            partial.unlink()


def refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is also an input of this command; name another file to write")
