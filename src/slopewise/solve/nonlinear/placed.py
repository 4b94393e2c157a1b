"""The minima of a model with peaks, all of which point the same way unless the caller has said otherwise."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.estimates import Estimates
from slopewise.models.catalogue import Values
from slopewise.problem import Problem
from slopewise.solve.local.separable import separable_of
from slopewise.solve.nonlinear.candidates import CHI_SQUARE_95, Candidate, candidate
from slopewise.solve.peaks.starts import PeakSearch, descended, rows_for, stated_sign
from slopewise.solve.search.multistart import SAME

_MOST_FINISHED = 3
_SMALL = 0.3  # of gamma: a Gaussian width that changes the shape by a few per cent


def placed_minima(problem: Problem) -> list[Candidate]:
    """A peak that the data do not hold runs off, or turns over to cancel another. Then all are kept within limits."""
    rows = rows_for(problem)
    if not np.ptp(rows.x[0]):
        return []
    search = PeakSearch(problem, rows)
    if not (starts := search.starts()):
        return []
    found = _finished(problem, rows, starts)
    found = [*_with_widths_settled(problem, rows, found[0]), *found[1:]] if found else []
    if found and isinstance(found[0].outcome, Estimates) and point_one_way(problem, found[0].theta):
        return [each for each in found if point_one_way(problem, each.theta)]
    confined = (each for start in starts for each in _finished(_confined(problem, search, start), rows, [start]))
    return [each for each in (*found, *confined) if point_one_way(problem, each.theta) and _is_solved(each)] or found


def rough_placement(problem: Problem) -> Array | None:
    """The best start, in the order of the `Separable`'s names."""
    rows = rows_for(problem)
    starts = PeakSearch(problem, rows).starts() if np.ptp(rows.x[0]) else []
    return next(iter(descended(problem, rows, starts)[0].T), None) if starts else None


def _with_widths_settled(problem: Problem, rows: Block, found: Candidate) -> list[Candidate]:
    """A Voigt peak is flat in its Gaussian width at zero. So a width that is lost near there is put at zero, and one
    that is zero only by least squares is tried above it by the likelihood.
    """
    if not isinstance(estimates := found.outcome, Estimates):
        return [found]
    model, values = separable_of(problem.free.expr, problem.free.params), {**problem.fixed, **estimates.with_bounded}
    widths = [part.names for part in problem.model.peaks if len(part.shape.widths) > 1]
    small = {
        n["width"]: _SMALL * values[n["gamma"]] for n in widths if values[n["width"]] < _SMALL * values[n["gamma"]]
    }
    lost = {name: 0.0 for name in small if name in estimates.undetermined}
    raised = {name: small[name] for name in small if name in estimates.at_bound and problem.noise.adjust}
    if not (changes := lost or raised):
        return [found]
    theta = np.array([(values | changes)[name] for name in model.names])
    other = candidate(replace(problem, start={}), model, rows, theta)
    is_better = other.residual_norm < found.residual_norm * (1 + (SAME if lost else 0))
    return [other if other.finite and is_better else found]


def _is_solved(found: Candidate) -> bool:
    return isinstance(found.outcome, Estimates)


def _finished(problem: Problem, rows: Block, starts: Sequence[Values]) -> list[Candidate]:
    """The best minimum and any other that comes near it, on every row."""
    model = separable_of(problem.free.expr, problem.free.params)
    theta, costs = descended(problem, rows, starts)
    if not len(costs):
        return []
    near = costs <= costs[0] * (1 + 2 * CHI_SQUARE_95 / max(rows.n - len(theta), 1))
    distinct = np.r_[True, np.diff(costs) > SAME * costs[1:]]
    unnumbered = replace(problem, start={})  # or like peaks would keep the order of their starts
    return [candidate(unnumbered, model, rows, each) for each in theta.T[near & distinct][:_MOST_FINISHED]]


def _open_heights(problem: Problem) -> list[str]:
    return [part.names["a"] for part in problem.model.peaks if stated_sign(problem, part.names["a"]) is None]


def point_one_way(problem: Problem, theta: Array) -> bool:
    names = separable_of(problem.free.expr, problem.free.params).names
    heights = theta[[names.index(name) for name in _open_heights(problem)]]
    return bool((heights >= 0).all() or (heights <= 0).all())


def _confined(problem: Problem, search: PeakSearch, start: Values) -> Problem:
    heights = _open_heights(problem)
    side = (0.0, math.inf) if sum(start[name] for name in heights) >= 0 else (-math.inf, 0.0)
    limits = {name: ends for name, ends in search.limits().items() if name not in problem.fixed}
    stated = {name: ends for name, ends in problem.bounds.items() if ends != problem.model.domain.get(name)}
    return replace(problem, bounds={**problem.bounds, **limits, **dict.fromkeys(heights, side), **stated})
