"""Generalised least squares for a correlation exp(-distance/length) along x, with the length estimated by REML.

Such errors are a Markov process: in the order of x, each is rho times the last plus a new part of variance 1 - rho². So
whitening is one subtraction a row. The length maximises the restricted likelihood of the fit as linearised at its
current estimates, and the two are found in turn until they agree.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.algebra.factor import by_svd, cross, lengths, r_factor, settle
from slopewise.columns import Array
from slopewise.data.block import Block, name_rows
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.models.model import Model
from slopewise.noise.base import Noise
from slopewise.noise.correlated import Correlated
from slopewise.noise.normal import Normal
from slopewise.noise.working import CurrentFit

_SHORTEST = 0.05  # of the least gap: rho is then 2e-9
_LONGEST = 100.0  # of the span of x: the errors are then a random walk, whose level the data cannot show
_STEP = 0.7  # of the logarithm of the length, on the grid that brackets the best
_SETTLED = 1e-6  # likewise: a flat optimum is not found more closely
_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Serial(Correlated, Normal):
    along: int = 0
    """Which x."""
    length: float = 0.0
    gap: float = 1.0
    """The median."""

    name = "serial"
    asked_by = ("noise", "serial")
    own_parameters = 2
    correctable = False
    outlier_remedy = ""
    what_is_iterated = "The correlation of the rows"

    def tied_to(self, layout: Layout, model: Model) -> Noise:
        if layout.ordering is None:
            raise InputError(
                f"{self.option} needs the rows to have an order: one numeric x or, among several, one that holds dates "
                "or is named time. Choose such an x."
            )
        return replace(self, along=layout.ordering)

    @property
    def rho(self) -> float:
        return math.exp(-self.gap / self.length) if self.length else 0.0

    @property
    def reweights(self) -> bool:
        return True

    def _neighbours(self, block: Block) -> tuple[Array | slice, Array]:
        """The order of x, and the gaps in it."""
        x = block.x[self.along]
        gaps = np.diff(x)
        order = slice(None) if (gaps > 0).all() else x.argsort(kind="stable")
        return order, gaps if isinstance(order, slice) else np.diff(x[order])

    def decorrelated(self, block: Block, z: Array) -> Array:
        if not self.length:
            return z
        order, gaps = self._neighbours(block)
        whitened = np.empty(z.shape)
        whitened[..., order] = _innovations(z[..., order], gaps / self.length)
        return whitened

    def _log_correlation(self, block: Block) -> float:
        return _log_determinant(self._neighbours(block)[1] / self.length) if self.length else 0.0

    def updated(self, fit: CurrentFit, rows: Rows) -> tuple[Noise, Rows]:
        _, rows = super().updated(fit, rows)
        block = rows.sample
        order, gaps = self._neighbours(block)
        if not gaps.all():
            tied = block.take(np.arange(block.n)[order][gaps.argmin() + np.arange(2)])
            raise InputError(
                f"{self.option} cannot take {name_rows(tied.rows, tied.places)}, which have the same x: their errors "
                "would have to be equal. Average the replicates, or leave noise out, which corrects the errors for "
                "drift."
            )
        jacobian = block.weigh(settle(fit.shape.gradient(block.x, fit.theta, block.n)))
        basis = by_svd(r_factor([jacobian]), _RANK_TOLERANCE).cov_factor.T @ jacobian
        r = fit.residuals(block)
        noise = self
        if block.n > len(basis) + 1 and r.any():
            length = _best_length(np.vstack([basis, r / lengths(r)])[:, order], gaps)
            if not self.length or abs(math.log(length / self.length)) > _SETTLED:
                noise = replace(self, length=length, gap=float(np.median(gaps)))
        return noise, rows.map(noise._adjusted)

    def _adjusted(self, block: Block) -> Block:
        return block._replace(adjust=self)

    def at_fit(self, fit: CurrentFit, strict: bool, block: Block) -> Block:
        return self._adjusted(super().at_fit(fit, strict, block))

    @property
    def dependence(self) -> str:
        return "a correlation between rows that falls exponentially with their distance"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        return [
            *super().quality(estimates, dof, unit, discounted),
            f"Neighbouring rows correlate by {general(round(self.rho, 6), 3)}",
        ]


def _innovations(z: Array, distances: Array) -> Array:
    """`distances` are in correlation lengths."""
    new = z.copy()
    new[..., 1:] -= np.exp(-distances) * z[..., :-1]
    new[..., 1:] /= np.sqrt(-np.expm1(-2 * distances))
    return new


def _log_determinant(distances: Array) -> float:
    return float(np.log(-np.expm1(-2 * distances)).sum())


def _restricted_deviance(z: Array, gaps: Array, log_length: float) -> float:
    """See `scatter/reml.py`."""
    distances = gaps / math.exp(log_length)
    gram = cross(_innovations(z, distances))
    of_basis, of_all = (np.linalg.slogdet(each)[1] for each in (gram[:-1, :-1], gram))
    return _log_determinant(distances) + of_basis + (z.shape[1] - len(z) + 1) * (of_all - of_basis)


def _best_length(z: Array, gaps: Array) -> float:
    from scipy.optimize import minimize_scalar

    deviance = partial(_restricted_deviance, z, gaps)
    ends = math.log(_SHORTEST * gaps.min()), math.log(_LONGEST * gaps.sum())
    grid = np.linspace(*ends, math.ceil((ends[1] - ends[0]) / _STEP))
    best = int(np.nanargmin(list(map(deviance, grid))))
    if best in (0, len(grid) - 1):
        return math.exp(grid[best])
    step = grid[1] - grid[0]
    found = minimize_scalar(
        lambda shift: deviance(grid[best] + shift), bounds=(-step, step), options={"xatol": _SETTLED / 10}
    )
    return math.exp(grid[best] + found.x)
