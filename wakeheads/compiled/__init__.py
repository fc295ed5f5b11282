"""What every Numba kernel shares: the decorator, a SIMD vector type and the matrix product."""

from wakeheads.compiled.jit import inline, kernel

__all__ = ["inline", "kernel"]
