"""Fit a model whose parameters place corners or jumps.

Scans place the edges, and give their intervals. A corner is then an ordinary parameter of the covariance. The cost has
no slope along a jump, so that is held, and its uncertainty is added to the others' afterwards.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from slopewise.algebra.factor import EPS, lengths
from slopewise.columns import Array, listed
from slopewise.data.block import Block
from slopewise.errors import FitError, InputError
from slopewise.estimates import ChangePoint, Estimates, corner_limit, step_limit
from slopewise.noise.working import CurrentFit
from slopewise.problem import Problem
from slopewise.solve.breaks.formula import FormulaScan
from slopewise.solve.breaks.placement import Values, descended, searched
from slopewise.solve.breaks.scan import Scan
from slopewise.solve.irls import LeastSquares, Solved, UnderNoise
from slopewise.solve.local.polish import Polisher
from slopewise.solve.nonlinear.conclude import estimates_at, polished

MOST_EDGES = 6  # each is tried between every two others, so the work grows as the cube of their number
_NORMAL_95 = 1.959963984540054
_UNIFORM = math.sqrt(12)  # a gap over the standard deviation of a position anywhere in it


def solve_formula(problem: Problem, under_noise: UnderNoise, smooth: LeastSquares) -> Solved:
    if not _needs_scan(problem):
        return under_noise(problem, smooth)
    solver = BreakSolver(problem)
    return solver.completed(*under_noise(problem, solver))


def _needs_scan(problem: Problem) -> bool:
    """Corners among too many rows to hold are left to the ordinary solver: on so many, their profile is a parabola."""
    if not problem.edges:
        return False
    with suppress(*[InputError] * (not problem.jumps)):
        return bool(_every_row(problem).n)
    return False


class BreakSolver:
    """Solves one problem, under each weighting that its loss asks for."""

    scan: type[Scan] = FormulaScan

    def __init__(self, problem: Problem) -> None:
        if problem.model.has_formula and len(problem.edges) > MOST_EDGES:
            raise InputError(
                f"{len(problem.edges)} parameters place breaks, and the limit is {MOST_EDGES}. "
                "Give some of them fixed values, or fit the data in stretches with x_range."
            )
        self.problem = problem
        self._turns = 0
        self._values: Values = {}

    @np.errstate(all="ignore")
    def __call__(self, problem: Problem, may_search: bool = True) -> Estimates:
        if problem.jumps and problem.noise.moves_x:
            option = problem.noise.option
            raise InputError(f"{option} cannot be combined with a step in the model. Leave {option} out.")
        self._turns += 1
        rows = _for_scans(problem)
        # Weights settle geometrically, so few turns can move a jump. Each moves a corner a little.
        due = may_search or self._turns.bit_count() == 1 or problem.edges != problem.jumps
        if not self._values:
            self._values = searched(problem, rows)
        elif due:
            self._values = descended(self.scan, problem, rows, self._values).values
        estimates = _polished(holding(problem, problem.jumps, self._values), self._values)
        self._values = {**self._values, **estimates.with_bounded}
        return estimates

    def completed(self, problem: Problem, estimates: Estimates) -> tuple[Problem, Estimates]:
        problem = replace(problem, model=self.problem.model)
        return problem, _with_scans(self.scan, problem, estimates, self._values) if problem.edges else estimates


def holding(problem: Problem, names: tuple[str, ...], values: Values) -> Problem:
    held = {name: values[name] for name in names}
    bounds = {name: limits for name, limits in problem.bounds.items() if name not in held}
    return replace(problem, fixed={**problem.fixed, **held}, bounds=bounds)


def _polished(problem: Problem, values: Values) -> Estimates:
    """Of a problem with no jumps. A corner on a row may stall the steps, and is then held there."""
    with suppress(*[FitError] * bool(problem.edges)):
        estimates = polished(problem, problem.free.curve, values)
        if not (problem.edges and estimates.runaway):
            return estimates
    held = holding(problem, problem.edges, values)
    rest = polished(held, held.free.curve, values)
    on_bounds = {name: values[name] for name in problem.edges if values[name] in problem.bounds.get(name, ())}
    at_bound = {**rest.at_bound, **on_bounds}
    curve, values = problem.free.holding(at_bound).curve, values | rest.values
    point = Polisher(curve, problem.data, None).at(np.array([values[name] for name in curve.names]))
    assert point is not None
    return estimates_at(curve, point, rest.runaway)._replace(at_bound=at_bound)


@np.errstate(all="ignore")
def _with_scans(kind: type[Scan], problem: Problem, estimates: Estimates, values: Values) -> Estimates:
    """With each edge's interval, the jumps among the values, and their uncertainty in the covariance."""
    noise, rows = problem.noise, _for_scans(problem)
    dof = max(rows.n - estimates.rank - len(problem.jumps), 0)
    # Exact data still leave the gap open, and an error is kept as a multiple of the scatter.
    residual_norm = max(estimates.residual_norm, EPS * float(lengths(rows.weigh(rows.y))))
    if noise.dispersion_known:
        scatter, error_dof = 1.0, math.inf
    else:
        error_dof = max(dof, 1)
        scatter = estimates.error_scatter[0] if estimates.error_scatter else residual_norm / math.sqrt(error_dof)
    rows = noise.discounted(CurrentFit(estimates.shape, estimates.theta), rows)._replace(adjust=noise.adjust)
    steps, at_bound = {}, dict(estimates.at_bound)
    for name in (name for name in problem.edges if name not in estimates.at_bound):
        scans = [kind(problem, rows, values, line, scatter) for line in kind.lines(problem, values, name)]
        limit = (step_limit if name in problem.jumps else corner_limit)(0.95, error_dof)
        if name in problem.jumps and (bound := scans[0].bound_met()) is not None:
            at_bound[name] = bound
        else:
            steps[name] = _widest(name, [scan.change_point(limit) for scan in scans])
    names = [name for name in problem.free.params if name not in at_bound]
    limit = step_limit(0.95, error_dof)
    jumps = {name: step for name, step in steps.items() if not step.is_corner}
    lost = [name for name, step in steps.items() if not np.isfinite(step.interval(step.limit(0.95, error_dof))).all()]
    columns = [_error_column(name, step, values, names, limit) / scatter for name, step in jumps.items()]
    return estimates._replace(
        cov_factor=np.pad(estimates.cov_factor, ((0, 0), (0, len(jumps)))),
        values={name: values[name] for name in names},
        param_cov_factor=np.column_stack([_spread(estimates.param_cov_factor, estimates, names), *columns]),
        residual_norm=residual_norm,
        null=None if estimates.null is None else _spread(estimates.null, estimates, names),
        shape_null=estimates.null,
        undetermined=tuple(name for name in names if name in (*estimates.undetermined, *lost)),
        at_bound=at_bound,
        error_scatter=estimates.error_scatter and (estimates.error_scatter[0], dof),
        steps=steps,
    )


