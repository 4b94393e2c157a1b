"""The compiled twin of `Sweep.over`, for a model that is linear in its parameters."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from slopewise.solvers.kernels import kernel
from slopewise.table import Array

_TILE = 32  # rows: one tile is fetched from memory while the one before it is worked on
_CACHE_LINE = 64


def _prefetching(typing: Any, address: Any) -> Any:
    """Ask for the memory at an address without waiting for it. Shuffled rows defeat the processor's own guesses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(args[0], pointer), flag(0), flag(3), flag(1)])  # to read, to keep, data

    return types.void(types.intp), emit


_prefetch: Any = intrinsic(_prefetching)


@kernel
def sweep_rows(
    x: Array, y: Array, index: Array, centre: Array, gain: Array, theta: Array, pending: Array, count: int, size: int
) -> int:
    """Descend on y - centre[0] = theta[0] + (x - centre[1:]) theta[1:], over the rows in `index`.

    `gain` is each parameter's rate over the batch `size`. `pending` and `count` hold the unfinished batch; the new
    count is returned.
    """
    k, x_at, y_at = x.shape[1], np.intp(x.ctypes.data), np.intp(y.ctypes.data)
    width = (k + 8) // 8 * 8  # whole vector registers
    z, middle = np.zeros((_TILE + 4, max(width, _TILE))), centre[1:]
    b, g, held, target = z[_TILE], z[_TILE + 1], z[_TILE + 2], z[_TILE + 3]
    for j in range(k + 1):  # assigning slices would triple the time to compile
        b[j], g[j], held[j] = theta[j], gain[j], pending[j]
    for first in range(0, len(index), _TILE):
        rows = min(_TILE, len(index) - first)
        for i in range(rows):
            at = index[first + i]
            given, row, z[i, 0], target[i] = x[at], z[i, 1:], 1.0, y[at] - centre[0]
            for j in range(k):
                row[j] = given[j] - middle[j]
        for i in range(rows):
            later = index[min(first + i + _TILE, len(index) - 1)]
            _prefetch(y_at + 8 * later)
            for offset in range(0, 8 * k, _CACHE_LINE):
                _prefetch(x_at + 8 * k * later + offset)
            row, error = z[i], target[i]
            for j in range(width):
                error -= row[j] * b[j]
            if size == 1:
                for j in range(width):
                    b[j] += error * (g[j] * row[j])
                continue
            for j in range(width):
                held[j] += error * row[j]
            count += 1
            if count == size:
                for j in range(width):
                    b[j] += g[j] * held[j]
                    held[j] = 0.0
                count = 0
    for j in range(k + 1):
        theta[j], pending[j] = b[j], held[j]
    return count
