"""A Numba type for 16 floats, which LLVM maps to AVX-512, AVX2 or NEON registers.

Numba's auto-vectoriser does not keep a block of sums in registers, and a matrix product needs that.
Loads and stores take a flat index into a C-contiguous array and are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from wakeheads.compiled.jit import kernel

LANES = 16
Vector = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_HALVES = ir.VectorType(ir.HalfType(), LANES)
_INT32 = ir.IntType(32)
_INTS = ir.VectorType(_INT32, LANES)


def padded(width: int) -> int:
    """The smallest whole number of vectors' worth of floats that holds `width`."""
    return -(-width // LANES) * LANES


def pad_columns(array: np.ndarray) -> np.ndarray:
    """A float32 copy whose last axis is zero-filled to whole vectors."""
    wide = np.zeros((*array.shape[:-1], padded(array.shape[-1])), np.float32)
    wide[..., : array.shape[-1]] = array
    return wide


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _holds(array: Any, dtype: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == dtype


def processor_features() -> list[str]:
    """Those that kernels are compiled for, such as "+avx2"."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return features.split(",")


def can_load_halves() -> bool:
    """Whether one instruction widens float16. Small x86 processors lack it, and the kernel would not link."""
    return not {"+f16c", "+neon"}.isdisjoint(processor_features())


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    """An array of uint16 holds float16, for which Numba has no arrays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, _FLOATS), align=4, typ=_FLOATS)

    def emit_widened(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = builder.load(address(context, builder, signature, args, _HALVES), align=2, typ=_HALVES)
        return builder.fpext(halves, _FLOATS)

    if _holds(array, types.uint16):
        return _vector(array, types.intp), emit_widened
    return (_vector(array, types.intp), emit) if _holds(array, types.float32) else None


@intrinsic
def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args, _FLOATS), align=4)

    return (types.none(array, types.intp, _vector), emit) if _holds(array, types.float32) else None


@intrinsic
def _element(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, ir.FloatType()), typ=ir.FloatType())

    return (types.float32(array, types.intp), emit) if _holds(array, types.float32) else None


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, signature, args, ir.IntType(8))
        for_reading, keep_near, is_data = _INT32(0), _INT32(2), _INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, keep_near, is_data])

    return types.none(array, types.intp), emit


def _lanewise(signature: Any, instructions: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, args: instructions(builder, *args)


@intrinsic
def _splat(_: Any, value: Any) -> Any:
    def instructions(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), scalar, _INT32(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _lanewise(_vector(types.float32), instructions)


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{LANES}f32"
    return _lanewise(_vector(a, b, c), lambda builder, *args: _call(builder, name, _FLOATS, list(args)))


@intrinsic
def _square_root(_: Any, a: Any) -> Any:
    return _lanewise(_vector(a), lambda builder, x: _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, [x]))


@intrinsic
def _at_least(_: Any, a: Any, floor: Any) -> Any:
    # Ordered this way round, a NaN in `a` survives to be reported.
    return _lanewise(
        _vector(a, floor), lambda builder, x, low: builder.select(builder.fcmp_ordered(">", low, x), low, x)
    )


@intrinsic
def _total(_: Any, a: Any) -> Any:
    def instructions(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) >= 1:
            pick = ir.VectorType(_INT32, half)
            low, high = (builder.shuffle_vector(x, x, pick(list(range(i, i + half)))) for i in (0, half))
            x = builder.fadd(low, high)
        return builder.extract_element(x, _INT32(0))

    return _lanewise(types.float32(a), instructions)


@intrinsic
def _split_exponent(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, mantissa_bits = builder.bitcast(args[0], _INTS), _INTS([23] * LANES)
        root_half = _INTS([int(np.float32(0.5**0.5).view(np.int32))] * LANES)
        exponent = builder.ashr(builder.sub(bits, root_half), mantissa_bits)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, mantissa_bits)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(exponent, _FLOATS)])

    return types.UniTuple(_vector, 2)(a), emit


@intrinsic
def _transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, at: Any, target_stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(first: int, i: int) -> Any:
            data = context.make_array(signature.args[first])(context, builder, args[first]).data
            index = builder.add(args[first + 1], builder.mul(args[first + 2], args[first + 2].type(i)))
            return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())

        rows = [builder.load(row(0, i), align=4, typ=_FLOATS) for i in range(LANES)]
        for bit in (1, 2, 4, 8):  # Swap one bit of the row number with the same bit of the lane number.
            low = _INTS([lane + LANES - bit if lane & bit else lane for lane in range(LANES)])
            high = _INTS([lane + LANES if lane & bit else lane + bit for lane in range(LANES)])
            rows = [
                builder.shuffle_vector(rows[i & ~bit], rows[i | bit], high if i & bit else low) for i in range(LANES)
            ]
        for i, value in enumerate(rows):
            builder.store(value, row(3, i), align=4)

    if _holds(source, types.float32) and _holds(target, types.float32):
        return types.none(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    """Straight to an instruction. An overload would be compiled as a function at each use."""

    @type_callable(python_operator)
    def typing(_: Any) -> Any:
        return lambda a, b: _vector if a == _vector and b == _vector else None

    @lower_builtin(python_operator, _VectorType, _VectorType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

# The signatures as kernels see them.
load: Callable[[np.ndarray, int], Vector] = _load
store: Callable[[np.ndarray, int, Vector], None] = _store
element: Callable[[np.ndarray, int], float] = _element
prefetch: Callable[[np.ndarray, int], None] = _prefetch
transpose: Callable[[np.ndarray, int, int, np.ndarray, int, int], None] = _transpose  # 16 by 16, rows in order
splat: Callable[[Any], Vector] = _splat
multiply_add: Callable[[Vector, Vector, Vector], Vector] = _multiply_add
square_root: Callable[[Vector], Vector] = _square_root
at_least: Callable[[Vector, Vector], Vector] = _at_least
total: Callable[[Vector], float] = _total
split_exponent: Callable[[Vector], tuple[Vector, Vector]] = _split_exponent  # x = m · 2^e, √½ ≤ m < √2


@kernel
def aligned_floats(count: int) -> np.ndarray:
    """Uninitialised floats that start on a cache line, so that no vector straddles two."""
    spare = np.empty(count + LANES, np.float32)
    skip = -np.int64(spare.ctypes.data) % (4 * LANES) // 4
    return spare[skip : skip + count]
