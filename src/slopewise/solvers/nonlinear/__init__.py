"""Least squares for a model that is not linear in its parameters: find the minima, choose one, finish it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from slopewise.data.block import Block
from slopewise.errors import FitError
from slopewise.models import expression as e
from slopewise.models.curve import Curve, curve_of
from slopewise.models.design import Basis
from slopewise.models.model import round_origin
from slopewise.problem import Problem, Rival, Solution
from slopewise.solvers import factor as f
from slopewise.solvers.domain import check_rows
from slopewise.solvers.nonlinear.equivalents import tidy
from slopewise.solvers.nonlinear.finish import Finisher
from slopewise.solvers.nonlinear.functions import FunctionSearch, needs_every_row
from slopewise.solvers.nonlinear.marquardt import Minima, minimise, rounding
from slopewise.solvers.nonlinear.search import JUDGED_ROWS, Search, in_order, thinned
from slopewise.solvers.nonlinear.separable import Separable, cofactors, separable_of
from slopewise.solvers.stacked import box_of
from slopewise.table import Array

RIVAL = 3.84
"""In residual variances: a solution within this of the best cannot be rejected at 95%."""
_MOST_STEPS = 500
_HANDOVER = 1e-4  # of the cost: when a step would gain less, undamped steps take over
_MOST_RIVALS = 3
_EXTREME = 1e285
_BETWEEN = np.array([0, 0.19, 0.38, 0.62, 0.81])  # of a gap in x: uneven, so that no alias can hide
_NEGLIGIBLE = 1e-14  # of the response: an amplitude this small is zero, and what it multiplies is undetermined


@np.errstate(all="ignore")
def solve_nonlinear(problem: Problem, may_search: bool = True) -> Solution:
    """An amplitude that ends at the limit of the floats is no answer, however the cost looks from there."""
    try:
        solution = _minimum(problem, may_search)
    except FitError as error:
        raise FitError(f"{error}{_advice(problem)}") from None
    sizes = {name: abs(solution.values.get(name, 1.0)) for name in sorted(cofactors(problem.free.expr))}
    for name, size in sizes.items():
        if not 1 / _EXTREME < size < _EXTREME and (size or _advice(problem)):
            remedy = _advice(problem) or " Try a simpler model, or give bounds."
            raise FitError(f"The fit did not converge: {name} kept drifting to the limit of floating point.{remedy}")
    return solution


def _advice(problem: Problem) -> str:
    x = problem.data.outline.x
    origin = len(x) == 1 and not problem.model.origin and round_origin(float(x[0].min()), float(x[0].max()))
    if not origin or not cofactors(problem.free.expr):
        return ""
    name, at = problem.data.layout.short_names[0], f"{origin:.15g}"
    return f" With {name} so far from zero, type the formula in ({name} - {at}), or a power in ({name}/{at})."


def _minimum(problem: Problem, may_search: bool) -> Solution:
    """Downhill from the start if it is complete. If it is not, or leads to no proper minimum, by a search."""
    free = problem.free
    model, block = separable_of(free.expr, free.params), _outline(problem)
    intact = needs_every_row(problem, model, block)
    found, started = None, all(name in problem.start for name in model.names[model.stepped])
    if started:
        rows = block if intact or block.n <= JUDGED_ROWS else thinned(block, JUDGED_ROWS, block.y - block.y.mean())
        start = np.array([[problem.start.get(name, 0.0)] for name in model.names])
        minima = minimise(model, rows, start, box_of(problem.bounds, model.names), _MOST_STEPS, _HANDOVER)
        if np.isfinite(minima.cost[0]):
            with suppress(FitError):
                found = _conclude(problem, model, rows, minima.theta[:, 0])
        if found and not (found.undetermined and may_search):
            return found
    try:
        searched = _searched(problem, _search(problem, model, block, intact, {} if started else problem.start))
    except FitError:
        if found is None:
            raise
        return found
    return found if found and found.norm <= searched.norm * (1 + 1e-6) else searched


def _outline(problem: Problem) -> Block:
    """Rows to search on, in units whose squares are safe."""
    block = problem.data.outline._replace(sigma_x=None)
    if not block.n:
        problem.data.reduce(len)  # says why there are no rows
    size = float(np.abs(block.weigh(block.y)).max())
    return block if 1e-60 < size < 1e60 or not size else block._replace(w=block.weigh(np.full(block.n, 1 / size)))


def _search(problem: Problem, model: Separable, block: Block, intact: bool, start: Mapping[str, float]) -> Search:
    kind = FunctionSearch if model.expr.op == "call" else Search
    return kind(model, block if intact else in_order(block), start, problem.bounds, problem.data.census.n, intact)


def _searched(problem: Problem, search: Search) -> Solution:
    model, minima = search.model, search.run()
    if not len(minima.cost):
        check_rows([model.expr], problem.data)
        raise FitError(
            "No parameter values were found at which the model has a value on every row. "
            "Check the formula, or give start values."
        )
    rows, solutions, failure = search.judged, [], None
    dof = max(rows.n - len(model.names), 1)
    variance = 1.0 if problem.absolute and minima.cost[0] < dof else minima.cost[0] / dof
    close = minima.take(minima.cost <= minima.cost[0] + 2 * RIVAL * variance + 1e6 * rounding(rows))
    for theta in (close.theta if search.intact else _smoothest_first(model, rows, close)).T[: 1 + _MOST_RIVALS]:
        try:
            solutions.append(_conclude(problem, model, rows, theta))
        except FitError as error:
            failure = failure or error
    if not solutions:
        raise failure or AssertionError
    return _with_rivals(problem, solutions)


def _smoothest_first(model: Separable, rows: Block, minima: Minima) -> Array:
    """Without those that swing wildly between the points, as an alias or a pole does, if a calm one fits as well."""
    if len(minima.cost) == 1 or len(rows.x) != 1:
        return minima.theta
    swing = swings(model, rows.x[0], minima.theta)[1]
    return minima.theta[:, swing <= 1.5 * swing.min()]


def swings(model: Separable, x: Array, theta: Array) -> tuple[Array, Array]:
    """How far each curve travels up and down from one sorted x to the next, and with what it does between them."""
    fine = (x[..., :-1, None] + np.diff(x)[..., None] * _BETWEEN).reshape(*x.shape[:-1], -1)
    values = model.curve.values([fine], theta.T, fine.shape[-1])
    at_points, between = (np.abs(np.diff(each)).sum(axis=1) for each in (values[:, :: len(_BETWEEN)], values))
    return at_points, np.fmin(between, np.inf)


def _with_rivals(problem: Problem, solutions: list[Solution]) -> Solution:
    """The best, with the others that fit about as well, draw another curve, and lie outside its error bars."""
    best, *others = sorted(solutions, key=lambda each: each.norm * (1 + 1e-6 * bool(each.undetermined)))
    dof, block = problem.data.census.n - best.rank, problem.data.sample
    scatter = best.norm / math.sqrt(max(dof, 1))
    scatter = max(scatter, 1.0) if problem.absolute else scatter
    errors = dict(zip(best.values, f.lengths(best.param_root) * scatter, strict=True))
    rivals = []
    for other in others:
        apart = f.lengths(block.weigh(best.residuals(block) - other.residuals(block)))
        beyond = any(abs(other.values.get(k, v) - v) > 2 * errors[k] for k, v in best.values.items())
        near = other.norm <= math.hypot(best.norm, math.sqrt(RIVAL) * scatter)
        distinct = apart > 0.1 * scatter + 1e-9 * f.lengths(block.weigh(block.y))
        if near and beyond and distinct and not other.undetermined:
            rivals.append(Rival({**other.at_bound, **other.values}, other.norm))
    return best._replace(rivals=tuple(rivals))


def _conclude(problem: Problem, model: Separable, rows: Block, theta: Array) -> Solution:
    """From a minimum on some rows to the solution on all."""
    theta = tidy(model, rows, theta[:, None], problem.start, box_of(problem.bounds, model.names))[:, 0]
    cost_free = model.linear.stop and np.abs(theta[model.linear]).min() <= 1e-10 * np.abs(theta[model.linear]).max()
    if cost_free:
        sizes = np.abs(theta) * f.lengths(rows.weigh(model.curve.gradient(rows.x, theta, rows.n)))
        theta[model.linear] *= sizes[model.linear] > _NEGLIGIBLE * f.lengths(rows.weigh(rows.y))
    found = dict(zip(model.names, theta.tolist(), strict=True))
    if (values := canonical(problem, found)) != found:
        old, new = model.curve.values(rows.x, np.array([theta, list(values.values())]), rows.n)
        if not np.abs(new - old).max() <= 1e-9 * np.abs(old).max():  # far out on a tail, the other form cancels
            values = found
    return finished(problem, problem.free.curve, values)


def canonical(problem: Problem, values: dict[str, float]) -> dict[str, float]:
    """A named model's one form, unless that would break a fixed value or a bound."""
    named = problem.model.named
    if not named or not named.canonical:
        return values
    new = named.canonical({**values, **problem.fixed})
    allowed = {**problem.bounds, **{name: (value, value) for name, value in problem.fixed.items()}}
    return {k: new[k] for k in values} if all(low <= new[k] <= high for k, (low, high) in allowed.items()) else values


