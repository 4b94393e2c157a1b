"""Factor a design or a Jacobian: by Cholesky where that loses nothing, else by QR, with its rank."""

import math
from collections.abc import Iterable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array

EPS = float(np.finfo(float).eps)
_MOST_INFLATION = 1e5  # Cholesky's covariance is off by about EPS times this: ten digits remain
_NULL_SHARE = 1e-6  # a parameter with more than this of itself in the null space is undetermined
_DIRECT_INVERSE = 32


class Factor(NamedTuple):
    """For a matrix A, one column a parameter: (A'A)^-1 = L L' for the `cov_factor` L, outside the `null` space."""

    cov_factor: Array
    column_norms: Array
    """Of A's columns."""
    inflation: float
    """The largest variance inflation factor: about the square of the condition number of the scaled A."""
    null: Array | None = None
    left: Array | None = None
    """From a QR: cov_factor @ left is the pseudo-inverse of its R."""

    @property
    def contraction(self) -> float:
        """The share of an error that survives one correction through this factor."""
        return 4 * EPS * (self.inflation if self.left is None else math.sqrt(self.inflation))


def cross(z: Array) -> Array:
    """Z Z', for a matrix or a stack of them."""
    if z.ndim > 2:
        return z @ z.mT if z.shape[-2] > 5 else np.vecdot(z[:, :, None], z[:, None])
    if z.size < 4096 or len(z) > 16:
        return z.dot(z.T)
    # BLAS's symmetric product is slow on a few long rows; leaving one row out makes it a general one.
    gram = np.empty((len(z), len(z)))
    gram[1:] = z[1:].dot(z.T)
    gram[0, 1:], gram[0, 0] = gram[1:, 0], z[0].dot(z[0])
    return gram


def by_cholesky(gram: Array, most_inflation: float = _MOST_INFLATION) -> Factor | None:
    """None unless the matrix behind `gram` is well conditioned."""
    try:
        cov_factor = _inverse_cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    squares = gram.diagonal()
    inflation = max((np.vecdot(cov_factor, cov_factor) * squares).tolist(), default=1.0)
    return Factor(cov_factor, np.sqrt(squares), inflation) if inflation <= most_inflation else None


def _inverse_cholesky(gram: Array) -> Array:
    """The inverse of the upper Cholesky factor.

    NumPy has no triangular solve, but the factor of [[gram, I], [I, huge]] holds that inverse below the first block.
    """
    p = len(gram)
    if p <= _DIRECT_INVERSE:
        bordered = _border(p).copy()
        bordered[:p, :p] = gram
        return np.linalg.cholesky(bordered)[p:, :p]
    h, cov_factor = p // 2, np.zeros(gram.shape)
    first = cov_factor[:h, :h] = _inverse_cholesky(gram[:h, :h])
    across = first.T @ gram[:h, h:]
    second = cov_factor[h:, h:] = _inverse_cholesky(gram[h:, h:] - across.T @ across)
    cov_factor[:h, h:] = -(first @ across) @ second
    return cov_factor


@cache
def _border(p: int) -> Array:
    return np.kron([[0, 1], [1, 1e300]], np.eye(p))


def r_factor(pieces: Iterable[Array]) -> Array:
    """R of the tall matrix whose transposed runs of rows are `pieces`."""
    return reduce(merge_r_factors, (_r_of(piece.T) for piece in pieces))


def merge_r_factors(a: Array, b: Array) -> Array:
    return _r_of(np.vstack([a, b]))


def _r_of(tall: Array) -> Array:
    return np.asarray(np.linalg.qr(tall, mode="r"))


def by_svd(r: Array, tolerance: float, noise: Array | None = None) -> Factor:
    """Rank is decided on columns of unit length, so units never matter. `noise` is each column's own rounding."""
    norms = lengths(r.T)
    size = np.where(norms > 0, norms, 1.0)
    left, singular, right = np.linalg.svd(r / size)
    singular = np.pad(singular, (0, len(right) - len(singular)))
    floor = tolerance if noise is None else np.maximum(tolerance, np.minimum(lengths(right * (noise / size)), 1e-6))
    kept = singular > floor
    return Factor(
        right[kept].T / singular[kept] / size[:, None],
        size,
        float(singular[kept].min(initial=1.0)) ** -2,
        None if kept.all() else right[~kept].T / size[:, None],
        left[:, np.flatnonzero(kept)].T,
    )


def lengths(rows: Array) -> Array:
    """The length of each row, safe from overflow."""
    if rows.shape[-1] < 16:
        return np.hypot.reduce(rows, axis=-1, initial=0.0)
    size = np.abs(rows).max(axis=-1, keepdims=True)
    scaled = rows / np.where(size > 0, size, 1.0)
    return np.sqrt(np.vecdot(scaled, scaled)) * size[..., 0]


def moved_by(null: Array, unit_errors: Array) -> Array:
    """Which quantities change along the null space, given how far each could change in any direction."""
    return lengths(null) > _NULL_SHARE * unit_errors


def settle(jacobian: Array) -> Array:
    """Give undefined derivatives their limit, in place.

    Where a curve has a value and its derivative comes out as 0 times infinity (x^b at x = 0, the far tail of a
    sigmoid), the curve is flat in that parameter.
    """
    jacobian[~np.isfinite(jacobian)] = 0
    return jacobian
