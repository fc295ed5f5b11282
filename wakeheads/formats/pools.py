"""The two pool formats: the paper's folder of windows, and a sweep's single file of feature rows."""

import io
import math
import mmap
import os
import sys
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from wakeheads.errors import InputError, check_version
from wakeheads.formats.origin import FORMAT_VERSION as ORIGIN_VERSION
from wakeheads.formats.origin import Origin

FORMAT_VERSION = 2
MAX_ARRAY_BYTES = 2**27
PACKED_MAGIC = b"wakeheads pool\n\0"


class PoolIndex(msgspec.Struct):
    """A name, label and number of rows for each utterance. The release's pools have no origin.

    `statistics` has the size and signature of each block of a row, and `times` each row's frame. Version 1 has neither.
    """

    names: list[str]
    labels: list[int]
    counts: list[int]
    hidden_dim: int
    context: int
    origin: Origin | None
    statistics: dict[str, tuple[int, float]] = {}
    times: list[int] = []
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Pool:
    source: Path
    index: PoolIndex
    rows: np.ndarray

    def row_labels(self) -> np.ndarray:
        return np.repeat(self.index.labels, self.index.counts)

    def row_clips(self) -> np.ndarray:
        """Each row's utterance."""
        return np.repeat(np.arange(len(self.index.counts)), self.index.counts)

    def rows_by_name(self) -> np.ndarray:
        """Row numbers in an order that depends on neither the list's nor the folder's."""
        ranks = np.empty(len(self.index.names), np.int64)
        ranks[sorted(range(len(ranks)), key=self.index.names.__getitem__)] = np.arange(len(ranks))
        return np.argsort(ranks[self.row_clips()], kind="stable")


@dataclass(frozen=True)
class StoredWindows:
    windows: np.ndarray
    peak_times: np.ndarray
    peak_scores: np.ndarray
    label: int
    origin: Origin | None


def file_stem(key: str) -> str:
    return key.replace("/", "_").replace("\\", "_")


def format_windows(
    key: str, windows: np.ndarray, times: np.ndarray, scores: np.ndarray, label: int, frames: int, origin: Origin
) -> bytes:
    """One utterance's .npz: the release's arrays and our `origin`."""
    buffer, stamp = io.BytesIO(), msgspec.json.encode(origin).decode()
    np.savez(
        buffer, key=key, windows=windows, peak_times=times, peak_scores=scores, label=label, T=frames, origin=stamp
    )
    return buffer.getvalue()


def read_windows(path: Path) -> StoredWindows:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                raise ValueError(f"its arrays are over {MAX_ARRAY_BYTES:,} bytes")
            arrays = {m.filename[:-4]: _parse_array(archive.open(m).read(m.file_size)) for m in archive.infolist()}
        windows, scores = arrays["windows"].astype(np.float32), arrays["peak_scores"].astype(np.float32)
        if windows.ndim != 3 or windows.shape[1] % 2 == 0 or scores.shape != windows.shape[:1]:
            raise ValueError(f"windows {windows.shape} and peak_scores {scores.shape} are not (n, 2K+1, H) and (n,)")
        if not (np.isfinite(windows).all() and np.isfinite(scores).all()):
            raise ValueError("it holds NaN or infinity")
        times = arrays["peak_times"].astype(np.int64)
        if times.shape != scores.shape or not ((times >= 0) & (times < 2**31)).all():
            raise ValueError("peak_times does not have a frame for each window")
        origin = msgspec.json.decode(arrays["origin"].item(), type=Origin) if "origin" in arrays else None
        stored = StoredWindows(windows, times, scores, int(arrays["label"].item()), origin)
    except KeyError as name:
        raise InputError(f"{path}: has no array {name}; a pool folder holds only extracted windows") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        TypeError,
        RuntimeError,
        msgspec.DecodeError,
    ) as error:
        raise InputError(f"{path}: cannot be used ({error}); extract the pool again") from None
    check_version(path, origin.version if origin else 1, ORIGIN_VERSION)
    return stored


def _parse_array(data: bytes) -> np.ndarray:
    """Unlike `np.load`, never allocates what a header merely declares."""
    start = data.find(b"\n", 10) + 1
    shape, fortran, dtype = _parse_header(data[:start])
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code")
    if math.prod(shape) * dtype.itemsize != len(data) - start:
        raise ValueError(f"an array declared as {shape} has {len(data) - start:,} bytes")
    return np.frombuffer(data, dtype, offset=start).reshape(shape, order="F" if fortran else "C")


@lru_cache(maxsize=256)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file)


def finish_packed(file: BinaryIO, index: PoolIndex) -> None:
    """After the float32 rows come the index as JSON, the rows' size in bytes, and the magic."""
    rows_size = file.tell()
    file.write(msgspec.json.encode(index) + rows_size.to_bytes(8, "little") + PACKED_MAGIC)


def read_packed(path: Path) -> Pool:
    """The rows are mapped, not read, so a pool may be larger than memory."""
    footer_size = 8 + len(PACKED_MAGIC)
    with open(path, "rb") as file:
        end = file.seek(max(os.path.getsize(path) - footer_size, 0))
        footer = file.read()
        rows_size = int.from_bytes(footer[:8], "little")
        try:
            if footer[8:] != PACKED_MAGIC or rows_size > end:
                raise ValueError
            file.seek(rows_size)
            index = msgspec.json.decode(file.read(end - rows_size), type=PoolIndex)
            check_version(path, index.version, FORMAT_VERSION)
            count = sum(index.counts)
            if not len(index.names) == len(index.labels) == len(index.counts) or len(index.times) not in (0, count):
                raise ValueError
            rows = map_rows(file, rows_size, count)
        except (ValueError, msgspec.DecodeError):
            raise InputError(f"{path}: is not a whole pool; name a folder of .npz files or a .pool file") from None
    return Pool(path, index, rows)


def map_rows(file: BinaryIO, size: int, count: int) -> np.ndarray:
    if not count:
        return np.zeros((0, 0), np.float32)
    mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    np.frombuffer(mapped, np.uint8)[:: mmap.PAGESIZE].max()  # In order, the disk gives at once as much as fits.
    if sys.platform != "win32":
        mapped.madvise(mmap.MADV_RANDOM)  # Reading ahead of each shuffled row would crowd out the others.
    return np.frombuffer(mapped, np.float32).reshape(count, -1)
