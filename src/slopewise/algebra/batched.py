"""Many small least-squares systems at once. The batch is the last axis of every matrix."""

from collections.abc import Mapping

import numpy as np

from slopewise.algebra.factor import settle
from slopewise.columns import Array

Box = tuple[Array, Array]
"""The low and the high bound of each parameter."""

_BATCH_CELLS = 1 << 17  # a megabyte of rows: with its temporaries it stays in a core's cache
_SAFE = 1e250
_LEAST_PIVOT = 1e-14  # of its diagonal: below this a column is a combination of those before it, to rounding


def box_of(bounds: Mapping[str, tuple[float, float]], names: tuple[str, ...]) -> Box | None:
    if not any(name in bounds for name in names):
        return None
    low, high = np.array([bounds.get(name, (-np.inf, np.inf)) for name in names], dtype=float).T
    return low, high


def on_bounds(theta: Array, box: Box | None) -> Array:
    """`theta` is parameters by batch."""
    return np.zeros(theta.shape, bool) if box is None else (theta <= box[0][:, None]) | (theta >= box[1][:, None])


def grams(z: Array) -> tuple[Array, Array]:
    """For z of m rows by B systems by n values: each Z Z', and what each row was divided by to keep it finite.

    The last row is the residual. It is never scaled, and NaN in it spreads. NaN in another row counts as 0.
    """
    gram, size = _products(z), np.ones(z.shape[:2])
    squares = gram.diagonal()[:, :-1]
    if squares.size and not (squares.max() < _SAFE and squares.min() > 1 / _SAFE):
        odd = np.flatnonzero(~((squares < _SAFE) & (squares > 1 / _SAFE)).all(axis=1))
        part = z[:, odd]
        largest = np.abs(settle(part[:-1])).max(axis=2)
        size[:-1, odd] = largest = np.where(largest > 0, largest, 1.0)
        part[:-1] /= largest[:, :, None]
        gram[:, :, odd] = _products(part)
    return gram, size


def _products(z: Array) -> Array:
    m, count = z.shape[:2]
    if count * m * m < 256:
        return np.vecdot(z[:, None], z)
    if m > 6:
        return (z.transpose(1, 0, 2) @ z.transpose(1, 2, 0)).transpose(1, 2, 0).copy()
    gram = np.empty((m, m, count))
    for i in range(m):
        gram[i, i:] = gram[i:, i] = np.vecdot(z[i], z[i:])
    return gram


def eliminate(system: Array, count: int, frozen: Array | None = None) -> Array:
    """Gauss-Jordan on the first `count` unknowns, in place.

    Their rows then hold their solution for each later column, and the rest holds the system that remains. An unknown
    that is `frozen`, or that the others make redundant, gets 0.
    """
    floor = _LEAST_PIVOT * system.diagonal()[:, :count].T
    if frozen is not None:
        floor[frozen] = np.inf
    for k in range(count):
        pivot = system[k, k]
        row = system[k, k + 1 :] / np.where(pivot > floor[k], pivot, np.inf)
        system[:, k + 1 :] -= system[:, k, None] * row
        system[k, k + 1 :] = row
    return system


def runs(count: int, cells: int) -> list[slice]:
    """Runs of `count` systems, each of so many cells, that fit the cache."""
    size = max(1, _BATCH_CELLS // cells)
    return [slice(i, i + size) for i in range(0, count, size)]
