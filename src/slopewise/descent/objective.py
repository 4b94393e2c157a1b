"""What a descent needs to know of the cost that it lowers."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.descent.epoch import Epoch, Schedule, shuffled


class Point(NamedTuple):
    theta: Array
    cost: float
    negative_gradient: Array
    gap: float
    """The distance from the minimum. For least squares, the root mean square difference of the two predictions."""


class Objective(ABC):
    """A cost that is a mean over rows."""

    data: Rows
    quadratic = False
    """Whether the curvature is the same everywhere."""
    standard_error: float
    """The gap within which no parameter is more than one standard error from its best value."""
    rounding: float
    """The gap that float64 cannot be relied on to close."""

    @abstractmethod
    def at(self, theta: Array) -> Point: ...

    @abstractmethod
    def curvature(self, theta: Array) -> Array:
        """R, where R'R is the Hessian of the cost or its Gauss-Newton part."""

    @abstractmethod
    def epoch(self, point: Point, scale: Array | None, schedule: Schedule, rng: np.random.Generator) -> Array:
        """Where one epoch of stochastic descent leads. With a `scale` S, it descends on u, where theta = S u."""


class ByRows(Objective):
    """A cost whose gradient must be worked out afresh for each batch of rows."""

    @abstractmethod
    def score(self, block: Block, theta: Array) -> Array:
        """`Point.negative_gradient` for these rows alone, times their number."""

    def epoch(self, point: Point, scale: Array | None, schedule: Schedule, rng: np.random.Generator) -> Array:
        theta = point.theta
        drifts = schedule.balanced and self.data.in_fixed_order
        epoch = Epoch(theta.copy(), schedule, np.ones(len(theta)) if scale is None else scale @ scale.T)
        for block in shuffled(self.data, rng):
            drift = self.score(block, theta) - block.n * point.negative_gradient if drifts else None
            with epoch.cancelling(drift):
                epoch.over(block.n, partial(self._score_of, block))
        return epoch.finish()

    def _score_of(self, block: Block, rows: slice, theta: Array) -> Array:
        return self.score(block.take(rows), theta)
