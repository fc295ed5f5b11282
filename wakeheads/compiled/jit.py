"""The decorators that compile kernels.

A kernel may call kernels of its own file and of this folder, and no others: Numba's disk cache only
watches a kernel's own file, and `kernel` extends that watch to this folder.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable)

_SHARED_SOURCE = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


class _Cache(FunctionCache):
    """Numba's own stops the program if its files are damaged or the disk is full."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy included, which doubles a short command's time."""
        try:
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, without fast-math, so that results never depend on how a loop is split."""
    function.__qualname__ += f"_{_SHARED_SOURCE:08x}"  # The cache file is named after it.
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder can be written, as in a read-only container: each run compiles.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A helper that only kernels call. It may take and return vectors, and must not allocate."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", no_rewrites=True, **options)(function))
