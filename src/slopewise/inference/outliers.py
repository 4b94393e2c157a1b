"""Rows that lie too far from the fit to belong to it, even where several hide each other.

Outliers draw the fit and swell its scatter, so none of them need stand out. The search therefore starts from the rows
that agree best, by least trimmed squares, and takes the others back in, nearest first, as Hadi and Simonoff do. Those
that are left when the nearest is still too far, by its deleted residual against the rows taken so far, are the
outliers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.inference.residual_tests import Residuals

_MOST_OUTLIERS = 20
_MOST_SHARE = 1 / 3  # of the degrees of freedom
_STRICTER = 15  # for each outlier that is not one alone: the rows left without them agree too well
_CONCENTRATIONS = 3
_STRETCHES = 6  # the starts that each leave out one run of neighbours
_LEAST_ROOM = 1e-8  # the least eigenvalue of the Gram matrix of the rows kept, which for all is 1
_TINY = 1e-30  # of the residual sum, which callers scale to 1


class _Deleted(NamedTuple):
    """The fit without some rows."""

    distances: Array
    """Of every row: its squared residual over that residual's variance, for unit scatter."""
    squares: float
    """Of the rows kept."""


def _without(rows: Residuals, out: Array) -> _Deleted | None:
    """By downdating. None if the other rows leave some parameter open."""
    q, r = rows
    gram = np.eye(q.shape[1]) - q[out].T @ q[out]
    if np.linalg.eigvalsh(gram).min(initial=1.0) < _LEAST_ROOM:
        return None
    spread = q @ np.linalg.inv(gram)
    residuals = r + spread @ (r[out] @ q[out])
    variances = 1 - np.vecdot(spread, q)
    variances[out] = 2 - variances[out]
    squares = residuals * residuals
    distances = np.where(variances > _LEAST_ROOM, squares / np.maximum(variances, _LEAST_ROOM), 0)
    return _Deleted(distances, float(np.delete(squares, out).sum()))


def _farthest(deleted: _Deleted, count: int) -> Array:
    return np.argpartition(-deleted.distances, count - 1)[:count]


def _trimmed(rows: Residuals, along: Array, count: int) -> Array | None:
    """The `count` rows without which the rest fit best, from a few starts."""
    order = np.lexsort((rows.r, along))
    best, least = None, math.inf
    firsts = np.linspace(0, len(order) - count, _STRETCHES).astype(np.intp)
    for out in _one_by_one(rows, count), *(order[first : first + count] for first in firsts):
        for _ in range(_CONCENTRATIONS):
            if (deleted := _without(rows, out)) is None:
                break
            if deleted.squares < least:
                best, least = out, deleted.squares
            farthest = _farthest(deleted, count)
            if set(farthest) == set(out):
                break
            out = farthest
    return best


def _one_by_one(rows: Residuals, count: int) -> Array:
    out = np.zeros(0, np.intp)
    while len(out) < count and (deleted := _without(rows, out)) is not None:
        deleted.distances[out] = -1
        out = np.r_[out, deleted.distances.argmax()]
    return out


def outliers(
    rows: Residuals, along: Array, level: float, least_variance: float = 0.0, dof: float = math.inf
) -> Sequence[int]:
    """Farthest first. The scatter is taken as no less than `least_variance`, and as known to no more than `dof`."""
    from scipy.special import stdtr

    n = len(rows.r)
    trimmed = _trimmed(rows, along, min(max(1, int(rows.dof * _MOST_SHARE)), _MOST_OUTLIERS))
    out = _one_by_one(rows, 1) if trimmed is None else trimmed
    deleted = _without(rows, out)
    while len(out) and deleted is not None:
        out, left = out[np.argsort(-deleted.distances[out])], rows.dof - len(out)
        variance = max(deleted.squares / left, least_variance, _TINY)
        p = 2 * stdtr(min(left, dof), -np.sqrt(deleted.distances[out] / variance)) * n
        hidden = min(len(out) - 1, 2) if not least_variance else 0
        if p[-1] < level / _STRICTER**hidden or (
            p[-1] < level and _each_stands_out(rows, out, level, least_variance, dof)
        ):
            return out.tolist()
        out = out[:-1]
        deleted = _without(rows, out)
    return []


def _each_stands_out(rows: Residuals, out: Array, level: float, least_variance: float, dof: float) -> bool:
    """Whether each is an outlier once those farther out are gone, with the nearer ones still in the fit."""
    from scipy.special import stdtr

    for count in range(1, len(out)):
        if (deleted := _without(rows, out[:count])) is None:
            return False
        variance = max(deleted.squares / (rows.dof - count), least_variance, _TINY)
        t = math.sqrt(deleted.distances[out[count - 1]] / variance)
        if not 2 * stdtr(min(rows.dof - count, dof), -t) * len(rows.r) < level:
            return False
    return True
