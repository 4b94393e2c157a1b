"""The landscape of a model that is linear in its parameters. One pass over the rows gives the cost everywhere."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from slopewise.algebra import compiled
from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns
from slopewise.data.rows import Rows
from slopewise.descent.epoch import Pace, Sweep, order, shuffled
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
        cov_factor = _inverse_cholesky(best, design.active, centring) / math.sqrt(self.data.summary.n)
        self.shifted, self._centring, self._own_root = shifted, centring, cov_factor @ centring
        self._root, self._bottom = cov_factor if shifted else self._own_root, cov_factor @ best.theta[design.active]
        self._basis = centred.of_inputs() if shifted else raw
        self._lift = np.eye(design.height - 1)[:, design.active] if shifted else placed
        """Carries theta to the coefficients of the basis's rows."""
        self._best = best.theta[design.active]

    def at(self, theta: Array) -> Point:
        miss = self._root.dot(self._best - theta) if self.shifted else self._bottom - self._root.dot(theta)
        squared = float(miss.dot(miss))
        return Point(theta, self.lowest + squared / 2, miss.dot(self._root), math.sqrt(squared))

    def curvature(self, theta: Array) -> Array:
        return self._root

    def from_params(self, params: Array) -> Array:
        return self._centring @ params if self.shifted else params

    def to_params(self, thetas: Array) -> Array:
        return self._basis.to_params(self._lift @ thetas.T).T if self.shifted else thetas

    def gradient(self, point: Point) -> Array:
        return -(point.downhill @ self._centring if self.shifted else point.downhill)

    def values(self, x: Columns, theta: Array, n: int) -> Array:
        return self._basis.values(x, self._lift @ theta, n)

    @np.errstate(all="ignore")
    def costs(self, params: Array) -> Array:
        miss = self._bottom - params @ self._own_root.T
        return self.lowest + np.vecdot(miss, miss) / 2

    def bowl(self, start: Array) -> Array:
        return self._own_root

    def sweep(self, point: Point, scale: Array | None, pace: Pace, rng: np.random.Generator) -> Array:
        compiled.could_have_saved(_BATCH_SECONDS * self.data.summary.n / pace.batch_size)
        compiled.reconsider()  # this saving is still ahead
        kernel = _compiled() if compiled.if_worth_loading() else _sweep_rows
        theta, leans = point.theta, pace.even and self.data.in_fixed_order
        if self._in_place is not None:
            return self._sweep_in_place(theta, pace, rng, kernel)
        # The pass finds the move u from theta, on rows that are scaled and hold the errors at theta.
        scale = np.eye(len(theta)) if scale is None else scale
        coefficients, lift = self._lift @ theta, self._lift @ scale
        centre = np.zeros(1 + len(theta))
        sweep = Sweep(centre.copy(), pace, np.r_[0.0, np.ones(len(theta))])
        for block in shuffled(self.data, rng):
            z = block.weigh(self._basis.matrix(block.x, block.y))
            x, errors = z[:-1].T @ lift, z[-1] - coefficients @ z[:-1]
            with sweep.balanced(np.r_[0.0, errors @ x - block.n * point.downhill @ scale] if leans else None):
                _advance(sweep, kernel, (x, errors, np.arange(block.n)), centre)
        return theta + scale @ sweep.finish()[1:]

    @cached_property
    def _in_place(self) -> tuple[Array, Array] | None:
        """Each column's centre and gain, if a pass can read the caller's own matrix, one row after another."""
        raw, design, k = self.data.as_given(), self.design, len(self.design.bases)
        if raw is None or not isinstance(raw.x, np.ndarray) or raw.x.dtype != float or not raw.x.T.flags.c_contiguous:
            return None
        plain = design.plain and design.intercept and not design.powers and not self._basis.scaled and k == len(raw.x)
        if not (plain and set(design.multipliers) == {1}):
            return None
        if not self.shifted:
            return np.zeros(k), np.ones(k)
        gram = self._root.T @ self._root
        mean = gram[0, 1:]
        covariance = gram[1:, 1:] - np.outer(mean, mean)
        variance = covariance.diagonal()
        if len(self._root) <= k or not variance.min() > 0:
            return None
        spectrum = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variance, variance)))
        return (mean, 1 / variance) if spectrum[-1] <= _UNCORRELATED * spectrum[0] else None

    def _sweep_in_place(self, theta: Array, pace: Pace, rng: np.random.Generator, kernel: Any) -> Array:
        raw = self.data.as_given()
        assert raw is not None
        assert self._in_place is not None
        (mean, gain), b = self._in_place, self._lift @ theta
        level = b[0] + b[1:] @ mean  # taken off y, so that small moves of a large intercept are not rounded away
        centre = np.r_[level, mean + self._basis.centre[:-1]]
        sweep = Sweep(np.r_[0.0, b[1:]], pace, np.r_[1.0, gain])
        x, y = np.asarray(raw.x).T, np.ascontiguousarray(raw.y, float)
        for index in order(raw.n, _IN_PLACE_ROWS, rng):
            _advance(sweep, kernel, (x, y, index), centre)
        b = sweep.finish()
        b[0] += level - b[1:] @ mean
        return b @ self._lift


def _inverse_cholesky(best: Estimates, active: slice, centring: Array) -> Array:
    """R with R'R = Z Z', for the centred design Z: it undoes the covariance's root and ignores its null space."""
    both = best.cov_factor[active] if best.null is None else np.hstack([best.cov_factor[active], centring @ best.null])
    size = lengths(both)
    return np.linalg.inv(both / size[:, None])[: best.rank] / size


def _compiled() -> Any:
    from slopewise.descent.kernels import sweep_rows

    return sweep_rows


def _advance(sweep: Sweep, kernel: Any, rows: tuple[Array, Array, Array], centre: Array) -> None:
    size = sweep.pace.batch_size
    arrays = map(compiled.contiguous, (*rows, centre, sweep.metric * (sweep.pace.rate / size)))
    sweep.count = kernel(*arrays, sweep.theta, sweep.pending, sweep.count, size)


def _sweep_rows(
    x: Array, y: Array, index: Array, centre: Array, gain: Array, theta: Array, pending: Array, count: int, size: int
) -> int:
    """`kernels.sweep_rows` in NumPy."""
    sweep = Sweep(theta, Pace(size, size), gain)
    sweep.pending, sweep.count = pending, count
    z = np.column_stack([np.ones(len(index)), x[index] - centre[1:]])
    sweep.over(len(index), partial(_pull, z, y[index] - centre[0]))
    return sweep.count


def _pull(z: Array, y: Array, rows: slice, theta: Array) -> Array:
    batch = z[rows]
    return (y[rows] - batch.dot(theta)).dot(batch)
