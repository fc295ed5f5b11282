"""A pool of either format as feature rows."""

import os
import tempfile
from pathlib import Path

import numpy as np

from wakeheads.backbones.frames import Frames, whole_clips
from wakeheads.compiled.vector import pad_columns
from wakeheads.errors import InputError
from wakeheads.formats.origin import describe_origin
from wakeheads.formats.pools import Pool, PoolIndex, StoredWindows, map_rows, read_packed, read_windows
from wakeheads.heads.features import Window, row_width, window_rows
from wakeheads.parallel import progress

FILES_AT_ONCE = 64


def load_pool(path: Path, context: int, stored_k: int | None = None) -> Pool:
    """Windows stored wider than `context` are cropped about their centre."""
    if path.is_dir():
        return _load_folder(path, context, stored_k)
    pool = read_packed(path)
    if pool.index.context != context:
        raise InputError(f"{path}: holds features for context {pool.index.context} only; use that, or extract again")
    if len(pool.rows) and pool.rows.shape[1] != row_width(pool.index.hidden_dim):
        raise InputError(f"{path}: is damaged; extract it again")
    return pool


def _load_folder(folder: Path, context: int, stored_k: int | None) -> Pool:
    # macOS leaves a ._name beside each file that it copies to a foreign disk.
    paths = [folder / name for name in sorted(os.listdir(folder)) if name.endswith(".npz")]
    paths = [path for path in paths if not (path.name.startswith("._") and path.with_name(path.name[2:]).exists())]
    if not paths:
        raise InputError(f"{folder}: has no .npz files; name a folder that the extraction stage wrote")
    first = read_windows(paths[0])
    size, hidden_dim = first.windows.shape[1:]
    if context > size // 2 or stored_k not in (None, size // 2):
        raise InputError(f"{paths[0]}: is stored with context {size // 2}; correct --context or --stored_k")
    index = PoolIndex([path.name[:-4] for path in paths], [], [], hidden_dim, context, first.origin)
    # The rows go through a file so that a pool may be larger than memory.
    with tempfile.TemporaryFile() as file, progress(f"read {folder.name}", len(paths), "file") as bar:
        for start in range(0, len(paths), FILES_AT_ONCE):
            group = [_read_like(path, first, paths[0]) for path in paths[start : start + FILES_AT_ONCE]]
            index.labels += [stored.label for stored in group]
            index.counts += [len(stored.windows) for stored in group]
            file.write(_feature_rows(group, context).data)
            bar.update(len(group))
        file.flush()
        return Pool(folder, index, map_rows(file, file.tell(), sum(index.counts)))


def _read_like(path: Path, first: StoredWindows, first_path: Path) -> StoredWindows:
    stored = read_windows(path)
    if stored.origin != first.origin or stored.windows.shape[1:] != first.windows.shape[1:]:
        ours, theirs = (f"{describe_origin(s.origin)}, windows {s.windows.shape[1:]}" for s in (stored, first))
        cause = f"the pool is of mixed origin: this is {ours}, and {first_path.name} is {theirs}"
        raise InputError(f"{path}: {cause}; extract the pool in one run")
    return stored


def _feature_rows(group: list[StoredWindows], context: int) -> np.ndarray:
    """Each stored window is treated as a clip whose centre is the candidate."""
    windows = np.concatenate([stored.windows for stored in group])
    count, size, hidden_dim = windows.shape
    peaks = np.concatenate([stored.peak_scores for stored in group])
    owners = np.arange(count)
    hidden = pad_columns(windows.reshape(-1, hidden_dim))
    frames = Frames(np.repeat(peaks, size)[:, None], hidden, whole_clips(np.full(count, size), owners))
    return window_rows(frames, 0, owners * size + size // 2, owners, Window(context))
