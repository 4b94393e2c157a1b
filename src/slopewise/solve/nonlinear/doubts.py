"""The last check on an answer: reasons to think that a lower minimum may have been missed."""

import math

import numpy as np

from slopewise.algebra.batched import Box
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.estimates import Estimates
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import rounding
from slopewise.solve.local.separable import Separable
from slopewise.solve.nonlinear.candidates import Candidate
from slopewise.solve.search.moves import exchangeable, simplified
from slopewise.solve.search.multistart import SAME, Search, patterned
from slopewise.solve.search.waves import Spectrum, waves_in

# Set on random problems, where a first search that passed these missed the minimum about once in 4,000 times.
_CLEAR = 10.0  # standard errors: a search of noise finds parts of up to five or six
_AGREED = 0.45  # of the first round's descents
_AMPLE = 8  # rows for each parameter: with fewer, a missed part leaves no pattern that a test could see


def worse_than_line(block: Block, cost: Array | float) -> Array:
    """For one curve or a row of each array for each of many: whether a line in the first input has a lower cost."""
    ones = block.weigh(np.ones(block.y.shape))
    y = _without(block.weigh(block.y), ones)
    if len(block.x):
        y = _without(y, _without(block.weigh(block.x[0] + 0 * block.y), ones))
    return cost > np.vecdot(y, y) * (1 + SAME) + 1e6 * rounding(block)


def _without(values: Array, direction: Array) -> Array:
    squares = np.vecdot(direction, direction)
    return values - direction * (np.vecdot(values, direction) / np.where(squares > 0, squares, np.inf))[..., None]


def simpler_fits(model: Separable, rows: Block, theta: Array, box: Box | None) -> Array:
    """If a line beats the curve: the values near its limits, where it is flat or straight, that beat it too."""
    r = rows.weigh(rows.y - model.curve.values(rows.x, theta, rows.n))
    if not worse_than_line(rows, r @ r):
        return np.zeros((len(theta), 0))
    limits = simplified(model, theta)
    limits = limits if box is None else np.clip(limits.T, *box).T
    return limits[:, model.costs(rows, limits, box) < r @ r * (1 - SAME)]


def leaves_pattern(search: Search, best: Candidate) -> bool:
    rows = search.judged
    r = rows.weigh(rows.y - search.model.curve.values(rows.x, best.theta, rows.n))
    return bool(patterned(r, rounding(rows)))


def in_doubt(problem: Problem, search: Search, best: Candidate) -> bool:
    """An improper answer always is. One that many independent descents reached is not, unless it may miss a wave or a
    part that its sample hid. One that few reached is, at any sign of trouble.
    """
    estimates, model, rows = best.outcome, search.model, search.judged
    if not isinstance(estimates, Estimates) or estimates.undetermined or estimates.at_bound or best.pole:
        return True
    if best.swing and rows.n == search.total:  # between the rows of a sample, any fast wave swings
        return True
    r = rows.weigh(estimates.residuals(rows))
    if r @ r <= 1e6 * rounding(rows):
        return False
    waves = bool(waves_in(model.expr))
    if waves and any(Spectrum.of(x, r, 0).highest for x in rows.x):
        return True
    if simpler_fits(model, rows, best.theta, search.box).size:
        return True
    contested = search.agreement < _AGREED and len(search.open) > 1
    if (contested or search.rows.n < search.total) and _weakest_part(problem, search, estimates) < _CLEAR:
        return True
    if exchangeable(model) and rows.n < _AMPLE * len(model.names) / (1 if contested else 2):
        return True
    unlike_parts = waves and exchangeable(model)
    return contested and bool(unlike_parts or leaves_pattern(search, best) or worse_than_line(rows, r @ r))


def _weakest_part(problem: Problem, search: Search, estimates: Estimates) -> float:
    """The least amplitude, in the standard errors that the rows searched would give it."""
    n, model = problem.data.summary.n, search.model
    share_seen = 1.0 if search.pool else search.rows.n / n
    errors = (
        lengths(estimates.param_cov_factor)
        * estimates.residual_norm
        / math.sqrt(max(n - estimates.rank, 1) * share_seen)
    )
    t = dict(zip(estimates.values, np.abs(estimates.theta) / errors, strict=True))
    return min((t[name] for name, term in zip(model.names, model.terms, strict=False) if term.params), default=math.inf)
