"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wakeheads.errors import InputError

PARTIAL_SUFFIX = ".wakeheads-partial"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file of itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def _partial_for(path: Path, make: Callable[[Path], None], remove: Callable[[Path], None]) -> Iterator[Path]:
    """A hidden neighbour of `path`, which takes its place if the block ends without an error."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    try:
        make(partial)
        with naming(path):
            yield partial
        if path.is_dir():
            path.rmdir()
        partial.replace(path)
    finally:
        if partial.exists():
            remove(partial)


def atomic_file(path: Path) -> AbstractContextManager[Path]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder or a device; name an ordinary file to write")
    return _partial_for(path, Path.touch, Path.unlink)


def atomic_folder(path: Path) -> AbstractContextManager[Path]:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: is not an empty folder; name a new one, or empty it")
    if path.resolve() == Path.cwd():
        raise InputError(f"{path}: is the working directory, which cannot be replaced; name a folder inside it")
    return _partial_for(path, Path.mkdir, shutil.rmtree)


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
