"""Levenberg-Marquardt on a batch: the starts of a search, the groups of a plate, the ends of a profile.

Each step solves (J'J + damping*diag(J'J)) step = J'r in the nonlinear parameters, with the linear ones projected out.
The damping follows Nielsen's rule, from the gain ratio: the reduction of the cost over the one that was predicted.
"""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import Box, eliminate
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.solve.local.separable import Separable, System, moved

_FIRST_DAMPING = 1e-3
_UNDAMPED = 2e-6  # a small gain under more damping than this may only mean a narrow valley
_VALLEY_TOLERANCE = 1e-3  # of the caller's tolerance, while that may be so
_MOST_EASING = 0.1
_STUCK = 16  # a growth that follows four failed steps, after which a damping near zero starts afresh
_ON_THE_WAY = 1e-6  # a tolerance
_ROUNDING = 1e-30  # of the response's sum of squares


class Minima(NamedTuple):
    theta: Array
    cost: Array
    """The residual sum of squares, infinite where the curve has no value."""
    settled: Array

    def take(self, members: Array | slice) -> "Minima":
        return Minima(*(each[..., members] for each in self))

    def join(self, other: "Minima") -> "Minima":
        return Minima(*(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True)))


def rounding(block: Block) -> Array:
    """The cost below which a fit is exact."""
    y = block.weigh(block.y)
    return _ROUNDING * np.vecdot(y, y)


@np.errstate(all="ignore")
def minimise(
    model: Separable, block: Block, start: Array, box: Box | None, steps: int, tolerance: float, leap: bool = False
) -> Minima:
    """Go downhill from each column of `start`, until a step would gain under `tolerance` of the cost.

    With `leap` that last step is taken too, unchecked and leaving the linear parameters as they were.
    """
    theta = start.copy()
    count, part = start.shape[1], model.nonlinear
    here = model.system(block, theta, box)
    result = Minima(theta.copy(), np.empty(count), np.zeros(count, bool))
    limits, by_ratio = box and (box[0][part], box[1][part]), model.amplitudes[part]
    live, floor = np.arange(count), rounding(block) + np.zeros(count)
    damping, growth = np.full(count, _FIRST_DAMPING), np.full(count, 2.0)
    better = np.full(count, len(by_ratio) > 1)
    for turn in range(steps + 1):
        step, reduction = _step(here, damping, theta[part], limits)
        cost = here.matrix[-1, -1]
        in_valley = better & (damping > _UNDAMPED) & (reduction > _VALLEY_TOLERANCE * tolerance * cost)
        going = (reduction > tolerance * cost + floor) | in_valley
        if turn == steps or not going.all():
            result.theta[:, live], result.cost[live], result.settled[live] = theta, cost, ~going
            if leap:
                result.theta[part, live] = moved(theta[part], step, by_ratio, limits)
            if turn == steps or not going.any():
                break
            kept = np.flatnonzero(going)
            theta, step, reduction, cost, live, floor, damping, growth = (
                each[..., kept] for each in (theta, step, reduction, cost, live, floor, damping, growth)
            )
            here, block = System(*(each[..., kept] for each in here)), pick(block, kept)
        trial = theta.copy()
        trial[part] = moved(theta[part], step, by_ratio, limits)
        there = model.system(block, trial, box)
        gain_ratio = (cost - there.matrix[-1, -1]) / reduction
        better = gain_ratio > 0
        eased = np.maximum(_MOST_EASING, 1 - (2 * gain_ratio - 1) ** 3)
        if better.all():
            theta, here = trial, there
            damping = damping * eased
            growth[:] = 2.0
        else:
            theta, here = np.where(better, trial, theta), System(*map(np.where, (better, better), there, here))
            growth = np.where(better, 2.0, 2 * growth)
            damping = np.where(better, damping * eased, damping * growth + (growth > _STUCK) * _FIRST_DAMPING)
        better &= len(by_ratio) > 1
    return result._replace(cost=np.maximum(np.fmin(result.cost, np.inf), 0))


def approach(model: Separable, block: Block, start: Array, box: Box | None, steps: int, tolerance: float) -> Minima:
    """`minimise`, by way of the easier forms of the block's loss, unless they lead uphill."""
    if not (block.adjust and block.adjust.easier):
        return minimise(model, block, start, box, steps, tolerance)
    eased = start
    for easier in block.adjust.easier:
        eased = minimise(model, block._replace(adjust=easier), eased, box, steps, max(tolerance, _ON_THE_WAY)).theta
    found = minimise(model, block, eased, box, steps, tolerance)
    with np.errstate(all="ignore"):
        astray = np.flatnonzero(found.cost > model.costs(block, start.copy(), box))
    if len(astray):
        direct = minimise(model, pick(block, astray), start[:, astray], box, steps, tolerance)
        found.theta[:, astray], found.cost[astray], found.settled[astray] = direct
    return found


def _step(here: System, damping: Array, theta: Array, box: Box | None) -> tuple[Array, Array]:
    """The step, damped relative to each column's own size so that units never matter, and its predicted reduction."""
    q = len(theta)
    system, negative_gradient = here.matrix[:q].copy(), here.matrix[:q, q]
    extra = damping * system.diagonal().T
    np.einsum("iib->ib", system[:, :q])[...] += extra
    frozen = box and ((theta <= box[0][:, None]) & (negative_gradient < 0)) | (
        (theta >= box[1][:, None]) & (negative_gradient > 0)
    )
    step = eliminate(system, q, frozen)[:, q]
    return step / here.size, np.add.reduce(step * (negative_gradient + extra * step))
