"""Profile intervals: hold a quantity at a value, refit the rest, and see how far the deviance rises.

A function of the parameters is profiled as a parameter itself: it takes the place of one that can be solved for.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Adjustment, Block
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import Curve, curve_of
from slopewise.models.expression import Node
from slopewise.noise.residuals import curve_rows, plain_rows, refuse_if_changed
from slopewise.problem import Problem
from slopewise.solution import Intervals, Solution

_MOST_POINTS = 60
_FAR = 1e9  # in standard errors: a profile still below the limit here is open
_GROWTH = 2.5  # the most that the distance grows at first, on the way out
_FAR_FROM_LIMIT = 0.05  # of the rise: a secant that still misses by this gives way to bisection
_SHORT_OF_ZERO = 1e-6  # of the estimate
_PAST_ZERO = 2e-4  # in counts: the deviance holds a mean at zero so firmly that a profile passes it by less
_PAST_ZERO_SHARE = 1e-3  # of the interval: a limit that is further below zero is not of that kind
_MANY = 7  # parameters: with fewer, several starts side by side cost little more than one
_TRIAL_STEPS = 12
_AS_FORECAST = 0.3  # of the rise that the standard error forecasts
_RESOLVED = 1e-7  # of the residual norm: a smaller threshold is lost in the sum's rounding
_EXACT = 4500  # times the error of the fitted values
_DERIVED = "<derived>"
_MAPPED = 2001  # values within one parameter's interval, over which a function of it alone is followed
_NEWTON_STEPS = 60
_NEWTON_REACH = 0.75  # of the parameter or its error: the longest step
_SOLVED = 1e-10  # of the same


class _Effort(NamedTuple):
    tolerance: float
    """Of the rise."""
    refit_tolerance: float
    """Of the limit's rise."""
    refit_steps: int
    starts: int
    narrow: float
    """Of the distance: a bracket this small holds a jump of the profile."""


_FULL = _Effort(tolerance=1e-6, refit_tolerance=1e-8, refit_steps=50, starts=4, narrow=1e-9)
_SPARING = _Effort(tolerance=2e-4, refit_tolerance=1e-4, refit_steps=25, starts=1, narrow=1e-5)
"""Where each value takes an integration."""


def is_quadratic(problem: Problem) -> bool:
    """Whether the deviance is a parabola in the parameters, so that their profiles are the symmetric intervals."""
    noise = problem.noise
    return bool(problem.free.design) and not (problem.bounds or noise.counts or noise.moves_x)


@np.errstate(all="ignore")
def of_parameters(solution: Solution, thresholds: Mapping[str, float]) -> Intervals:
    """The values at which the deviance has risen by each threshold squared. Bounds cut them short.

    None are returned where the symmetric ones are exact.
    """
    problem, estimates, names = _whole(solution)
    if estimates.steps or problem.jumps:
        return _beside_steps(solution, thresholds)
    block = None if is_quadratic(problem) else _rows(problem, estimates, min(thresholds.values(), default=0.0))
    if block is None:
        return {}
    return {name: _Profile(problem, estimates, block, names[name], rise).ends() for name, rise in thresholds.items()}


@np.errstate(all="ignore")
def of_function(solution: Solution, expr: Node, threshold: float) -> tuple[float, float] | None:
    """Likewise, for an expression of the free parameters."""
    if len(expr.params) == 1:
        (name,) = expr.params
        ends = of_parameters(solution, {name: threshold}).get(name)
        return ends and mapped(curve_of(expr, (name,)), solution.params[name], *ends)
    problem, estimates, names = _whole(solution)
    if problem.jumps or not expr.params or (block := _rows(problem, estimates, threshold)) is None:
        return None
    expr = e.rewrite(expr, lambda node: e.param(names[node.value]) if node.op == "param" else node)
    return _Profile(*_with_function(problem, estimates, block, expr), _DERIVED, threshold).ends()


