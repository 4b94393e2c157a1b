"""Fit an untraced function, which may turn out to hold steps.

The cost has no slope along a step's position, an edge. So edges are placed by coordinate descent on their profiles, and
the other parameters are fitted with the edges held. An edge's interval comes from its profile too (`step_limit`).
"""

import math
from dataclasses import replace

import numpy as np

from slopewise.algebra.factor import EPS, lengths
from slopewise.columns import Array, listed
from slopewise.data.block import Block
from slopewise.errors import FitError, InputError
from slopewise.estimates import ChangePoint, Estimates, step_limit
from slopewise.noise.working import CurrentFit
from slopewise.problem import Problem
from slopewise.solve.functions.jumps import couplings, edges_of
from slopewise.solve.functions.scan import Line, Scan
from slopewise.solve.functions.traits import opaque_of, theta_of, with_edges
from slopewise.solve.nonlinear.conclude import polished
from slopewise.solve.nonlinear.solver import solve_nonlinear
from slopewise.solve.search.functions import searched_values

_MOST_ROUNDS = 6
_FOR_COUNTS = 3  # scans, each at the weights that the last fit gives
_PROGRESS = 1e-4  # of the variance: a round of scans that lowers the cost less is the last
_NORMAL_95 = 1.959963984540054
_UNIFORM = math.sqrt(12)  # a gap over the standard deviation of a position anywhere in it


