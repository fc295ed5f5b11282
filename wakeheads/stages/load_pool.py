"""A pool of either format as feature rows."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.origin import describe_origin
from wakeheads.formats.pools import Pool, PoolIndex, StoredWindows, map_rows, read_packed, read_windows
from wakeheads.frontend.timing import STEP_SECONDS
from wakeheads.heads.files import respelled
from wakeheads.heads.pools import RowLayout, pool_statistics
from wakeheads.parallel import progress

FILES_AT_ONCE = 64


def load_pool(path: Path, context: int, stored_k: int | None = None, variants: Sequence[str] = ()) -> Pool:
    """A folder's windows are cropped about their centre, and give the paper's statistics and those of `variants`."""
    if path.is_dir():
        return _load_folder(path, context, stored_k, variants)
    pool = read_packed(path)
    pool.index.origin = respelled(pool.index.origin)
    if pool.index.context != context:
        raise InputError(f"{path}: holds features for context {pool.index.context} only; use that, or extract again")
    if len(pool.rows) and pool.rows.shape[1] != RowLayout.of_pool(pool).width:
        raise InputError(f"{path}: is damaged; extract it again")
    return pool


def pool_frame_seconds(path: Path) -> float:
    """How long its backbone's frames are. The release's pools do not say, and have the paper's."""
    origin = read_windows(_window_files(path)[0]).origin if path.is_dir() else read_packed(path).index.origin
    return origin.frame_seconds if origin else STEP_SECONDS


def _window_files(folder: Path) -> list[Path]:
    # macOS leaves a ._name beside each file that it copies to a foreign disk.
    names = {name for name in os.listdir(folder) if name.endswith(".npz")}
    paths = [folder / name for name in sorted(names) if not (name.startswith("._") and name[2:] in names)]
    if not paths:
        raise InputError(f"{folder}: has no .npz files; name a folder that the extraction stage wrote")
    return paths


def _load_folder(folder: Path, context: int, stored_k: int | None, variants: Sequence[str]) -> Pool:
    paths = _window_files(folder)
    first = read_windows(paths[0])
    size, hidden_dim = first.windows.shape[1:]
    centre = size // 2
    if context > centre or stored_k not in (None, centre):
        raise InputError(f"{paths[0]}: is stored with context {centre}; correct --context or --stored_k")
    layout = RowLayout.of(pool_statistics(variants), context, hidden_dim)
    index = PoolIndex(
        [path.stem for path in paths], [], [], hidden_dim, context, respelled(first.origin), dict(layout.probes)
    )
    # The rows go through a file so that a pool may be larger than memory.
    with tempfile.TemporaryFile() as file, progress(f"read {folder.name}", len(paths), "file") as bar:
        for start in range(0, len(paths), FILES_AT_ONCE):
            group = [_read_like(path, first, paths[0]) for path in paths[start : start + FILES_AT_ONCE]]
            index.labels += [stored.label for stored in group]
            index.counts += [len(stored.windows) for stored in group]
            index.times += np.concatenate([stored.peak_times for stored in group]).tolist()
            h = np.concatenate([stored.windows[:, centre - context : centre + context + 1] for stored in group])
            p = np.concatenate([stored.peak_scores for stored in group])[:, None]
            file.write(layout.rows([(h, p)] if len(h) else []).data)
            bar.update(len(group))
        file.flush()
        return Pool(folder, index, map_rows(file, file.tell(), sum(index.counts)))


def _read_like(path: Path, first: StoredWindows, first_path: Path) -> StoredWindows:
    stored, origin = read_windows(path), first.origin
    is_same = origin.matches(stored.origin) and origin.gate == stored.origin.gate if origin and stored.origin else False
    if not (is_same or origin is stored.origin) or stored.windows.shape[1:] != first.windows.shape[1:]:
        ours, theirs = (f"{describe_origin(s.origin)}, windows {s.windows.shape[1:]}" for s in (stored, first))
        cause = f"the pool is of mixed origin: this is {ours}, and {first_path.name} is {theirs}"
        raise InputError(f"{path}: {cause}; extract the pool in one run")
    return stored
