"""Outputs that appear whole or not at all, and never in place of an input, a recording or a trained network."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wakeheads.errors import InputError

PARTIAL_SUFFIX = ".wakeheads-partial"
LAYER_FILE_HEADER = "wakeheads_backbone"

_OLD_TORCH_MAGIC = b"\x80\x02\x8a\x0a"
_LAYER_TENSOR = re.compile(rb"\w\.(weight|bias)")  # A head's two tensors have no layer in their names.
_AUDIO_MAGIC = re.compile(
    rb"(RIFF|RF64)....WAVE|riff\x2e|FORM....AIF|fLaC[\x00\x80]|OggS\x00|ID3[\x02-\x04]|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]"
    rb"|....ftyp|\x1aE\xdf\xa3|caff\x00|\.snd\x00",
    re.DOTALL,
)
_SNIFFED_BYTES = 2**16


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file of itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def _partial_for(path: Path, make: Callable[[Path], None]) -> Iterator[Path]:
    """A path in a hidden folder beside `path`, which takes its place if the block ends without an error.

    The folder's name follows from `path`, so the next run finds what a killed one left. If that run is alive
    after all, it misses its claim and fails, and so never publishes what remains.
    """
    path = path.resolve()
    hidden = path.with_name(f".{path.name[:50]}.{zlib.crc32(os.fsencode(path.name)):08x}{PARTIAL_SUFFIX}")
    partial = hidden / os.urandom(8).hex()
    claim = partial.with_suffix(".claim")
    _discard(hidden)
    hidden.mkdir(parents=True)
    try:
        claim.touch()
        make(partial)
        with naming(path):
            yield partial
        if not claim.exists():
            raise InputError(f"{path}: another run has begun to write it; give each run its own output")
        if (kept := _worth_keeping(path)) and kept != _worth_keeping(partial):
            refuse_to_overwrite(path)
        if path.is_dir():
            path.rmdir()
        partial.replace(path)
    finally:
        if claim.exists() or not any(hidden.glob("*.claim")):
            _discard(hidden)


def _discard(hidden: Path) -> None:
    if hidden.is_dir() and not hidden.is_symlink():
        for claim in hidden.glob("*.claim"):
            claim.unlink(missing_ok=True)
        shutil.rmtree(hidden, ignore_errors=True)
    else:
        hidden.unlink(missing_ok=True)


def atomic_file(path: Path) -> AbstractContextManager[Path]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder or a device; name an ordinary file to write")
    return _partial_for(path, Path.touch)


def atomic_folder(path: Path) -> AbstractContextManager[Path]:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: is not an empty folder; name a new one, or empty it")
    if path.resolve() == Path.cwd():
        raise InputError(f"{path}: is the working directory, which cannot be replaced; name a folder inside it")
    return _partial_for(path, Path.mkdir)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_partials(folder: Path) -> None:
    """Delete all the unfinished outputs of a killed run. The caller must hold the folder's lock."""
    for hidden in folder.glob(f".*{PARTIAL_SUFFIX}"):
        _discard(hidden)


def holds_backbone(path: Path) -> bool:
    """Whether the file is a checkpoint of a network, or a layer file. Nothing in it is loaded."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if not start.startswith(b"PK"):
        return start.startswith(_OLD_TORCH_MAGIC) and bool(_LAYER_TENSOR.search(start))
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith("/data.pkl"):
                    return bool(_LAYER_TENSOR.search(archive.open(name).read(_SNIFFED_BYTES)))
            return f"{LAYER_FILE_HEADER}.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _worth_keeping(path: Path) -> str | None:
    """What the file holds, if no command could make it again."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if _AUDIO_MAGIC.match(file.read(16)):
            return "a recording"
    return "a trained backbone" if holds_backbone(path) else None


def refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    """For a stage to call before its work. An input may be reached by another name, or through a link."""
    if output is None or not output.exists():
        return
    if any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is also an input of this command; name another file to write")
    if kept := _worth_keeping(output):
        raise InputError(f"{output}: holds {kept}, which would be lost; name another file to write")
