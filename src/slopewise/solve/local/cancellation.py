"""Keep a descent out of where the formula is mostly rounding.

On its way to a limit, a*log(1 + x/k) becomes a staircase of rounding errors, which can fit noise better than any real
curve does. The size of those errors is measured by changing each term of each sum by a small share of its own.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from slopewise.algebra.batched import Box
from slopewise.algebra.factor import EPS
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.models import expression as e
from slopewise.models.curve import Curve, spread
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.solve.local.marquardt import Minima, minimise
from slopewise.solve.local.separable import Separable, System

_NUDGE = 64  # roundings: enough to be measured
_OF_RESIDUALS = 1e-6  # rounding below this share of the residuals cannot change which minimum is lowest
_OF_RESPONSE = 1e-9  # and below this share of the response it is no cancellation, though an exact fit shows it


def mostly_rounding(curve: Curve, block: Block, theta: Array) -> Array:
    """For each column of `theta`."""
    if "add" not in curve.operations or not curve.has_formula:
        return np.zeros(theta.shape[1], bool)
    shape = (theta.shape[1], block.y.shape[-1])
    plain, nudged = (np.broadcast_to(each, shape) for each in _tape(curve)(block.x, spread(theta.T)))
    error, r, y = block.weigh(nudged - plain) / _NUDGE, block.weigh(block.y - plain), block.weigh(block.y)
    return np.vecdot(error, error) > _OF_RESIDUALS**2 * np.vecdot(r, r) + _OF_RESPONSE**2 * np.vecdot(y, y)


def minimise_soundly(
    model: Separable, block: Block, start: Array, box: Box | None, steps: int, tolerance: float
) -> Minima:
    """`minimise`. The few descents that end in rounding are made again, and stop short of it."""
    found = minimise(model, block, start, box, steps, tolerance)
    lost = np.flatnonzero(mostly_rounding(model.curve, block, found.theta))
    if len(lost):
        again = minimise(_Guarded(model), pick(block, lost), start[:, lost], box, steps, tolerance)  # type: ignore[arg-type]
        found.theta[:, lost], found.cost[lost], found.settled[lost] = again
    return found


class _Guarded:
    """The model, with no value where it is mostly rounding."""

    def __init__(self, model: Separable) -> None:
        self.model, self.nonlinear, self.amplitudes = model, model.nonlinear, model.amplitudes

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        system = self.model.system(block, theta, box)
        system.matrix[-1, -1, mostly_rounding(self.model.curve, block, theta)] = np.nan
        return system


@lru_cache(maxsize=256)
def _tape(curve: Curve) -> Tape:
    factors = itertools.cycle(1 + _NUDGE * EPS * np.array([1.0, -0.5, 0.25, -1.0, 0.75]))
    return Tape(curve.names, [curve.expr, _nudged(curve.expr, factors)])


def _nudged(node: Node, factors: Iterator[float]) -> Node:
    """A column less a number or a parameter is left alone: that is exact, or no worse than the column itself."""
    if not node.args or (node.op == "add" and all(not term.args for _, term in e.summands(node))):
        return node
    args = [_nudged(arg, factors) for arg in node.args]
    if node.op == "add":
        args = [e.mul(e.number(next(factors)), arg) for arg in args]
    return Node(node.op, *args, value=node.value)
