"""A formula's left side g(y) as a function of the response: its derivative and its inverse."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape

_MOST_STEPS = 200  # enough for damped steps to cross twenty powers of ten under a logarithm
_SETTLED = 1e-14  # a relative step that is only rounding


class LeftSide:
    """`columns` are as in `Block.columns`. The response is the one at index `response`."""

    def __init__(self, expr: Node, response: int) -> None:
        self.expr, self.response = expr, response
        self.derivative = derivative(expr, e.data(response))
        self._tape = Tape((), [expr, self.derivative])

    def at(self, columns: Sequence[Any], y: Array) -> Array:
        """g(y) and g'(y), with y in the response's place."""
        placed = [*columns[: self.response], y, *columns[self.response + 1 :]]
        return stack(self._tape(placed), y.shape)

    @np.errstate(all="ignore")
    def inverse(self, columns: Sequence[Any], values: Array, start: Array) -> Array:
        """The y at which g gives `values`, or comes nearest to them.

        Newton's steps are halved until they come nearer, which keeps y on the branch of g that `start` is on.
        """
        y, damping = start, np.ones(len(start))
        here = self.at(columns, y)
        for _ in range(_MOST_STEPS):
            step = damping * (values - here[0]) / here[1]
            if not (np.abs(step) > _SETTLED * np.abs(y)).any():
                break
            there = self.at(columns, y + step)
            nearer = np.abs(there[0] - values) < np.abs(here[0] - values)
            y = np.where(nearer, y + step, y)
            here = np.where(nearer, there, here)
            damping = np.where(nearer, np.minimum(2 * damping, 1.0), damping / 2)
        return y

    @np.errstate(all="ignore")
    def nearest(self, columns: Sequence[Any], values: Array, candidates: Array) -> Array:
        """For each value, the candidate y at which g is nearest to it; NaN if g is defined at none."""
        best, least = np.full(len(values), np.nan), np.full(len(values), np.inf)
        for candidate in candidates:
            distance = np.abs(self.at(columns, np.full(len(values), candidate))[0] - values)
            best = np.where(distance < least, candidate, best)
            least = np.fmin(distance, least)
        return best


@lru_cache(maxsize=64)
def left_side_of(expr: Node, response: int) -> LeftSide:
    return LeftSide(expr, response)