def _widest(name: str, steps: list[ChangePoint]) -> ChangePoint:
    if len(steps) == 1:
        return steps[0]
    lows = sorted((record for step in steps for record in step.lows), key=lambda record: record[1])
    highs = sorted((record for step in steps for record in step.highs), key=lambda record: -record[1])
    curves = sorted((curve for step in steps for curve in step.curves), key=lambda curve: curve[name])
    return ChangePoint(tuple(lows), tuple(highs), (curves[0], curves[-1]))


def _error_column(name: str, step: ChangePoint, values: dict[str, float], names: list[str], limit: float) -> Array:
    """How far each parameter moves with one standard error of the edge, two of which span its interval."""
    low, high = step.interval(limit)
    if not math.isfinite(high - low):
        return np.zeros(len(names))
    error = max(max(values[name] - low, high - values[name]) / _NORMAL_95, (high - low) / _UNIFORM)
    below, above = step.curves
    return error * np.array([1.0 if each == name else (above[each] - below[each]) / (high - low) for each in names])


def _spread(matrix: Array, estimates: Estimates, names: list[str]) -> Array:
    """With a row of zeros for each of `names` that the solution lacks."""
    spread = np.zeros((len(names), matrix.shape[1]))
    spread[[names.index(name) for name in estimates.values]] = matrix
    return spread


def _for_scans(problem: Problem) -> Block:
    """Sorted where the order means nothing, since a branch is chosen several times faster along runs of rows."""
    rows = _every_row(problem)
    is_free = problem.model.has_formula and not problem.noise.couples_rows
    return rows.take(rows.x[0].argsort(kind="stable")) if is_free else rows


def _every_row(problem: Problem) -> Block:
    return problem.data.in_memory(
        f"Placing the break at {listed(problem.edges, quote=False)} needs",
        "Load the table first, as sw.read(path) does, or give the position a fixed value.",
    )
