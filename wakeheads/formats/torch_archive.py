"""The zip archive of `torch.save`, with NumPy arrays for tensors. Importing torch takes longer than most commands."""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from typing import Any

import numpy as np

STORAGE_TYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_REBUILD_TENSOR = ("torch._utils", "_rebuild_tensor_v2")


class _Reader(pickle._Unpickler):
    """Builds tensors and plain values, and nothing else.

    The C unpickler, and the opcode left out here, allocate as much memory as a file claims to need.
    """

    dispatch = {code: load for code, load in pickle._Unpickler.dispatch.items() if code != pickle.BYTEARRAY8[0]}

    def __init__(self, archive: zipfile.ZipFile, most_bytes: int) -> None:
        [name] = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        self.archive = archive
        self.folder = name.removesuffix("data.pkl")
        self.bytes_left = most_bytes
        self.storages: dict[str, bytes] = {}
        if f"{self.folder}byteorder" in archive.namelist() and archive.read(f"{self.folder}byteorder") != b"little":
            raise pickle.UnpicklingError("its numbers are big-endian")
        super().__init__(io.BytesIO(archive.read(name)))

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == _REBUILD_TENSOR:
            return lambda storage, offset, shape, strides, *_: self._array(storage, offset, shape, strides)
        if module == "torch" and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not a tensor or a plain value")

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, dtype, key, _device, _size = identity
        if dtype not in STORAGE_TYPES.values():
            raise pickle.UnpicklingError("a tensor has an unknown type")
        if key not in self.storages:
            self.storages[key] = self.archive.read(f"{self.folder}data/{key}")
        return np.frombuffer(self.storages[key], dtype)

    def _array(self, storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        size = storage.itemsize
        count = math.prod(map(int, shape))
        self.bytes_left -= count * size
        if self.bytes_left < 0 or min([offset, *shape, *strides]) < 0:
            raise pickle.UnpicklingError("its tensors are too large")
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if count and last >= len(storage):
            raise pickle.UnpicklingError("a tensor reaches past its numbers")
        return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides]).copy()


def read_archive(archive: zipfile.ZipFile, most_bytes: int) -> Any:
    return _Reader(archive, most_bytes).load()


class _Writer(pickle._Pickler):
    """The C pickler would import torch, to check the names that it writes."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=2)
        self.file = file
        self.storages: list[bytes] = []

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if isinstance(value, np.ndarray):
            self._save_tensor(value)
        else:
            super().save(value.item() if isinstance(value, np.generic) else value)  # type: ignore[misc]

    def _save_tensor(self, array: np.ndarray) -> None:
        """As the call rebuild(storage, offset, shape, strides, requires_grad, hooks)."""
        [storage_type] = [name for name, dtype in STORAGE_TYPES.items() if array.dtype == dtype]
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
        self._save_name(*_REBUILD_TENSOR)
        self.file.write(pickle.MARK + pickle.MARK)
        self.save("storage")
        self._save_name("torch", storage_type)
        for value in (str(len(self.storages)), "cpu", array.size):
            self.save(value)
        self.file.write(pickle.TUPLE + pickle.BINPERSID)
        no_hooks: OrderedDict[int, Any] = OrderedDict()
        for argument in (0, array.shape, strides, False, no_hooks):
            self.save(argument)
        self.file.write(pickle.TUPLE + pickle.REDUCE)
        self.storages.append(array.tobytes())

    def _save_name(self, module: str, name: str) -> None:
        self.file.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())


def format_archive(content: Any) -> bytes:
    """The same content always gives the same bytes."""
    pickled = io.BytesIO()
    writer = _Writer(pickled)
    writer.fast = True  # Without a memo, it does not matter which equal strings are one object.
    writer.dump(content)
    members = {"data.pkl": pickled.getvalue(), "byteorder": b"little", "version": b"3\n"}
    members |= {f"data/{key}": storage for key, storage in enumerate(writer.storages)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), member)
    return buffer.getvalue()
