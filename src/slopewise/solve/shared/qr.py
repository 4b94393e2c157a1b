"""QR for many small systems at once. The batch is the last axis of every matrix."""

import numpy as np

from slopewise.algebra import factor as f
from slopewise.algebra.batched import runs
from slopewise.algebra.factor import settle
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.models.curve import Curve
from slopewise.noise.residuals import curve_rows

_LOST = 1e-10  # of a column's length: what is left below this is rounding
_COUPLED = 1e-6  # a parameter that moves this much with an undetermined one is undetermined too


def r_factors(curve: Curve, block: Block, theta: Array, frozen: Array | None = None) -> Array:
    """For each group, R of its Jacobian with the residuals as a last column, by modified Gram-Schmidt.

    A parameter that is `frozen`, or that those before it make redundant, gets a row of zeros.
    """
    p, count = theta.shape
    r, free = np.zeros((p + 1, p + 1, count)), np.ones(theta.shape, bool) if frozen is None else ~frozen
    for run in runs(count, (p + 1) * block.y.shape[1]):
        rows = pick(block, run)
        z = curve_rows(curve, rows, list(theta[:, run, None]), rows.y.shape)
        if not np.isfinite(z[:-1]).all():
            settle(z[:-1])
        _orthogonalise(z, free[:, run], r[..., run])
    return r


def _orthogonalise(z: Array, free: Array, r: Array) -> None:
    for i, row in enumerate(z[:-1]):
        products = np.einsum("bn,kbn->kb", row, z[i:])
        kept = free[i] & (products[0] > _LOST**2 * (r[:i, i] ** 2).sum(axis=0))
        squares = np.where(kept, products[0], np.inf)
        r[i, i:] = products / np.sqrt(squares)
        z[i + 1 :] -= np.einsum("kb,bn->kbn", products[1:] / squares, row)
    r[-1, -1] = np.sqrt(np.einsum("bn,bn->b", z[-1], z[-1]))


def inverted(r: Array) -> Array:
    """The inverse of each R factor, which is a factor of the covariance. A row of zeros stays one."""
    cov_factor = np.zeros(r.shape)
    for i in reversed(range(len(r))):
        cov_factor[i, i] = 1
        cov_factor[i] -= np.einsum("kb,kjb->jb", r[i, i + 1 :], cov_factor[i + 1 :])
        cov_factor[i] /= np.where(r[i, i] > 0, r[i, i], np.inf)
    return cov_factor


def row_lengths(matrices: Array) -> Array:
    return np.sqrt(np.einsum("ijb,ijb->ib", matrices, matrices))


def schur_factor(r: Array, own: int) -> Array:
    """Z such that ZZ' is the Schur complement left by eliminating each group's first `own` parameters."""
    return r[own:, own:].swapaxes(0, 1).reshape(len(r) - own, -1)


def solve_block_arrow(r: Array, own: int, held: Array) -> tuple[Array, Array, Array]:
    """Solve groups whose later parameters are shared, without those that are `held`.

    The normal equations are block diagonal but for a border of shared parameters. The shared ones solve the Schur
    complement, and each group's own follow by back substitution.

    Returns for each group: a factor of its covariance, the Gauss-Newton step, and which parameters are undetermined.
    """
    p = len(held)
    column_norms = row_lengths(r.swapaxes(0, 1))[:-1]
    whole = f.lengths(column_norms[own:])
    pooled = f.r_factor([schur_factor(r, own)])
    pooled[:, :-1] *= ~held[own:, 0] & (f.lengths(pooled[:, :-1].T) > _LOST * whole)
    factor = f.by_svd(pooled[:, :-1], _LOST, _LOST * whole)
    assert factor.left is not None
    # A group's own parameters follow the others by `sensitivity`, which carries the shared uncertainty over to them.
    own_cov_factor = inverted(r[:own, :own])
    sensitivity = -np.einsum("ikb,kjb->ijb", own_cov_factor, r[:own])
    rank = factor.cov_factor.shape[1]
    cov_factors = np.zeros((p, *held.shape))
    cov_factors[:own, :own] = own_cov_factor
    cov_factors[own:, own : own + rank] = factor.cov_factor[:, :, None]
    cov_factors[:own, own : own + rank] = np.einsum("ikb,kj->ijb", sensitivity[:, own:-1], factor.cov_factor)
    steps = np.empty(held.shape)
    steps[own:] = (step := factor.cov_factor @ (factor.left @ pooled[:, -1]))[:, None]
    steps[:own] = np.einsum("ikb,k->ib", sensitivity[:, own:], np.r_[step, -1])
    lost = r.diagonal().T[:-1] == 0
    lost[own:] = factor.null is not None and f.moved_by(factor.null, 1 / factor.column_norms)[:, None]
    lost &= ~held
    lost[:own] |= ((np.abs(sensitivity[:, :-1]) * column_norms[:own, None] > _COUPLED * column_norms) & lost).any(
        axis=1
    )
    return cov_factors, steps, lost
