"""Block kernels compiled by Numba. Each has a NumPy twin, and the tests hold the two equal to rounding."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from slopewise.columns import Array

CACHE_LINE = 64
_TILE = 128  # rows: a tile of the design stays in the first-level cache


def _prefetching(typing: Any, address: Any) -> Any:
    """Ask for the memory at an address without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(args[0], pointer), flag(0), flag(3), flag(1)])  # to read, to keep, data

    return types.void(types.intp), emit


prefetch: Any = intrinsic(_prefetching)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile without the GIL and with vectorised sums. NaN still spreads, which is how missing values show."""
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable cache folder
        return numba.njit(**options)(function)


@kernel
def add_gram(x: Array, y: Array, w: Array, by_rows: bool, centre: Array, powers: Array, gram: Array) -> None:
    """Add Z Z' to `gram`, for the weighted matrix of `Basis.matrix`. `x` is n by k if `by_rows`, else k by n."""
    m, k, n = len(gram), len(centre) - 1, len(y)
    padded = (m + 3) // 4 * 4
    z, total = np.zeros((padded, _TILE + 8)), np.zeros((padded, padded))
    start, lines = np.intp(x.ctypes.data), 8 * k * _TILE // CACHE_LINE // (padded * (padded + 4) // 16) + 1
    for first in range(0, n, _TILE):
        count = min(_TILE, n - first)
        z[0, :count] = 1.0
        for j in range(k + 1):
            row, middle = z[j + 1 if j < k else m - 1], centre[j]
            if by_rows and j < k:
                rows = x[first : first + count]
                for i in range(count):
                    row[i] = rows[i, j] - middle
            else:
                column = x[j, first : first + count] if j < k else y[first : first + count]
                for i in range(count):
                    row[i] = column[i] - middle
        for j in range(len(powers)):
            row, a, b = z[powers[j, 0]], z[powers[j, 1]], z[powers[j, 2]]
            for i in range(count):
                row[i] = a[i] * b[i]
        if len(w):
            weights = w[first : first + count]
            for j in range(m):
                row = z[j]
                for i in range(count):
                    row[i] *= weights[i]
        ahead = start + 8 * k * (first + count)
        for p in range(0, m, 2):
            for q in range(p // 4 * 4, m, 4):
                for _ in range(lines if by_rows else 0):  # the next tile arrives while this one is multiplied
                    prefetch(ahead)
                    ahead += CACHE_LINE
                _add_two_by_four(z, p, q, count, total)
    for p in range(m):
        for q in range(m):
            gram[p, q] += total[min(p, q), max(p, q)]


@kernel
def line_gram(x: Array, y: Array, w: Array, centre: Array, gram: Array) -> None:
    """`add_gram` for one column, whose six sums stay in registers."""
    a, b = centre[0], centre[1]
    s = sx = sy = sxx = sxy = syy = 0.0
    for i in range(len(y)):
        one = w[i] if len(w) else 1.0
        u, v = (x[i] - a) * one, (y[i] - b) * one
        s, sx, sy, sxx, sxy, syy = s + one * one, sx + one * u, sy + one * v, sxx + u * u, sxy + u * v, syy + v * v
    for i, row in enumerate(((s, sx, sy), (sx, sxx, sxy), (sy, sxy, syy))):
        for j in range(3):
            gram[i, j] += row[j]


@kernel
def _add_two_by_four(z: Array, p: int, q: int, count: int, total: Array) -> None:
    """Eight running sums fill the vector registers, so each value is loaded once for several products."""
    a, b, c0, c1, c2, c3 = z[p], z[p + 1], z[q], z[q + 1], z[q + 2], z[q + 3]
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
    for i in range(count):
        a0, a1, a2, a3 = a0 + a[i] * c0[i], a1 + a[i] * c1[i], a2 + a[i] * c2[i], a3 + a[i] * c3[i]
        b0, b1, b2, b3 = b0 + b[i] * c0[i], b1 + b[i] * c1[i], b2 + b[i] * c2[i], b3 + b[i] * c3[i]
    for j, (upper, lower) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        total[p, q + j] += upper
        total[p + 1, q + j] += lower
