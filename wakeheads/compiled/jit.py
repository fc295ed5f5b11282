"""The decorators that compile kernels.

A kernel may call kernels of its own file and of this folder, and no others: Numba's disk cache only
watches a kernel's own file, and `kernel` extends that watch to this folder.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

_SHARED_SOURCE = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Function) -> Function:
    """Compile on first use, without fast-math, so that results never depend on how a loop is split."""
    function.__qualname__ += f"_{_SHARED_SOURCE:08x}"  # The cache file is named after it.
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A helper that only kernels call. It may take and return vectors, and must not allocate."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