def _whole(solution: Solution) -> tuple[Problem, Estimates, Mapping[str, str]]:
    """With the name that each parameter has there."""
    if solution.noise.robust:
        raise InputError(f"Profile intervals cannot be combined with {solution.noise.option}. Use the symmetric ones.")
    if not solution.noise.is_complete:
        raise InputError(
            f"Profile intervals need the {solution.noise.option}, which was not saved. Fit the data again."
        )
    if solution.whole is not None:
        return solution.whole()
    if solution.estimates.error_scatter:
        raise InputError("Profile intervals of shared parameters need all the curves, and few. Use the symmetric ones.")
    return solution.problem, solution.estimates, {name: name for name in solution.model.params}


def _rows(problem: Problem, estimates: Estimates, threshold: float) -> Block | None:
    """None if the fit is exact."""
    data = problem.data
    response = 0.0 if problem.noise.counts else float(lengths(data.sample.weigh(data.sample.y)))
    if not threshold > max(_RESOLVED * estimates.loss_norm, _EXACT * problem.model.curve.precision * response):
        return None
    block = data.in_memory("Profile intervals need", "Use the symmetric ones.")
    refuse_if_changed(estimates, data)
    return block._replace(adjust=problem.noise.adjust)


def _beside_steps(solution: Solution, thresholds: Mapping[str, float]) -> Intervals:
    """The other parameters' profiles with the jumps held, widened to their values as each break goes to its limits."""
    from slopewise.solve.breaks.solver import holding

    estimates, problem = solution.estimates, solution.problem
    held = holding(problem, problem.jumps, estimates.with_bounded)
    curves = [curve for step in estimates.steps.values() for curve in step.curves]
    others = {name: rise for name, rise in thresholds.items() if name not in (*held.fixed, *estimates.steps)}
    smooth = replace(solution, problem=held, estimates=estimates._replace(steps={}), whole=None)
    found = of_parameters(smooth, others) if others else {}
    reached = {name: [*ends, *(curve[name] for curve in curves)] for name, ends in found.items()}
    return {name: (min(values), max(values)) for name, values in reached.items()}


def mapped(function: Curve, centre: float, low: float, high: float) -> tuple[float, float]:
    """The range of a function of one parameter over its interval, as far as it has values and no pole."""
    reached = []
    for end in low, high:
        steps = np.linspace(0, 1, _MAPPED)
        way = (
            centre + (end - centre) * steps
            if math.isfinite(end)
            else centre + math.copysign(centre or 1, end) * (_FAR**steps - 1)
        )
        way[-1] = end
        values = function.values([], way[:, None], 1)[:, 0]
        values = values[np.isnan(values).cumsum() == 0]
        sizes = np.abs(values)
        flips = np.flatnonzero(values[:-1] * values[1:] < 0)
        if len(poles := [i for i in flips if min(sizes[i : i + 2]) > max(sizes[0], sizes[max(i - 2, 0)])]):
            values = np.r_[values[: poles[0] + 1], math.copysign(math.inf, values[poles[0]])]
        reached.append(values)
    return float(np.concatenate(reached).min()), float(np.concatenate(reached).max())


