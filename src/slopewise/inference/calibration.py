"""Questions put to a fit: a prediction, and an unknown read off the curve."""

import math
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slopewise.columns import Array, Columns, listed
from slopewise.errors import InputError
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.distributions import quantile
from slopewise.models.curve import curve_of, spread, stack
from slopewise.noise.reading import NewReading
from slopewise.notes import Estimate, Note
from slopewise.solution import Solution

_INSIDE = 1025  # grid points across the data
_OUTSIDE = np.r_[np.geomspace(1e-3, 1e9, 400), np.geomspace(1e10, 1e30, 21)]  # distances beyond it, in spans
_FARTHEST_CALLED = 3.0  # in spans: a slow or whole-row function is not run further out
_SLOPE_STEP = 1e-5  # of the span
_JUMP = 1e-6  # of the change across a grid step: a root that still misses by this much is a jump
_ROUNDING = 1e-9  # of y, or of the span of x
_HELD = 1e-6  # a mean that is held at zero may pass it by less
_MOST_ROOTS = 12
_SECTIONS = 64  # each round of root finding cuts the bracket into this many
_SAMPLED_MARGIN = 0.01  # of the span: a sample's ends fall short of the data's


def predicted(solution: Solution, x: Any, reading: NewReading) -> Estimate:
    columns, n, _ = prediction.inputs(solution, x)
    if n != 1:
        raise InputError(f"A prediction needs one value for each of {listed(c.name for c in solution.layout.x)}.")
    value, error = (float(each[0]) for each in prediction.with_errors(solution, columns, 1, reading))
    if not math.isfinite(value):
        raise InputError(f"The model has no value at {x}. Predict at another x.")
    low, high = (
        float(end[0])
        for end in prediction.band(
            solution, columns, 1, 0.95, None if solution.noise.mean_range[1] < math.inf else reading
        )
    )
    notes = extrapolation(solution, columns)
    if abs((unheld := _curve_at(solution, columns)) - value) > _HELD:
        message = f"The curve gives {general(unheld)} at {x}, which no mean can be, so the model does not hold there."
        notes += (Note("extrapolation", message),)
    return Estimate(value, error, low, high, notes)


def _curve_at(solution: Solution, x: Columns) -> float:
    return float(solution.estimates.shape.values(x, solution.estimates.theta, 1)[0])


def extrapolation(solution: Solution, x: Columns) -> tuple[Note, ...]:
    """A note if any of these values lies outside the fitted data."""
    for column, fitted, values in zip(solution.layout.x, solution.data.sample_and_extremes.x, x, strict=True):
        low, high = fitted.min(), fitted.max()
        margin = (high - low) * (_SAMPLED_MARGIN if solution.data.is_sampled else _ROUNDING)
        outside = values[(values < low - margin) | (values > high + margin)]
        if column.kind != "text" and len(outside):
            more = f" (and {len(outside) - 1:,} more)" if len(outside) > 1 else ""
            message = (
                f"{column.bare} = {general(outside[0], 6)}{more} is an extrapolation beyond the data "
                f"({general(low, 6)} to {general(high, 6)}), where the model is untested; measure there if it matters."
            )
            return (Note("extrapolation", message),)
    return ()


class NoSolution(InputError):
    """One reading has no x, though others may. `reason` says why in a few words."""

    def __init__(self, message: str, reason: str = "no solution") -> None:
        super().__init__(message)
        self.reason = reason


