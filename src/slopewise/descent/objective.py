"""What a descent needs to know of the cost that it lowers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.descent.epoch import Pace, Sweep, shuffled


class Point(NamedTuple):
    theta: Array
    cost: float
    downhill: Array
    """Minus the gradient of the cost."""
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
    def sweep(self, point: Point, scale: Array | None, pace: Pace, rng: np.random.Generator) -> Array:
        """Where one pass of stochastic descent leads. With a `scale` S, it descends on u, where theta = S u."""


class ByRows(Objective):
    """A cost whose gradient must be worked out afresh for each batch of rows."""

    @abstractmethod
    def pull(self, block: Block, theta: Array) -> Array:
        """`Point.downhill` for these rows alone, times their number."""

    def sweep(self, point: Point, scale: Array | None, pace: Pace, rng: np.random.Generator) -> Array:
        theta, leans = point.theta, pace.even and self.data.in_fixed_order
        sweep = Sweep(theta.copy(), pace, np.ones(len(theta)) if scale is None else scale @ scale.T)
        for block in shuffled(self.data, rng):
            with sweep.balanced(self.pull(block, theta) - block.n * point.downhill if leans else None):
                sweep.over(block.n, partial(self._pull_on, block))
        return sweep.finish()

    def _pull_on(self, block: Block, rows: slice, theta: Array) -> Array:
        return self.pull(block.take(rows), theta)
