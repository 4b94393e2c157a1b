"""The compiled twin of `Sweep.over`, for a model that is linear in its parameters."""

import numpy as np

from slopewise.solvers.kernels import kernel
from slopewise.table import Array

_TILE = 64  # rows fetched together, so that their cache misses overlap


@kernel
def sweep_rows(
    x: Array, y: Array, index: Array, centre: Array, gain: Array, theta: Array, pending: Array, count: int, size: int
) -> int:
    """Descend on y - centre[0] = theta[0] + (x - centre[1:]) theta[1:], over the rows in `index`.

    `gain` is each parameter's rate over the batch `size`. `pending` and `count` hold the unfinished batch; the new
    count is returned.
    """
    k = x.shape[1]
    width = (k + 8) // 8 * 8  # whole vector registers
    z, target = np.zeros((_TILE, width)), np.zeros(_TILE)
    b, g, held = np.zeros(width), np.zeros(width), np.zeros(width)
    b[: k + 1], g[: k + 1], held[: k + 1], z[:, 0] = theta, gain, pending, 1.0
    for first in range(0, len(index), _TILE):
        rows = min(_TILE, len(index) - first)
        for i in range(rows):
            at = index[first + i]
            target[i] = y[at] - centre[0]
            for j in range(k):
                z[i, j + 1] = x[at, j] - centre[j + 1]
        for i in range(rows):
            error = target[i]
            for j in range(width):
                error -= z[i, j] * b[j]
            if size == 1:
                for j in range(width):
                    b[j] += error * (g[j] * z[i, j])
                continue
            for j in range(width):
                held[j] += error * z[i, j]
            count += 1
            if count == size:
                for j in range(width):
                    b[j] += g[j] * held[j]
                    held[j] = 0.0
                count = 0
    theta[:], pending[:] = b[: k + 1], held[: k + 1]
    return count