class Calibration:
    """A curve of one x, made ready for readings to be turned into x. `purpose` names the question in a refusal."""

    @np.errstate(all="ignore")
    def __init__(self, solution: Solution, level: float = 0.95, purpose: str = "invert") -> None:
        solution.refuse_if_penalised(purpose)
        if not solution.layout.one_x:
            raise InputError(f"{purpose} needs a model of exactly one numeric x column. Fit against one x.")
        known = solution.data.sample_and_extremes.x[0]
        first, last = float(known.min()), float(known.max())
        traits, grid = solution.model.traits, _grid(known)
        if traits.slow or not traits.row_wise:
            grid = grid[np.abs(np.clip(grid, first, last) - grid) <= _FARTHEST_CALLED * (last - first)]
        if not traits.row_wise and np.isnan(_curve(solution, np.linspace(first, last, _INSIDE))).any():
            raise InputError(
                f"{purpose} needs a curve between the rows, and this function has values only at the x of the data. "
                "Use a formula, or a function whose value in one row needs no other."
            )
        self.solution, self.first, self.last = solution, first, last
        self.level, self.quantile = level, quantile(level, solution.error_dof)
        self.grid = _with_turns(solution, grid, first, last)

    @np.errstate(all="ignore")
    def root(self, y: float) -> tuple[float, tuple[Note, ...]]:
        return _root(self.solution, y, self.grid, self.first, self.last)

    @np.errstate(all="ignore")
    def departure(self, blank: float, change: float) -> float:
        """The first x, from 0 towards the data, at which the curve is `change` away from `blank`."""
        path = self.grid[self.grid >= 0] if self.last > 0 else self.grid[self.grid <= 0][::-1]
        path = path[np.isnan(_curve(self.solution, path)).cumsum() == 0]
        return _band_edge(lambda at: np.abs(_curve(self.solution, at) - blank) - change, path)

    @np.errstate(all="ignore")
    def invert(self, y: float, reading: NewReading, replicates: int = 1) -> Estimate:
        """`y` is the mean of so many independent readings."""
        if not isinstance(y, numbers.Real) or not math.isfinite(y):
            raise InputError(f"invert takes one finite reading, not {y!r}. For several, use unknowns.")
        if not isinstance(replicates, numbers.Real) or not 1 <= replicates < math.inf or replicates % 1:
            raise InputError(
                f"replicates is {replicates!r}. Give the number of readings that were averaged, 1 or more."
            )
        solution, name = self.solution, self.solution.layout.x[0].bare
        try:
            x, notes = self.root(y)
        except NoSolution:
            if not _is_undetermined(solution, np.linspace(self.first, self.last, _INSIDE)):
                raise
            return _anywhere(name, y, math.nan)  # another curve that fits as well may reach y, and only once
        beside = x + _SLOPE_STEP * (self.last - self.first) * np.array([-1.0, 0.0, 1.0])
        if _is_undetermined(solution, beside):
            return _anywhere(name, y, x)
        prediction.refuse_if_rewritten(solution)
        _, errors, scatter = self._spread(reading, replicates, beside[1:2])
        error = float(np.hypot(errors, scatter)[0] / np.abs(_slope(solution, beside)))
        if not error > 0:
            return Estimate(x, error, x + error, x + error, notes)
        low, high = self._interval(partial(self._outside_band, y, reading, replicates), x)
        if math.isinf(low) or math.isinf(high):
            side = "either side" if low == -high else "the low side" if math.isinf(low) else "the high side"
            message = (
                f"The interval for {name} at {general(y, 6)} is unbounded on {side}, because the curve is too flat "
                "there for its scatter; measure where the curve is steeper, or add points."
            )
            notes += (Note("unbounded", message),)
        return Estimate(x, error, low, high, notes)

    def _spread(self, reading: NewReading, replicates: int, at: Array) -> tuple[Array, Array, Array]:
        """The curve, its standard error, and the scatter of the mean reading."""
        values = _curve(self.solution, at)
        scatter = prediction.scatter_of(self.solution, reading, [at], values) / math.sqrt(replicates)
        return values, prediction.errors(self.solution, [at], values), scatter

    def _outside_band(self, y: float, reading: NewReading, replicates: int, at: Array) -> Array:
        values, errors, scatter = self._spread(reading, replicates, at)
        if self.solution.noise.counts and not scatter.any():
            below, above = prediction.confidence_band(self.solution, values, errors, self.level)
            return np.maximum(below - y, y - above)
        return np.abs(values - y) - self.quantile * np.hypot(errors, scatter)

    def _interval(self, outside_band: Callable[[Array], Array], x: float) -> tuple[float, float]:
        grid = self.grid
        low, high = (_band_edge(outside_band, np.r_[x, side]) for side in (grid[grid < x][::-1], grid[grid > x]))
        is_open = math.isinf(low) or math.isinf(high)
        sign_unknown = is_open and self.solution.problem.free.design and (outside_band(grid[[0, -1]]) <= 0).all()
        return (-math.inf, math.inf) if sign_unknown else (low, high)


def _curve(solution: Solution, at: Array) -> Array:
    """NaN where the model has no value."""
    return solution.estimates.shape.values([at], solution.estimates.theta, len(at))


def _slope(solution: Solution, beside: Array) -> float:
    """At the middle one of three close x."""
    shape = solution.estimates.shape
    if solution.model.has_formula:
        along_x = curve_of(shape.expr, shape.names).along_x
        return stack(along_x([beside[1:2]], spread(solution.estimates.theta)), (1,))[1, 0]
    quotients = np.diff(_curve(solution, beside)) / np.diff(beside)
    return np.nansum(quotients) / np.isfinite(quotients).sum()  # the curve may end on one side


def _is_undetermined(solution: Solution, at: Array) -> bool:
    return prediction.shape_null(solution) is not None and bool(
        (prediction.errors(solution, [at], _curve(solution, at)) == math.inf).any()
    )


def _anywhere(name: str, y: float, x: float) -> Estimate:
    message = (
        f"The interval for {name} at {general(y, 6)} is unbounded, because the data do not determine the curve there; "
        f"measure at more values of {name}, or simplify the model."
    )
    return Estimate(x, math.inf, -math.inf, math.inf, (Note("unbounded", message),))


