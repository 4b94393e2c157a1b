"""The compiled twin of `Epoch.over`, for a model that is linear in its parameters."""

import numpy as np

from slopewise.algebra.kernels import CACHE_LINE, kernel, prefetch
from slopewise.columns import Array

_TILE = 32  # rows: one tile is fetched from memory while the one before it is worked on


@kernel
def sgd_rows(
    x: Array, y: Array, index: Array, centre: Array, rates: Array, theta: Array, pending: Array, count: int, size: int
) -> int:
    """Descend on y - centre[0] = theta[0] + (x - centre[1:]) theta[1:], over the rows in `index`.

    `rates` holds each parameter's learning rate over the batch `size`. `pending` and `count` hold the unfinished
    batch; the new count is returned.
    """
    k, x_at, y_at = x.shape[1], np.intp(x.ctypes.data), np.intp(y.ctypes.data)
    width = (k + 8) // 8 * 8  # whole vector registers
    z, middle = np.zeros((_TILE + 4, max(width, _TILE))), centre[1:]
    b, g, held, target = z[_TILE], z[_TILE + 1], z[_TILE + 2], z[_TILE + 3]
    for j in range(k + 1):  # assigning slices would triple the time to compile
        b[j], g[j], held[j] = theta[j], rates[j], pending[j]
    for first in range(0, len(index), _TILE):
        rows = min(_TILE, len(index) - first)
        for i in range(rows):
            at = index[first + i]
            given, row, z[i, 0], target[i] = x[at], z[i, 1:], 1.0, y[at] - centre[0]
            for j in range(k):
                row[j] = given[j] - middle[j]
        for i in range(rows):
            later = index[min(first + i + _TILE, len(index) - 1)]
            prefetch(y_at + 8 * later)
            for offset in range(0, 8 * k, CACHE_LINE):
                prefetch(x_at + 8 * k * later + offset)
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