def _with_function(
    problem: Problem, estimates: Estimates, block: Block, expr: Node
) -> tuple[Problem, Estimates, Block]:
    """With the function as a parameter, in place of the one that it owes most to and is linear in, if there is one."""
    free, names = problem.free, tuple(estimates.values)
    function, theta = curve_of(expr, names), np.array(list(estimates.values.values()))
    gradient, errors = function.gradient([], theta, 1)[:, 0], lengths(estimates.param_cov_factor)
    owed = dict(zip(names, np.abs(gradient) * errors, strict=True))
    split = {name: e.split_linear(expr, frozenset([name])) for name in sorted(expr.params)}
    pivot = max(split, key=lambda name: (name not in problem.bounds, split[name] is not None, owed[name]))
    if pivot not in problem.bounds and (parts := split[pivot]):
        solved = e.div(e.sub(e.param(_DERIVED), parts.get(None, e.ZERO)), parts[pivot])
    else:
        solved, i = e.param(_DERIVED), names.index(pivot)
        limits = problem.bounds.get(pivot, (-math.inf, math.inf))
        scale = errors[i] * max(estimates.loss_norm, 1.0 * problem.noise.dispersion_known) / math.sqrt(block.n)
        block = block._replace(adjust=_Solving(block.adjust, expr, pivot, theta[i], scale, limits))
    params = tuple(_DERIVED if name == pivot else name for name in free.params)
    model = replace(free, expr=e.rewrite(free.expr, lambda n: solved if n == e.param(pivot) else n), params=params)
    values = {_DERIVED if name == pivot else name: value for name, value in estimates.values.items()}
    values[_DERIVED] = float(function.values([], theta, 1)[0])
    factor = estimates.param_cov_factor.copy()
    factor[names.index(pivot)] = gradient @ estimates.param_cov_factor
    return replace(problem, model=model, fixed={}), estimates._replace(values=values, param_cov_factor=factor), block