def _grid(known: Array) -> Array:
    low, high = known.min(), known.max()
    span = high - low or abs(high) or 1.0
    nearest = np.abs(known[known != 0]).min(initial=span)
    towards_zero = np.geomspace(1e-12 * nearest, max(abs(low), abs(high), nearest), 300)
    parts = np.linspace(low, high, _INSIDE), known[:_INSIDE], low - span * _OUTSIDE, high + span * _OUTSIDE
    return np.unique(np.concatenate([*parts, towards_zero, -towards_zero, [0.0]]))


def _with_turns(solution: Solution, grid: Array, low: float, high: float) -> Array:
    """With the tops and bottoms of the curve within the data, beside which two crossings can share one step."""
    steps = np.sign(np.diff(_curve(solution, grid)))
    turns = []
    for i in np.flatnonzero((steps[:-1] * steps[1:] < 0) & (grid[1:-1] >= low) & (grid[1:-1] <= high))[:_MOST_ROOTS]:
        near = grid[i : i + 3]
        for _ in range(5):
            points = np.linspace(near[0], near[-1], _SECTIONS)
            best = int(np.argmax(steps[i] * _curve(solution, points)))
            near = points[max(best - 1, 0) : best + 2]
        turns.append(near[1])
    return np.union1d(grid, turns)


def _root(solution: Solution, y: float, grid: Array, low: float, high: float) -> tuple[float, tuple[Note, ...]]:
    """The one crossing within the data, or else the nearest outside it."""

    def residual(at: Array) -> Array:
        return _curve(solution, at) - y

    residuals = residual(grid)
    sign = np.sign(residuals)
    distance = np.maximum(np.maximum(low - grid[1:], grid[:-1] - high), 0)
    touches = np.flatnonzero(np.abs(residuals[1:-1]) == 0) + 1
    roots = [float(grid[i]) for i in touches if residuals[i - 1] != 0 and np.any(residuals[i:] != 0)]
    poles, jumps = [], []
    brackets = np.flatnonzero(sign[:-1] * sign[1:] < 0)
    for i in brackets[np.argsort(distance[brackets], kind="stable")][:_MOST_ROOTS]:
        root = _crossing(lambda at, s=sign[i + 1]: s * residual(at), grid[i], grid[i + 1])  # type: ignore[misc]
        left_over, ends = abs(residual(np.array([root]))[0]), np.abs(residuals[i : i + 2])
        if not solution.model.curve.is_smooth and ends.max() >= left_over > _JUMP * ends.sum() + _ROUNDING * abs(y):
            jumps.append(root)
        elif left_over <= ends.min() + _ROUNDING * abs(y):
            roots.append(root)
        else:
            poles.append(root)
    roots = [root for root in roots if not any(root < pole < low or high < pole < root for pole in poles)]
    name, slack = solution.layout.x[0].bare, _ROUNDING * (high - low)
    if jumps and low <= jumps[0] <= high and not any(low <= root <= high for root in roots):
        raise NoSolution(
            f"There is no solution: the curve jumps over {general(y, 6)} at {name} = {general(jumps[0], 6)}. "
            "For the position of a step, use that parameter's interval.",
            f"no solution: the curve jumps over {general(y, 6)}",
        )
    if not roots:
        within = residuals[(grid >= low) & (grid <= high)] + y
        raise NoSolution(
            f"There is no solution: the curve never reaches {general(y, 6)}. Over the data it runs from "
            f"{general(np.nanmin(within))} to {general(np.nanmax(within))}; check the reading and its unit.",
            f"no solution: the curve never reaches {general(y, 6)}",
        )
    roots.sort(key=lambda root: max(low - root, root - high, 0))
    inside = sorted(root for root in roots if low - slack <= root <= high + slack)
    if len(inside) > 1:
        places = listed((general(root, 6) for root in inside), quote=False)
        raise NoSolution(
            f"There are several solutions: the curve gives {general(y, 6)} at {name} = {places}. "
            "Fit one branch, with x_range.",
            f"several solutions: {places}",
        )
    notes = extrapolation(solution, [np.array(roots[:1])])
    if not inside and len(roots) > 1:
        message = f"Of several solutions outside the data this is the nearest; the next is {general(roots[1], 6)}."
        notes += (Note("extrapolation", message),)
    return roots[0], notes


def _band_edge(outside: Callable[[Array], Array], path: Array) -> float:
    """Walk from the estimate until the band leaves y. Where the model ends first, that is the edge."""
    left = ~(outside(path[1:]) <= 0)
    if not left.any():
        return math.copysign(math.inf, path[-1] - path[0])
    i = int(left.argmax())
    return _crossing(outside, path[i], path[i + 1])


def _crossing(function: Callable[[Array], Array], a: float, b: float) -> float:
    """Where `function` stops being at most zero, on the way from a to b."""
    for _ in range(9):
        points = np.linspace(a, b, _SECTIONS + 1)
        past = ~(function(points[1:]) <= 0)
        i = int(past.argmax()) if past.any() else _SECTIONS - 1
        a, b = points[i], points[i + 1]
    return float(a)
