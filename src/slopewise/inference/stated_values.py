"""Do the data reject stated values of some parameters?

The model is fitted again with those values fixed, at the fit's own last weights, and the rise of the loss is tested.
Where the loss is a parabola, the covariance gives that rise exactly. Wald's test takes it from the covariance
regardless, and serves where the errors are corrected or no refit is possible.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, listed
from slopewise.data.block import Block
from slopewise.errors import FitError, InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.hypotheses import Claim, extra_sum, wald_test
from slopewise.inference.profile import is_quadratic
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node
from slopewise.noise.base import Noise
from slopewise.noise.counts import Poisson
from slopewise.noise.residuals import refuse_if_changed, residual_norm
from slopewise.notes import Test
from slopewise.problem import Problem
from slopewise.solution import Solution
from slopewise.solve.driver import solve_at_weights

_ROUNDING = 1e-14  # of the response's norm: a smaller residual is an exact fit


@np.errstate(all="ignore")
def test(solution: Solution, stated: Mapping[str, Any]) -> Test:
    solution.refuse_if_penalised("test")
    values = _checked(solution, stated)
    words = listed((f"{name} = {general(value, 10)}" for name, value in values.items()), quote=False)
    claim = Claim(f"The data reject {words}", f"The data do not reject {words}")
    if not solution.error_dof > 0:
        raise InputError("There are too few degrees of freedom for a test. Add rows, or give sigma.")
    if solution.at_weights is solution and not solution.noise.robust:
        if is_quadratic(solution.problem):
            rise = _distance(solution, values, solution.estimates.param_cov_factor)
            return _of_rise(solution, claim, rise, len(values))
        if _can_refit(solution):
            return _of_rise(solution, claim, *_refitted(solution, values))
    dof = min(solution.error_dofs[name] for name in values)
    return wald_test(claim, _distance(solution, values, solution.param_cov_factor) ** 2, len(values), dof)


def _checked(solution: Solution, stated: Mapping[str, Any]) -> dict[str, float]:
    params, problem = solution.model.params, solution.problem
    if not isinstance(stated, Mapping) or not stated:
        raise InputError(f"Give the values to test by name, such as {params[0]}=0.")
    if unknown := [name for name in stated if name not in params]:
        raise InputError(f"{listed(unknown)} is no parameter of this fit. Use {listed(params)}.")
    values = dict.fromkeys(stated, math.nan)
    for name, given in stated.items():
        with suppress(TypeError, ValueError):
            values[name] = float(given)
        low, high = problem.bounds.get(name, (-math.inf, math.inf))
        if not math.isfinite(values[name]):
            raise InputError(f"{name} cannot be tested at {given!r}. Give a finite number.")
        if name in problem.fixed:
            raise InputError(f"{name} is fixed in this fit, so it cannot be tested. Fit again with it free.")
        if name in solution.estimates.undetermined:
            raise InputError(f"The data do not determine {name}, so it cannot be tested. Simplify the model.")
        if not low <= values[name] <= high:
            raise InputError(f"{name} = {general(values[name], 10)} lies outside its bounds. Widen them.")
    return values


def _distance(solution: Solution, values: Mapping[str, float], cov_factor: Array) -> float:
    """Mahalanobis's, from the factor itself: far from x = 0, the covariance has too few digits for it."""
    estimates = solution.estimates
    factors = dict(zip(estimates.values, cov_factor, strict=True))
    if lacking := [name for name in values if name not in factors or not lengths(factors[name]) > 0]:
        raise InputError(
            f"{listed(lacking, quote=False)} has no error estimate, which the Wald test of this fit needs. "
            "Widen its bounds, or test another parameter."
        )
    factor = np.array([factors[name] for name in values])
    differences = np.array([value - estimates.values[name] for name, value in values.items()])
    errors = lengths(factor)
    return float(lengths(np.linalg.lstsq(factor / errors[:, None], differences / errors)[0]))


def _of_rise(solution: Solution, claim: Claim, rise: float, extra: int) -> Test:
    """`rise` is the root of what the restriction adds to the loss."""
    dof = solution.error_dof
    if dof == math.inf:
        return extra_sum(claim, rise, 0.0, extra, dof)
    full, rounding = solution.error_scale * math.sqrt(dof), _ROUNDING * solution.totals[1]
    if full <= rounding and rise <= rounding:
        rise = 0.0
    return extra_sum(claim, math.hypot(full, rise), full, extra, dof)


def _can_refit(solution: Solution) -> bool:
    if solution.whole is not None:
        return True
    if solution.estimates.error_scatter or not (solution.data.has_values and solution.noise.is_complete):
        return False
    try:
        solution.data.reduce(len)
    except InputError:  # only a sample of the rows is left
        return False
    return True


def _refitted(solution: Solution, values: Mapping[str, float]) -> tuple[float, int]:
    """The root of the rise, and the parameters that were lost: an amplitude of 0 takes those of its shape with it."""
    prediction.refuse_if_rewritten(solution)
    problem, estimates = solution.problem, solution.estimates
    if solution.whole is not None:
        problem, estimates, names = solution.whole()
        values = {names[name]: value for name, value in values.items()}
    refuse_if_changed(estimates, problem.data)
    rest, best = problem.free.holding(values), estimates.with_bounded
    lost = {name: best[name] for name in rest.params if rest.has_formula and _is_idle(rest.expr, name)}
    fixed = {**problem.fixed, **lost, **values}
    restricted = replace(
        problem,
        data=problem.data.map(partial(_for_solving, problem.noise)),
        start={name: value for name, value in best.items() if name not in fixed},
        fixed=fixed,
        bounds={name: ends for name, ends in problem.bounds.items() if name not in fixed},
    )
    least, full = _least_norm(restricted), estimates.loss_norm
    return math.sqrt(max(least - full, 0.0)) * math.sqrt(least + full), len(values) + len(lost)


def _is_idle(expr: Node, name: str) -> bool:
    return derivative(expr, e.param(name)) == e.ZERO


def _for_solving(noise: Noise, block: Block) -> Block:
    return noise.at_first(block) if isinstance(noise, Poisson) else block._replace(adjust=noise.adjust)


def _least_norm(problem: Problem) -> float:
    """The better of descending from the start and searching afresh."""
    norms = []
    if not problem.free.params:
        nothing = np.zeros((0, 0))
        estimates = Estimates(problem.free.curve, np.zeros(0), nothing, {}, nothing, math.nan)
        norms.append(problem.data.reduce(partial(residual_norm, estimates), math.hypot))
    else:
        for start in problem.start, {}:
            with suppress(FitError, InputError):
                norms.append(solve_at_weights(replace(problem, start=start)).loss_norm)
    if not (norms := [norm for norm in norms if not math.isnan(norm)]):
        raise FitError("The model could not be fitted with those values. Check that it has a value on every row there.")
    return min(norms)
