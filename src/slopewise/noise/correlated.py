"""Generalised least squares: errors that are correlated between rows, in a way that is stated.

With covariance D R D, for the rows' own sizes D, the weighted residuals and Jacobian are multiplied by a W with
W'W = R⁻¹. That leaves ordinary least squares. The search for starts takes the rows as independent.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Adjustment, Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import Curve, stack
from slopewise.models.expression import Node
from slopewise.models.left_side import left_side_of
from slopewise.models.tape import Tape
from slopewise.noise.base import Noise
from slopewise.noise.residuals import plain_rows
from slopewise.noise.sigma import StatedSigma
from slopewise.noise.working import CurrentFit

MAX_COVARIANCE_ROWS = 5000
_SYMMETRIC = 1e-6  # of a correlation: a matrix that was written with fewer digits is still symmetric
_LEAST_PIVOT = 1e-7  # of a correlation's Cholesky factor: a smaller one is a singular matrix's rounding


class Correlated(Noise):
    couples_rows = True
    easier = ()

    @abstractmethod
    def decorrelated(self, block: Block, z: Array) -> Array:
        """W z, along the last axis."""

    @abstractmethod
    def _log_correlation(self, block: Block) -> float:
        """log|R|."""

    @property
    def adjust(self) -> Adjustment:
        return self

    def whitened(self, curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
        z = plain_rows(curve, block.x, block.y, block.w, theta, shape)
        z[:-1][~np.isfinite(z[:-1])] = 0  # as `settle`, before one row's derivative can spread to all
        return self.decorrelated(block, z)

    def concluded(self, estimates: Estimates, rows: Rows) -> tuple[Estimates, Rows]:
        """R² compares the fit with a constant under the same covariance."""
        block = rows.sample
        ones, y = self.decorrelated(block, block.weigh(np.array([np.ones(block.n), block.y])))
        ones /= lengths(ones)
        return estimates._replace(totals=(float(lengths(y - ones * (ones @ y))), float(lengths(y)))), rows

    def _log_determinant(self, block: Block) -> float:
        return super()._log_determinant(block) + self._log_correlation(block)


@dataclass(frozen=True)
class Systematic(Correlated, StatedSigma):
    """An error s that all rows share, which adds s s' to the covariance. The rows' `noise_column` is s.

    With a = s/sigma, R = I + a a' and W = I - k a a', where k = (1 - 1/sqrt(1 + a'a))/a'a. An s that follows the
    response is taken at the fitted value: at the reading it would draw the curve low (Peelle's puzzle).
    """

    systematic: Node = e.ZERO

    name = "systematic"
    asked_by = ("systematic", None)
    takes = needs = ("sigma",)

    @property
    def mean_dependent(self) -> bool:
        return super().mean_dependent or self.weights.response in e.leaves(self.systematic, "data")

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        first = self.weights.factors(block, measured, strict and not self.weights.mean_dependent, left)
        return self._with_common(block._replace(w=first, adjust=self), measured, left, strict)

    def at_fit(self, fit: CurrentFit, strict: bool, block: Block) -> Block:
        return self._with_common(super().at_fit(fit, strict, block), fit.response(block), fit.left, strict)

    def _with_common(self, block: Block, response: Array, left: Node | None, strict: bool) -> Block:
        common = stack(Tape((), [self.systematic])([*block.x, response, *block.extra]), (block.n,))[0]
        if left is not None:
            common *= left_side_of(left, self.weights.response).at(block.columns, response)[1]
        if strict and not (good := np.isfinite(common)).all():
            raise InputError(
                f"systematic has no value in {block.row_name(int(good.argmin()))}. Correct it, or exclude the row."
            )
        return block._replace(noise_column=common)

    def decorrelated(self, block: Block, z: Array) -> Array:
        a = block.weigh(np.asarray(block.noise_column))
        root = math.hypot(1, lengths(a))
        return z - (z @ a)[..., None] * (a / (root * (1 + root)))

    def _log_correlation(self, block: Block) -> float:
        return 2 * math.log(math.hypot(1, lengths(block.weigh(np.asarray(block.noise_column)))))

    @property
    def dependence(self) -> str:
        return "the stated systematic error in all rows at once"


@dataclass(frozen=True)
class Covariance(Correlated, StatedSigma):
    """The roots of the diagonal are the sigmas, and the rows' `noise_column` is their place in the matrix."""

    covariance: Node = e.ZERO
    """The column of those places."""
    correlation: Array | None = field(default=None, compare=False)
    """None in a fit that was saved without it."""
    sources: tuple[Path, ...] = ()
    _factors: dict[bytes, Array] = field(default_factory=dict, init=False, compare=False, repr=False)

    name = "covariance"
    asked_by = ("covariance", None)
    takes = ()

    @property
    def matrix(self) -> Array | None:
        return self.correlation

    @property
    def files(self) -> Sequence[Path]:
        return self.sources

    @property
    def is_complete(self) -> bool:
        return self.correlation is not None

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        block = super().prepared(block, measured, left, strict)
        block = block._replace(noise_column=block.columns[self.covariance.value])
        if strict and block.n:
            self._factor(block)
        return block

    def _factor(self, block: Block) -> Array:
        """Cholesky's, of these rows."""
        from scipy.linalg.lapack import dpotrf

        assert self.correlation is not None
        places = np.asarray(block.noise_column).astype(np.intp)
        if (key := places.tobytes()) not in self._factors:
            lower, failed = dpotrf(self.correlation[np.ix_(places, places)], lower=True)
            weak = np.flatnonzero(lower.diagonal() < _LEAST_PIVOT)
            if failed or len(weak):
                row = block.row_name(failed - 1 if failed else weak[0])
                raise InputError(
                    f"The covariance is not positive definite: with the rows before it, {row} "
                    "would have no variance of its own, or less than none. Check that row of the matrix."
                )
            self._factors.clear()
            self._factors[key] = lower
        return self._factors[key]

    def decorrelated(self, block: Block, z: Array) -> Array:
        from scipy.linalg import solve_triangular

        return solve_triangular(
            self._factor(block), z.reshape(-1, block.n).T, lower=True, check_finite=False
        ).T.reshape(z.shape)

    def _log_correlation(self, block: Block) -> float:
        return 2 * float(np.log(self._factor(block).diagonal()).sum())

    @property
    def assumptions(self) -> str:
        return ", and no error in x"

    @property
    def dependence(self) -> str:
        return "the stated covariance of the rows, not rescaled"


def split_covariance(matrix: Any) -> tuple[Array, Array]:
    """The sigmas and the correlation."""
    try:
        shape = np.shape(matrix)
        if len(shape) == 2 and max(shape) > MAX_COVARIANCE_ROWS:
            raise InputError(
                f"The covariance has {max(shape):,} rows, and the limit is {MAX_COVARIANCE_ROWS:,}. "
                "For more, use systematic or noise='serial'."
            )
        matrix = np.array(matrix, dtype=float)
    except (TypeError, ValueError) as error:
        raise error if isinstance(error, InputError) else InputError("covariance takes a matrix of numbers.") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
        raise InputError(
            f"The covariance has shape {matrix.shape}. Give a square matrix, with a row and a column for each row of "
            "the data, and no numbers as its header or index. For variances alone, give their roots as sigma."
        )
    if not (good := np.isfinite(matrix).all(axis=1) & (matrix.diagonal() > 0)).all():
        raise InputError(
            f"The covariance is not positive definite: its row {good.argmin()}, counting from 0, lacks a value or "
            "has a variance that is not above zero. Correct that row."
        )
    sigma = np.sqrt(matrix.diagonal())
    matrix /= np.outer(sigma, sigma)
    if (uneven := np.abs(matrix - matrix.T) > _SYMMETRIC).any():
        i, j = np.argwhere(uneven)[0]
        raise InputError(
            f"The covariance is not symmetric: row {i}, column {j} differs from row {j}, column {i}, counting from 0. "
            "Give the whole matrix."
        )
    return sigma, (matrix + matrix.T) / 2