class _Solving(NamedTuple):
    """The rows of a curve whose last parameter is given as the value of a function, and found by Newton's method."""

    inner: Adjustment | None
    expr: Node
    pivot: str
    start: float
    scale: float
    limits: tuple[float, float]
    couples_rows: bool = True

    @property
    def easier(self) -> Sequence[Adjustment]:
        return [self._replace(inner=each) for each in self.inner.easier] if self.inner else ()

    def whitened(self, curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
        function, (*others, target) = curve_of(self.expr, (*curve.names[:-1], self.pivot)), theta
        value = np.full(target.shape, self.start)
        for _ in range(_NEWTON_STEPS):
            slopes = plain_rows(function, [], target, None, [*others, value], target.shape)
            step = slopes[-1] / slopes[-2]
            if not (going := np.abs(step) > _SOLVED * (np.abs(value) + self.scale)).any():
                break
            reach = _NEWTON_REACH * (np.abs(value) + self.scale * (value == 0))
            value = value + np.clip(step, -reach, reach)
        value[going | ~np.isfinite(step) | (value < self.limits[0]) | (value > self.limits[1])] = np.nan
        z = curve_rows(curve, block._replace(adjust=self.inner), [*others, value], shape)
        z[:-2] -= z[-2] * slopes[:-2] / slopes[-2]
        return z


class _Profile:
    def __init__(self, problem: Problem, estimates: Estimates, block: Block, name: str, threshold: float) -> None:
        from slopewise.solve.local.separable import separable_of

        free, values = problem.free, estimates.with_bounded
        self.model = separable_of(free.expr, free.params, block.adjust is None, (name,))
        unit = threshold if block.adjust is None else 1.0  # of the residuals, so that their squares cannot overflow
        self.block = block._replace(w=block.weigh(np.full(block.n, 1 / unit))) if block.adjust is None else block
        self.threshold = threshold / unit
        self.counts = problem.noise.counts
        self.effort = _SPARING if free.curve.is_integrated else _FULL
        self.one_start = False
        """Whether the profile has so far been near its parabola, so that the tangent leads to each minimum."""
        self.least = (estimates.loss_norm / unit) ** 2
        self.box = box_of(problem.bounds, self.model.names)
        self.limits = problem.bounds.get(name, (-math.inf, math.inf))
        self.theta = np.array([values[each] for each in self.model.names])
        cov_factors = dict(zip(estimates.values, estimates.param_cov_factor, strict=True))
        cov_factor = np.array([cov_factors.get(each, np.zeros(estimates.rank)) for each in self.model.names])
        size = float(lengths(cov_factor[-1])) if name not in estimates.undetermined else 0.0
        self.first = size * threshold or 0.1 * abs(values[name]) or 1.0
        self.tangent = cov_factor @ (cov_factor[-1] / size) / size if size else np.eye(len(cov_factor))[-1]

    def ends(self) -> tuple[float, float]:
        low, high = self._end(-1), self._end(1)
        past_zero = min(_PAST_ZERO, _PAST_ZERO_SHARE * (high - low)) if self.counts else 0.0
        if -past_zero < low < 0:
            low = min(0.0, float(self.theta[-1]))
        return low, high

    def _refit(self, value: float, near: Array, tangent: Array) -> tuple[float, Array]:
        """The root of the rise, in units of the limit, and the best parameters there."""
        from slopewise.solve.local.marquardt import approach

        step = tangent * (value - near[-1])
        by_ratio = near * (value / near[-1]) ** (tangent * near[-1] / near)  # follows a valley like a*k = constant
        starts = np.array([near + step, near, by_ratio, near * np.exp(step / near)])
        starts = starts if self.box is None else np.clip(starts, *self.box)
        starts[:, -1] = value
        tolerance = self.effort.refit_tolerance * min(1.0, self.threshold**2 / (self.least or 1))
        if self.one_start:
            found = approach(self.model, self.block, starts[:1].T, self.box, _TRIAL_STEPS, tolerance)
            rise, forecast = self._rise(found.cost[0]), abs(value - self.theta[-1]) / self.first
            self.one_start = bool(found.settled[0]) and abs(rise - forecast) <= _AS_FORECAST * forecast
            if self.one_start:
                return rise, found.theta[:, 0]
        if self.effort.starts < len(starts):
            starts = starts[self.model.costs(self.block, starts.T, self.box).argsort()[: self.effort.starts]]
        found = approach(self.model, self.block, starts.T, self.box, self.effort.refit_steps, tolerance)
        best = int(found.cost.argmin())
        return self._rise(found.cost[best]), found.theta[:, best]

    def _rise(self, cost: float) -> float:
        return math.sqrt(max(cost - self.least, 0.0)) / self.threshold

    def _end(self, side: int) -> float:
        """Walk outward, each fit starting from the last, until the limit is passed; then close in on it."""
        centre, bound = self.theta[-1], self.limits[side > 0]
        near, tangent = self.theta, self.tangent
        room = abs(bound - centre)
        inner, outer = (0.0, 0.0), (math.inf, math.inf)  # the bracket: a distance and its rise, at each end
        self.one_start = len(self.theta) >= _MANY
        distance = self.first if self.one_start else self.first / 2
        zero = -side * centre * (1 - _SHORT_OF_ZERO)
        for turn in range(_MOST_POINTS):
            # Many curves break at zero, and may fit again beyond it: look there before passing.
            distance = min(distance, room, zero if inner[0] < zero else math.inf)
            rise, theta = self._refit(centre + side * distance, near, tangent)
            if abs(rise - 1) < self.effort.tolerance:
                break
            if rise < 1 and (distance == room or distance > _FAR * self.first):
                return bound
            last = inner if rise < 1 or outer[0] == math.inf or turn % 2 else outer
            if rise < 1:
                inner = (distance, rise)
                tangent = (theta - near) / (theta[-1] - near[-1] or 1.0)
                near = theta
            else:
                outer = (distance, rise)
            if outer[0] - inner[0] < self.effort.narrow * inner[0]:
                break
            slope = (rise - last[1]) / (distance - last[0] or math.nan)
            distance = distance + (1 - rise) / slope if 0 < slope < math.inf else math.inf
            if outer[0] == math.inf:
                distance = min(distance, inner[0] * _GROWTH ** (1 + turn // 6))
            elif not inner[0] < distance < outer[0] or (turn % 4 == 3 and abs(rise - 1) > _FAR_FROM_LIMIT):
                distance = (inner[0] + outer[0]) / 2
        return float(centre + side * distance)
