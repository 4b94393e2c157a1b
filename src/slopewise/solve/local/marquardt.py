"""Levenberg-Marquardt on a batch: the starts of a search, the groups of a plate, the ends of a profile."""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import Box, eliminate
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.solve.local.separable import Separable, System, moved

_FIRST_DAMPING = 1e-3
_UNDAMPED = 2e-6  # a small gain under more damping than this may only mean a narrow valley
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
    theta, count, part = start.copy(), start.shape[1], model.nonlinear
    here = model.system(block, theta, box)
    result = Minima(theta.copy(), np.empty(count), np.zeros(count, bool))
    limits, by_ratio = box and (box[0][part], box[1][part]), model.amplitudes[part]
    live, floor = np.arange(count), rounding(block) + np.zeros(count)
    damping, growth = np.full(count, _FIRST_DAMPING), np.full(count, 2.0)
    better = np.full(count, len(by_ratio) > 1)
    for turn in range(steps + 1):
        step, gain = _step(here, damping, theta[part], limits)
        cost = here.matrix[-1, -1]
        going = (gain > tolerance * cost + floor) | (better & (damping > _UNDAMPED) & (gain > 1e-3 * tolerance * cost))
        if turn == steps or not going.all():
            result.theta[:, live], result.cost[live], result.settled[live] = theta, cost, ~going
            if leap:
                result.theta[part, live] = moved(theta[part], step, by_ratio, limits)
            if turn == steps or not going.any():
                break
            kept = np.flatnonzero(going)
            theta, step, gain, cost, live, floor, damping, growth = (
                each[..., kept] for each in (theta, step, gain, cost, live, floor, damping, growth)
            )
            here, block = System(*(each[..., kept] for each in here)), pick(block, kept)
        trial = theta.copy()
        trial[part] = moved(theta[part], step, by_ratio, limits)
        there = model.system(block, trial, box)
        # Nielsen's rule: ease the damping as far as the gain came up to its forecast.
        success = (cost - there.matrix[-1, -1]) / gain
        better, eased = success > 0, np.maximum(0.1, 1 - (2 * success - 1) ** 3)
        if better.all():
            theta, here, damping, growth[:] = trial, there, damping * eased, 2.0
        else:
            theta, here = np.where(better, trial, theta), System(*map(np.where, (better, better), there, here))
            growth = np.where(better, 2.0, 2 * growth)
            damping = np.where(better, damping * eased, damping * growth + (growth > 16) * _FIRST_DAMPING)
        better &= len(by_ratio) > 1
    return result._replace(cost=np.maximum(np.fmin(result.cost, np.inf), 0))


def _step(here: System, damping: Array, theta: Array, box: Box | None) -> tuple[Array, Array]:
    """The step, damped relative to each column's own size so that units never matter, and the gain it forecasts."""
    q = len(theta)
    system, downhill = here.matrix[:q].copy(), here.matrix[:q, q]
    extra = damping * system.diagonal().T
    np.einsum("iib->ib", system[:, :q])[...] += extra
    frozen = box and ((theta <= box[0][:, None]) & (downhill < 0)) | ((theta >= box[1][:, None]) & (downhill > 0))
    step = eliminate(system, q, frozen)[:, q]
    return step / here.size, np.add.reduce(step * (downhill + extra * step))
