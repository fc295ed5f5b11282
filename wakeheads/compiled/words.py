"""Eight bytes of a uint8 array as one little-endian integer, at any offset and without a bounds check."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wakeheads.compiled.vector import address

_WORD = ir.IntType(64)


@intrinsic
def _load_word(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, _WORD), align=1, typ=_WORD)

    return types.int64(array, types.intp), emit


@intrinsic
def _store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args, _WORD), align=1)

    return types.none(array, types.intp, types.int64), emit


load_word: Callable[[np.ndarray, int], int] = _load_word
store_word: Callable[[np.ndarray, int, int], None] = _store_word
