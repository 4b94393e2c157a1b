"""From a minimum on some rows to the solution on all, in the model's customary form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from slopewise.algebra import factor as f
from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import FitError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import Curve, curve_of
from slopewise.models.design import Basis
from slopewise.problem import Problem
from slopewise.solve.domain import check_rows
from slopewise.solve.local.equivalents import tidy
from slopewise.solve.local.marquardt import approach
from slopewise.solve.local.polish import Iterate, Polisher
from slopewise.solve.local.separable import Separable, separable_of

_ORTHOGONAL_STEPS = 100
_ORTHOGONAL_TOLERANCE = 1e-7  # of the cost
_SAME_CURVE = 1e-9  # of the largest fitted value
_SUSPECT = 1e-10  # of the largest amplitude: one this small may be negligible
_NEGLIGIBLE = 1e-14  # of the response: an amplitude this small is zero, and what it multiplies is undetermined


def conclude(problem: Problem, model: Separable, rows: Block, theta: Array) -> Estimates:
    """From a minimum on some rows to the solution on all."""
    theta = tidy(model, rows, theta[:, None], problem.start, box_of(problem.bounds, model.names))[:, 0]
    amplitudes = np.abs(theta[model.linear])
    if len(amplitudes) and amplitudes.min() <= _SUSPECT * amplitudes.max():
        sizes = np.abs(theta) * f.lengths(rows.weigh(model.curve.gradient(rows.x, theta, rows.n)))
        theta[model.linear] *= (sizes[model.linear] > _NEGLIGIBLE * f.lengths(rows.weigh(rows.y))) | model.divisors
    found = dict(zip(model.names, theta.tolist(), strict=True))
    if (values := canonical(problem, found)) != found:
        old, new = model.curve.values(rows.x, np.array([theta, list(values.values())]), rows.n)
        if not np.abs(new - old).max() <= _SAME_CURVE * np.abs(old).max():  # far out on a tail, the other form cancels
            values = found
    return polished(problem, problem.free.curve, values)


def canonical(problem: Problem, values: dict[str, float]) -> dict[str, float]:
    """A named model's one form, unless that would break a fixed value or a bound."""
    if problem.model.canonical is None:
        return values
    new = problem.model.canonical({**values, **problem.fixed})
    allowed = {**problem.bounds, **{name: (value, value) for name, value in problem.fixed.items()}}
    return {k: new[k] for k in values} if all(low <= new[k] <= high for k, (low, high) in allowed.items()) else values


def canonical_columns(problem: Problem, names: Sequence[str], theta: Array) -> Array:
    """`canonical` for each column of values."""
    each = (canonical(problem, dict(zip(names, column, strict=True))) for column in theta.T.tolist())
    return np.array([list(values.values()) for values in each]).T


def polished(problem: Problem, curve: Curve, values: Mapping[str, float]) -> Estimates:
    """The minimum on every row that lies near these values."""
    data, box = problem.data, box_of(problem.bounds, curve.names)
    theta = np.array([values[name] for name in curve.names])
    if problem.noise.adjust:
        whole = separable_of(curve.expr, curve.names, project=False)
        theta = approach(whole, data.sample, theta[:, None], box, _ORTHOGONAL_STEPS, _ORTHOGONAL_TOLERANCE).theta[:, 0]
    polisher = Polisher(curve, data, box, least_scatter=1.0 if problem.noise.counts else 0.0)
    if not len(theta):
        return Estimates(curve, theta, np.zeros((0, 0)), {}, np.zeros((0, 0)), polisher.norm_at(theta))
    if (first := polisher.at(theta)) is None:
        check_rows([curve.expr], data)
        raise FitError("The model has no value on some rows at the best parameters found. Give start or bounds.")
    point, lost = polisher.descend(first)
    values = problem.model.without_traces(dict(zip(curve.names, point.theta.tolist(), strict=True)))
    if held := {name: value for name, value in values.items() if value in problem.bounds.get(name, ())}:
        rest = curve_of(e.substitute(curve.expr, held), tuple(name for name in curve.names if name not in held))
        estimates = polished(problem, rest, values)
        return estimates._replace(at_bound=held | dict(estimates.at_bound))
    return estimates_at(curve, point, lost)


def estimates_at(curve: Curve, point: Iterate, lost: tuple[str, ...]) -> Estimates:
    """`lost` names the parameters that were running off to infinity."""
    factor, values = point.factor, dict(zip(curve.names, point.theta.tolist(), strict=True))
    unseen = np.zeros(len(values), bool) if factor.null is None else f.moved_by(factor.null, 1 / factor.column_norms)
    undetermined = tuple(name for name, moved in zip(curve.names, unseen, strict=True) if moved or name in lost)
    estimates = Estimates(
        curve, point.theta, factor.cov_factor, values, factor.cov_factor, point.residual_norm, factor.null
    )
    return estimates._replace(undetermined=undetermined, runaway=lost)


@np.errstate(all="ignore")
def from_linear(problem: Problem, linear: Estimates) -> Estimates:
    """A linear model with bounds that hold or errors in x, starting from its plain solution."""
    free, basis = problem.free, linear.shape
    inside = {k: float(np.clip(v, *problem.bounds.get(k, (-np.inf, np.inf)))) for k, v in linear.values.items()}
    if problem.bounds or linear.undetermined:
        return polished(problem, free.curve, inside)
    # The shifted basis keeps the digits when x is far from zero.
    assert isinstance(basis, Basis)
    active = basis.design.active
    curve = curve_of(e.substitute(basis.expr, dict.fromkeys(basis.names[: active.start], 0.0)), basis.names[active])
    working = polished(replace(problem, start={}), curve, dict(zip(basis.names, linear.theta, strict=True)))
    both = np.zeros((len(basis.names), 1 + working.rank))
    both[active] = np.column_stack([working.theta, working.cov_factor])
    params = basis.to_params(both)
    return working._replace(
        shape=basis,
        theta=both[:, 0],
        cov_factor=both[:, 1:],
        values=dict(zip(free.params, params[:, 0].tolist(), strict=True)),
        param_cov_factor=params[:, 1:],
        null=None,
        undetermined=free.params if working.undetermined else (),
    )
