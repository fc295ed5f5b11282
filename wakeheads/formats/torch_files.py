"""Reading `torch.save`d files without letting them run code. torch is imported on first use."""

import argparse
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.atomic import write_file

MAX_BYTES = 2**30


def _plain_data_types() -> list[Any]:
    """What the paper's release puts in its heads, under the names of NumPy 1 and 2."""
    multiarray = np._core.multiarray  # type: ignore[attr-defined]
    builders = [multiarray._reconstruct, multiarray.scalar]
    numeric = [type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8", "?")]
    old_names = [(builder, f"numpy.core.multiarray.{builder.__name__}") for builder in builders]
    return [np.ndarray, np.dtype, argparse.Namespace, *builders, *old_names, *numeric]


def load_torch_file(path: Path) -> Any:
    import torch

    size = path.stat().st_size
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_BYTES:
            with torch.serialization.safe_globals(_plain_data_types()), warnings.catch_warnings(action="ignore"):
                return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise anything.
        if code := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"loading it would run {code[1]}, so it is refused"
            raise InputError(f"{path}: {cause}; save only tensors and plain values") from None
        raise InputError(f"{path}: damaged, or not tensors saved by torch.save; copy or save it again") from None
    raise InputError(f"{path}: holds over {MAX_BYTES:,} bytes; check that it is the right file")


def save_torch_file(path: Path, content: Any) -> None:
    import torch

    buffer = io.BytesIO()  # Straight to a file, torch would record its name and hide a full disk.
    torch.save(content, buffer)
    write_file(path, buffer.getvalue())
