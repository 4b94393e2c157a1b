"""QR for many small systems at once. The batch is the last axis of every matrix."""

import numpy as np

from slopewise.data.block import Block
from slopewise.models.curve import Curve, settle
from slopewise.solvers.objective import curve_rows
from slopewise.table import Array

_LOST = 1e-12  # of a column's length: what is left below this is rounding


def triangles(curve: Curve, block: Block, theta: Array, frozen: Array | None = None) -> Array:
    """For each group, R of its Jacobian with the residuals as a last column, by modified Gram-Schmidt.

    A parameter that is `frozen`, or that those before it make redundant, gets a row of zeros.
    """
    z = curve_rows(curve, block, list(theta[:, :, None]), block.y.shape)
    if not curve.operations <= {"add", "mul", "neg", "param", "data", "number"}:
        settle(z[:-1])
    r = np.zeros((len(z), *z.shape[:2]))
    for i, row in enumerate(z):
        products = np.einsum("bn,kbn->kb", row, z[i:])
        kept = products[0] > _LOST**2 * np.vecdot(r[:i, i], r[:i, i], axis=0)
        if i == len(theta):
            r[i, i] = np.sqrt(products[0])
            break
        squares = np.where(kept if frozen is None else kept & ~frozen[i], products[0], np.inf)
        r[i, i:] = products / np.sqrt(squares)
        for later, share in zip(z[i + 1 :], products[1:] / squares, strict=True):
            later -= share[:, None] * row
    return r


def inverted(r: Array) -> Array:
    """The inverse of each upper triangle: a root of the covariance. A row of zeros stays one."""
    root = np.zeros(r.shape)
    for i in reversed(range(len(r))):
        root[i, i] = 1
        root[i] -= np.einsum("kb,kjb->jb", r[i, i + 1 :], root[i + 1 :])
        root[i] /= np.where(r[i, i] > 0, r[i, i], np.inf)
    return root


def row_lengths(matrices: Array) -> Array:
    return np.sqrt(np.einsum("ijb,ijb->ib", matrices, matrices))
