"""The objective of a model that is linear in its parameters. One pass over the rows gives the cost everywhere."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from slopewise.algebra import compiled
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.descent.epoch import Epoch, Schedule, order, shuffled
from slopewise.descent.objective import Point
from slopewise.descent.squares import Squares
from slopewise.estimates import Estimates
from slopewise.models.design import Basis

_BATCH_SECONDS = 3e-6  # what NumPy takes for one small batch
_UNCORRELATED = 2.0  # up to this condition number of the correlations, scaling each column alone is enough
_IN_PLACE_ROWS = 1 << 16


class Quadratic(Squares):
    """J = lowest + |R (theta - best)|^2 / 2.

    The coordinates are the model's own parameters or, if `shifted`, the coefficients of the centred design, in which
    calendar years and high powers keep their digits.
    """

    quadratic = True

    def __init__(self, data: Rows, best: Estimates, shifted: bool, dispersion_known: bool) -> None:
        super().__init__(data, best, dispersion_known)
        centred = best.shape
        assert isinstance(centred, Basis)
        design = self.design = centred.design
        raw = Basis(design, [0.0] * len(centred.centre), [1.0] * len(centred.scale))
        placed = np.zeros((design.height - 1, len(design.names)))
        placed[design.rows, range(len(design.names))] = design.multipliers
        centring = (raw.change_from(centred)[:-1, :-1] @ placed)[design.active]
        self.shifted, self._centring = shifted, centring
        self._best = best.theta[design.active]
        factor = _inverse_cholesky(best, design.active, centring) / math.sqrt(data.summary.n)
        self._param_factor = factor @ centring
        self._factor = factor if shifted else self._param_factor
        self._target = factor @ self._best
        self.shape: Basis = centred.of_inputs() if shifted else raw
        self._lift = np.eye(design.height - 1)[:, design.active] if shifted else placed
        """Carries theta to the coefficients of the basis's rows."""

    def at(self, theta: Array) -> Point:
        residual = self._factor.dot(self._best - theta) if self.shifted else self._target - self._factor.dot(theta)
        squared = float(residual.dot(residual))
        return Point(theta, self.lowest + squared / 2, residual.dot(self._factor), math.sqrt(squared))

    def curvature(self, theta: Array) -> Array:
        return self._factor

    def from_params(self, params: Array) -> Array:
        return self._centring @ params if self.shifted else params

    def to_params(self, thetas: Array) -> Array:
        return self.shape.to_params(self._lift @ thetas.T).T if self.shifted else thetas

    def gradient(self, point: Point) -> Array:
        return -(point.negative_gradient @ self._centring if self.shifted else point.negative_gradient)

    def estimates(self, theta: Array) -> Estimates:
        return super().estimates(self._lift @ theta)

    @np.errstate(all="ignore")
    def costs(self, params: Array) -> Array:
        residual = self._target - params @ self._param_factor.T
        return self.lowest + np.vecdot(residual, residual) / 2

    def hessian_factor(self, start: Array) -> Array:
        return self._param_factor

    def epoch(self, point: Point, scale: Array | None, schedule: Schedule, rng: np.random.Generator) -> Array:
        compiled.could_have_saved(_BATCH_SECONDS * self.data.summary.n / schedule.batch_size)
        compiled.reconsider()  # this saving is still ahead
        theta = point.theta
        if (in_place := self._in_place) is not None:
            return self._epoch_in_place(theta, *in_place, schedule, rng)
        # The epoch finds the move u from theta, on rows that are scaled and hold the errors at theta.
        scale = np.eye(len(theta)) if scale is None else scale
        coefficients, lift = self._lift @ theta, self._lift @ scale
        centre = np.zeros(1 + len(theta))
        kernel = _kernel()
        drifts = schedule.balanced and self.data.in_fixed_order
        epoch = Epoch(centre.copy(), schedule, np.r_[0.0, np.ones(len(theta))])
        for block in shuffled(self.data, rng):
            z = block.weigh(self.shape.matrix(block.x, block.y))
            x = z[:-1].T @ lift
            errors = z[-1] - coefficients @ z[:-1]
            drift = np.r_[0.0, errors @ x - block.n * point.negative_gradient @ scale] if drifts else None
            with epoch.cancelling(drift):
                _advance(epoch, kernel, (x, errors, np.arange(block.n)), centre)
        return theta + scale @ epoch.finish()[1:]

    @cached_property
    def _in_place(self) -> tuple[Block, Array, Array] | None:
        """The caller's own matrix and each column's mean and precision, if an epoch can read it row by row."""
        raw, design, k = self.data.as_given(), self.design, len(self.design.bases)
        if raw is None or not isinstance(raw.x, np.ndarray) or raw.x.dtype != float or not raw.x.T.flags.c_contiguous:
            return None
        plain = design.plain and design.intercept and not design.powers and not self.shape.scaled and k == len(raw.x)
        if not (plain and set(design.multipliers) == {1}):
            return None
        if not self.shifted:
            return raw, np.zeros(k), np.ones(k)
        gram = self._factor.T @ self._factor
        mean = gram[0, 1:]
        covariance = gram[1:, 1:] - np.outer(mean, mean)
        variance = covariance.diagonal()
        if len(self._factor) <= k or not variance.min() > 0:
            return None
        spectrum = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variance, variance)))
        return (raw, mean, 1 / variance) if spectrum[-1] <= _UNCORRELATED * spectrum[0] else None

    def _epoch_in_place(
        self, theta: Array, raw: Block, mean: Array, precision: Array, schedule: Schedule, rng: np.random.Generator
    ) -> Array:
        b, kernel = self._lift @ theta, _kernel()
        level = b[0] + b[1:] @ mean  # taken off y, so that small moves of a large intercept are not rounded away
        centre = np.r_[level, mean + self.shape.centre[:-1]]
        epoch = Epoch(np.r_[0.0, b[1:]], schedule, np.r_[1.0, precision])
        x, y = np.asarray(raw.x).T, np.ascontiguousarray(raw.y, float)
        for index in order(raw.n, _IN_PLACE_ROWS, rng):
            _advance(epoch, kernel, (x, y, index), centre)
        b = epoch.finish()
        b[0] += level - b[1:] @ mean
        return b @ self._lift