def canonical_columns(problem: Problem, names: Sequence[str], theta: Array) -> Array:
    """`canonical` for each column of values."""
    each = (canonical(problem, dict(zip(names, column, strict=True))) for column in theta.T.tolist())
    return np.array([list(values.values()) for values in each]).T


def finished(problem: Problem, curve: Curve, values: Mapping[str, float]) -> Solution:
    """The minimum on every row that lies near these values."""
    data, box = problem.data, box_of(problem.bounds, curve.names)
    theta = np.array([values[name] for name in curve.names])
    if problem.errors_in_x:
        whole = separable_of(curve.expr, curve.names, project=False)
        theta = minimise(whole, data.sample, theta[:, None], box, _MOST_STEPS // 5, 1e-7).theta[:, 0]
    finisher = Finisher(curve, data, box)
    if not len(theta):
        return Solution(curve, theta, np.zeros((0, 0)), {}, np.zeros((0, 0)), finisher.norm_at(theta), data)
    if (first := finisher.at(theta)) is None:
        check_rows([curve.expr], data)
        raise FitError("The model has no value on some rows at the best parameters found. Give start or bounds.")
    point, lost = finisher.descend(first)
    values = dict(zip(curve.names, point.theta.tolist(), strict=True))
    if held := {name: value for name, value in values.items() if value in problem.bounds.get(name, ())}:
        rest = curve_of(e.substitute(curve.expr, held), tuple(name for name in curve.names if name not in held))
        solution = finished(problem, rest, values)
        return solution._replace(at_bound=held | dict(solution.at_bound))
    factor = point.factor
    unseen = np.zeros(len(theta), bool) if factor.null is None else f.moved_by(factor.null, 1 / factor.norms)
    undetermined = tuple(name for name, moved in zip(curve.names, unseen, strict=True) if moved or name in lost)
    return Solution(curve, point.theta, factor.root, values, factor.root, point.norm, data, factor.null, undetermined)


@np.errstate(all="ignore")
def from_linear(problem: Problem, linear: Solution) -> Solution:
    """A linear model with bounds that hold or errors in x, starting from its plain solution."""
    free, basis = problem.free, linear.shape
    inside = {k: float(np.clip(v, *problem.bounds.get(k, (-np.inf, np.inf)))) for k, v in linear.values.items()}
    if problem.bounds or linear.undetermined:
        return finished(problem, free.curve, inside)
    # The shifted basis keeps the digits when x is far from zero.
    assert isinstance(basis, Basis)
    active = basis.design.active
    curve = curve_of(e.substitute(basis.expr, dict.fromkeys(basis.names[: active.start], 0.0)), basis.names[active])
    working = finished(replace(problem, start={}), curve, dict(zip(basis.names, linear.theta, strict=True)))
    both = np.zeros((len(basis.names), 1 + working.rank))
    both[active] = np.column_stack([working.theta, working.root])
    params = basis.to_params(both)
    return working._replace(
        shape=basis,
        theta=both[:, 0],
        root=both[:, 1:],
        values=dict(zip(free.params, params[:, 0].tolist(), strict=True)),
        param_root=params[:, 1:],
        null=None,
        undetermined=free.params if working.undetermined else (),
    )


@np.errstate(all="ignore")
def rough_guess(problem: Problem) -> dict[str, float]:
    """A start in the right valley, for methods that only go downhill. Given starts are kept."""
    free = problem.free
    model = separable_of(free.expr, free.params)
    block = _outline(problem)
    theta = _search(problem, model, block, needs_every_row(problem, model, block), problem.start).rough()
    if theta is None:
        check_rows([free.expr], problem.data)
        raise FitError("No start was found at which the model has a value on every row. Give start values.")
    guess = canonical(problem, dict(zip(model.names, theta.tolist(), strict=True))) if not problem.start else None
    values = guess or dict(zip(model.names, theta.tolist(), strict=True))
    return {name: problem.start.get(name, values[name]) for name in free.params}