class StepAwareSolver:
    """Solves one problem, under each weighting that its loss asks for. Its edges are held where scans put them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._looked = False
        self._turns = 0
        self._values: dict[str, float] = {}

    @np.errstate(all="ignore")
    def __call__(self, problem: Problem, may_search: bool = True) -> Estimates:
        problem = replace(problem, model=self.problem.model)
        if problem.model.traits.slow:  # one search is all that it can afford
            problem = replace(problem, start={**self._values, **problem.start})
        if not problem.edges:
            try:
                estimates = solve_nonlinear(problem, may_search)
            except FitError:
                if self._looked or problem.model.traits.slow or not self._finds_edges(searched_values(problem)):
                    raise
            else:
                if self._looked or not self._finds_edges(estimates.with_bounded):
                    return estimates
        elif not self._values:
            smooth = with_edges(problem, [])
            started = problem.start.keys() >= set(problem.free.params)
            values = dict(problem.start) if started else searched_values(smooth)
            if not values:
                raise FitError(
                    "No values were found at which the function has a value on every row. Give start values."
                )
            self._finds_edges(values)
        return self._scanned(replace(problem, model=self.problem.model), may_search)

    def _finds_edges(self, values: dict[str, float]) -> bool:
        """A step may show only near the answer."""
        problem = self.problem
        self._looked = True
        self._values = values
        if values:
            x = np.array(problem.data.sample_and_extremes.x)
            if found := edges_of(opaque_of(problem), x, theta_of(problem, values), problem.bounds):
                self.problem = with_edges(problem, [*problem.model.traits.edges, *found])
        return bool(self.problem.edges)

    def _scanned(self, problem: Problem, may_search: bool) -> Estimates:
        if problem.noise.moves_x or problem.noise.couples_rows:
            option = problem.noise.option
            raise InputError(f"{option} cannot be combined with a step in the model function. Leave {option} out.")
        self._turns += 1
        rows = _every_row(problem).unadjusted()
        for _ in range(_FOR_COUNTS if problem.noise.counts else 1):
            if may_search or self._turns.bit_count() == 1:  # weights settle geometrically, so fewer turns need a scan
                self._values = _best_gaps(problem, rows, self._values)
            held = holding_edges(problem, self._values)
            estimates = polished(held, held.free.curve, self._values)
            self._values = {**self._values, **estimates.with_bounded}
            rows = problem.noise.discounted(CurrentFit(estimates.shape, estimates.theta), rows)
        return estimates

    def completed(self, problem: Problem, estimates: Estimates) -> tuple[Problem, Estimates]:
        problem = replace(problem, model=self.problem.model)
        return problem, _with_steps(problem, estimates, self._values) if problem.edges else estimates


def _lines(problem: Problem, values: dict[str, float], name: str) -> list[Line]:
    """The directions in which to scan an edge: alone, and with each that moves the same jumps."""
    params = problem.model.params
    x, theta = np.array(problem.data.sample_and_extremes.x), theta_of(problem, values)
    lines = [Line(name)]
    for other in (other for other in problem.edges if other != name):
        ratios = couplings(opaque_of(problem), x, theta, params.index(name), params.index(other))
        lines += [Line(name, {other: ratio}) for ratio in ratios]
    return lines


def _best_gaps(problem: Problem, rows: Block, values: dict[str, float]) -> dict[str, float]:
    cost = math.inf
    for _ in range(_MOST_ROUNDS):
        before = cost
        for name in problem.edges:
            for line in reversed(_lines(problem, values, name)):  # alone last, to end in the middle of its gap
                scan = Scan(problem, rows, values, line)
                values, cost = scan.values(), scan.best.cost
        # One edge among linear parameters is settled by one scan. Else a better start may show a better gap.
        alone = len(problem.edges) == 1 and scan.model.nonlinear.start == scan.model.nonlinear.stop
        if alone or not cost < before - _PROGRESS * scan.variance:
            break
    return values


@np.errstate(all="ignore")
def _with_steps(problem: Problem, estimates: Estimates, values: dict[str, float]) -> Estimates:
    """With the edges among the values, and their uncertainty in the covariance."""
    rows = _every_row(problem)
    dof = max(rows.n - estimates.rank - len(problem.edges), 0)
    # Exact data still leave the gap open, and an error is kept as a multiple of the scatter.
    residual_norm = max(estimates.residual_norm, EPS * float(lengths(rows.weigh(rows.y))))
    if problem.noise.dispersion_known:
        scatter, limit = 1.0, step_limit(0.95)
    else:
        scatter = estimates.error_scatter[0] if estimates.error_scatter else residual_norm / math.sqrt(max(dof, 1))
        limit = step_limit(0.95, max(dof, 1))
    rows = problem.noise.discounted(CurrentFit(estimates.shape, estimates.theta), rows)
    steps, at_bound = {}, dict(estimates.at_bound)
    for name in problem.edges:
        scans = [Scan(problem, rows, values, line, scatter**2) for line in _lines(problem, values, name)]
        if (bound := scans[0].bound_met()) is None:
            steps[name] = _widest(name, [scan.step(limit) for scan in scans])
        else:
            at_bound[name] = bound
    names = [name for name in problem.free.params if name not in at_bound]
    lost = [name for name, step in steps.items() if not np.isfinite(step.interval(limit)).all()]
    columns = [_error_column(name, step, values, names, limit) / scatter for name, step in steps.items()]
    return estimates._replace(
        cov_factor=np.pad(estimates.cov_factor, ((0, 0), (0, len(steps)))),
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


def holding_edges(problem: Problem, values: dict[str, float]) -> Problem:
    held = {name: values[name] for name in problem.edges}
    bounds = {name: limits for name, limits in problem.bounds.items() if name not in held}
    return replace(problem, fixed={**problem.fixed, **held}, bounds=bounds)


def _spread(matrix: Array, estimates: Estimates, names: list[str]) -> Array:
    """With a row of zeros for each of `names` that the solution lacks."""
    spread = np.zeros((len(names), matrix.shape[1]))
    spread[[names.index(name) for name in estimates.values]] = matrix
    return spread


def _every_row(problem: Problem) -> Block:
    return problem.data.in_memory(
        f"Placing the step at {listed(problem.edges, quote=False)} needs",
        "Load the table first, as sw.read(path) does, or give the position a fixed value.",
    )