def _inverse_cholesky(best: Estimates, active: slice, centring: Array) -> Array:
    """R with R'R = Z Z', for the centred design Z: it undoes the covariance factor and ignores its null space."""
    both = best.cov_factor[active] if best.null is None else np.hstack([best.cov_factor[active], centring @ best.null])
    size = lengths(both)
    return np.linalg.inv(both / size[:, None])[: best.rank] / size


def _kernel() -> Any:
    if not compiled.if_worth_loading():
        return _sgd_rows
    from slopewise.descent.kernels import sgd_rows

    return sgd_rows


def _advance(epoch: Epoch, kernel: Any, rows: tuple[Array, Array, Array], centre: Array) -> None:
    size = epoch.schedule.batch_size
    arrays = map(compiled.contiguous, (*rows, centre, epoch.metric * (epoch.schedule.rate / size)))
    epoch.count = kernel(*arrays, epoch.theta, epoch.pending, epoch.count, size)


def _sgd_rows(
    x: Array, y: Array, index: Array, centre: Array, rates: Array, theta: Array, pending: Array, count: int, size: int
) -> int:
    """`kernels.sgd_rows` in NumPy."""
    epoch = Epoch(theta, Schedule(size, size), rates)
    epoch.pending, epoch.count = pending, count
    z = np.column_stack([np.ones(len(index)), x[index] - centre[1:]])
    epoch.over(len(index), partial(_score, z, y[index] - centre[0]))
    return epoch.count


def _score(z: Array, y: Array, rows: slice, theta: Array) -> Array:
    batch = z[rows]
    return (y[rows] - batch.dot(theta)).dot(batch)
