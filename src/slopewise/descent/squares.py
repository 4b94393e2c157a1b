"""The least-squares cost, J = sum(weight * (y - prediction)^2) / 2n, as an objective for any model."""

import math
from abc import abstractmethod
from functools import partial

import numpy as np

from slopewise.algebra import factor as f
from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.data.rows import Rows
from slopewise.descent.objective import ByRows, Objective, Point
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.curve import Curve, Shape
from slopewise.noise.residuals import curve_rows, pieces, response_totals

_SQUARABLE = 1e130  # a response further than this from 1 has a cost that float64 cannot follow to its minimum
_SOLVER_ROUNDING = 1e-13  # of the response about its mean: how well the minimum itself is known
_PIECE_ROWS = 1 << 14  # with their Jacobian, these stay in cache
_MAP_ROWS = 1000  # enough to draw contours from
_MAP_CELLS = 1 << 17


class Squares(Objective):
    """An objective whose coordinates may be better conditioned than the model's own parameters.

    With `dispersion_known`, the weights are 1/sigma² and state the scatter.
    """

    shape: Shape

    def __init__(self, data: Rows, best: Estimates | None, dispersion_known: bool) -> None:
        self.data, self.best = data, best
        self.totals = about_mean, about_zero = (best and best.totals) or response_totals(data)
        n = data.summary.n
        if about_zero and not 1 / _SQUARABLE < about_zero < _SQUARABLE:
            raise InputError(
                f"The values of {data.layout.y.name!r} are too {'large' if about_zero > 1 else 'small'} for their "
                "squared errors to be held. Express them in other units."
            )
        self.rounding = (_SOLVER_ROUNDING * about_mean + 4 * f.EPS * about_zero) / math.sqrt(n)
        self.standard_error = best.residual_norm / math.sqrt(n * (n - best.rank)) if best and n > best.rank else 0.0
        if best and dispersion_known:
            self.standard_error = 1 / math.sqrt(n)
        self.lowest = best.residual_norm**2 / (2 * n) if best else 0.0

    def from_params(self, params: Array) -> Array:
        return params

    def to_params(self, thetas: Array) -> Array:
        """One row a point."""
        return thetas

    def gradient(self, point: Point) -> Array:
        """Of the cost, along the model's own parameters."""
        return -point.negative_gradient

    def estimates(self, theta: Array) -> Estimates:
        """The curve at a point, to predict from. Only a minimum has a covariance and a residual norm."""
        none = np.zeros((0, 0))
        return Estimates(self.shape, theta, none, {}, none, math.nan, totals=self.totals)

    @abstractmethod
    def costs(self, params: Array) -> Array:
        """The cost for each row of parameter values, closely enough to draw."""

    @abstractmethod
    def hessian_factor(self, start: Array) -> Array:
        """`curvature` in the model's own parameters, at the minimum or, if there is none, at `start`."""


class Nonlinear(Squares, ByRows):
    """Each point takes a pass over the rows."""

    def __init__(self, curve: Curve, data: Rows, best: Estimates | None, dispersion_known: bool) -> None:
        super().__init__(data, best, dispersion_known)
        self.shape = self.curve = curve
        self._best_residuals = data.sample.weigh(best.residuals(data.sample)) if best and not data.is_sampled else None

    @np.errstate(all="ignore")
    def at(self, theta: Array) -> Point:
        best = self.best
        if not self.data.is_sampled:
            sums = _sums(self.curve, theta, self.data.sample, self._best_residuals)
        else:
            sums = self.data.reduce(partial(_block_sums, self.curve, theta, best and (best.shape, best.theta)))
        means = sums / self.data.summary.n
        return Point(theta, means.item(-2) / 2, means[:-2], math.sqrt(means.item(-1)))

    def curvature(self, theta: Array) -> Array:
        r = self.data.reduce(partial(_r_factor, self.curve, theta), f.merge_r_factors)
        return r / math.sqrt(self.data.summary.n)

    def score(self, block: Block, theta: Array) -> Array:
        return _sums(self.curve, theta, block, None)[:-2]

    @np.errstate(all="ignore")
    def costs(self, params: Array) -> Array:
        rows = self.data.sample
        rows = rows.take(spread_over(rows.n, _MAP_ROWS))
        target = rows.y
        if self.best and rows.n < self.data.summary.n:  # a sample's own noise would move the minimum
            target = target - self.best.residuals(rows)
        groups = np.array_split(params, len(params) * rows.n // _MAP_CELLS + 1)
        residuals = (rows.weigh(target - self.curve.values(rows.x, group, rows.n)) for group in groups)
        costs = np.concatenate([np.vecdot(residual, residual) for residual in residuals]) / (2 * rows.n)
        return costs if target is rows.y else costs + self.lowest

    def hessian_factor(self, start: Array) -> Array:
        return self.curvature(
            np.array([self.best.with_bounded[name] for name in self.curve.names]) if self.best else start
        )


def stable_rate(hessian_factor: Array) -> float:
    """2 over the top eigenvalue of the curvature. Above it, each batch step overshoots by more than it mends."""
    top = float(np.linalg.norm(hessian_factor, 2)) if hessian_factor.size else 0.0
    return 2 / top / top if top else math.inf


@np.errstate(all="ignore")
def stable_rate_by_rows(full_rate: float, curve: Curve, params: Array, data: Rows, batch_size: int) -> float:
    """`stable_rate` for batches drawn without replacement, given that of all the rows at once.

    One row curves the cost by its squared gradient, and the steepest row can be far steeper than their mean. A batch
    lies between the two, by the "expected smoothness" of Gower and others (2019). Of many rows, the steepest is sought
    among a sample and the extremes.
    """
    rows, n = data.sample_and_extremes, data.summary.n
    if batch_size >= n:
        return full_rate
    steepest = float(np.square(rows.weigh(curve.gradient(rows.x, params, rows.n))).sum(axis=0).max())
    share = (n - batch_size) / (batch_size * (n - 1))
    curvature = share * steepest + (1 - share) * (2 / full_rate if full_rate else math.inf)
    return 2 / curvature if curvature else math.inf


def _sums(curve: Curve, theta: Array, block: Block, best_residuals: Array | None) -> Array:
    """The score of each parameter, the sum of squared residuals, and their squared distance from the best fit's."""
    z = curve_rows(curve, block, list(theta), (block.n,))
    f.settle(z[:-1])
    apart = z[-1] if best_residuals is None else z[-1] - best_residuals
    return np.append(z.dot(z[-1]), apart.dot(apart))


@np.errstate(all="ignore")
def _block_sums(curve: Curve, theta: Array, best: tuple[Shape, Array] | None, block: Block) -> Array:
    total = np.zeros(len(theta) + 2)
    for piece in pieces(curve, block, _PIECE_ROWS):
        residuals = piece.weigh(piece.y - best[0].values(piece.x, best[1], piece.n)) if best else None
        total += _sums(curve, theta, piece, residuals)
    return total


def _r_factor(curve: Curve, theta: Array, block: Block) -> Array:
    parts = pieces(curve, block, _PIECE_ROWS)
    return f.r_factor(piece.weigh(curve.gradient(piece.x, theta, piece.n)) for piece in parts)
