"""Files in `torch.save`'s format, read without letting them run code.

`read_torch_file` and `write_torch_file` deal in NumPy arrays. `load_torch_file` and `save_torch_file` deal in
tensors, for training, and import torch.
"""

import argparse
import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wakeheads.errors import InputError
from wakeheads.formats.atomic import write_file
from wakeheads.formats.torch_archive import format_archive, read_archive

MAX_BYTES = 2**30


def read_torch_file(path: Path) -> Any:
    """Its content, with an array for each tensor."""
    # torch reads what is rare, such as its format of before 2020, and says what is wrong with the rest.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) <= MAX_BYTES:
            return read_archive(archive, MAX_BYTES)
    try:
        return _with_arrays(load_torch_file(path), {})
    except (RecursionError, RuntimeError, TypeError, ValueError):
        raise InputError(f"{path}: holds sparse, quantised or oversized tensors; save plain ones") from None


def _with_arrays(content: Any, converted: dict[int, Any]) -> Any:
    """`converted` has each object once, since a small pickle can name the same list a billion times."""
    import torch

    if id(content) not in converted:
        result = content
        if isinstance(content, torch.Tensor):
            if content.numel() * content.element_size() > MAX_BYTES:
                raise ValueError
            result = (content.float() if content.dtype == torch.bfloat16 else content).detach().numpy()
        elif isinstance(content, dict):
            result = {key: _with_arrays(value, converted) for key, value in content.items()}
        elif type(content) in (list, tuple):
            result = type(content)(_with_arrays(value, converted) for value in content)
        converted[id(content)] = result
    return converted[id(content)]


def write_torch_file(path: Path, content: Any) -> None:
    """`torch.load` reads each array back as a tensor."""
    write_file(path, format_archive(content))


def _plain_data_types() -> list[Any]:
    """What the paper's release puts in its heads, under the names of NumPy 1 and 2."""
    multiarray = np._core.multiarray  # type: ignore[attr-defined]
    builders = [multiarray._reconstruct, multiarray.scalar]
    numeric = [type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8", "?")]
    old_names = [(builder, f"numpy.core.multiarray.{builder.__name__}") for builder in builders]
    return [np.ndarray, np.dtype, argparse.Namespace, *builders, *old_names, *numeric]


def load_torch_file(path: Path) -> Any:
    size = path.stat().st_size
    import torch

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
