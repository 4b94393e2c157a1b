"""The table of parameters, which every report and export shows."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from slopewise.errors import FitError, InputError
from slopewise.inference import profile
from slopewise.inference.distributions import quantile, two_sided_p
from slopewise.inference.equation import units_of
from slopewise.solution import Intervals, Limits, Solution

MOST_PROFILED_ROWS = 10_000
MOST_PROFILED_PARAMETERS = 40  # over all the levels or curves: each profile refits every one of them


class Parameter(NamedTuple):
    name: str
    value: float
    stderr: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    unit: str = ""
    status: Literal["", "fixed", "at bound", "undetermined"] = ""


def table(solution: Solution, ends: Intervals) -> list[Parameter]:
    units, stderr, p = units_of(solution.problem), solution.stderr, p_values(solution)
    return [
        Parameter(name, value, stderr[name], *ends[name], p[name], units.get(name, ""), _status(solution, name))
        for name, value in solution.params.items()
    ]


def _status(solution: Solution, name: str) -> Literal["", "fixed", "at bound", "undetermined"]:
    if name in solution.estimates.undetermined:
        return "undetermined"
    if name in solution.problem.fixed:
        return "fixed"
    return "at bound" if name in solution.estimates.at_bound else ""


def p_values(solution: Solution) -> dict[str, float]:
    params, dof = solution.params, solution.error_dofs
    return {k: two_sided_p(params[k] / s, dof[k]) if 0 < s < math.inf else math.nan for k, s in solution.stderr.items()}


def is_profiled(solution: Solution, method: str) -> bool:
    """The one rule for parameters and derived values, wherever they are shown."""
    if method not in ("auto", "wald", "profile"):
        raise InputError(f"There is no interval method {method!r}. Choose 'auto', 'profile' or 'wald'.")
    if method == "profile":
        solution.refuse_if_penalised("A profile interval")
    if method != "auto":
        return method == "profile"
    if solution.saved and solution.saved.method != "profile":
        return False
    noise, data = solution.noise, solution.data
    has_rows = data.has_values and not data.is_sampled and noise.is_complete
    is_alone = solution.estimates.error_scatter is None or solution.whole is not None
    quick = solution.n <= MOST_PROFILED_ROWS and solution.model.has_formula and not _has_many_levels(solution)
    return _is_curved(solution) and has_rows and is_alone and quick and not noise.robust and solution.error_dof > 0


def _has_many_levels(solution: Solution) -> bool:
    return len(solution.estimates.values) > MOST_PROFILED_PARAMETERS and bool(solution.model.families)


def _is_curved(solution: Solution) -> bool:
    return solution.noise.counts or not solution.problem.free.design


def limits(solution: Solution, level: float = 0.95, method: str = "auto", only: Collection[str] = ()) -> Limits:
    """If `only` some parameters are wanted, the others are not profiled."""
    if solution.saved and (level, method) == (0.95, "auto"):
        return solution.saved
    profiled, found = is_profiled(solution, method), _symmetric(solution, level)
    if profiled:
        errors, textbook, dofs = solution.stderr, solution.at_weights.stderr, solution.error_dofs
        names = [name for name in solution.problem.free.params if name in only or not only]
        rises = {name: threshold(solution, level, errors[name], textbook[name], dofs[name]) for name in names}
        with suppress(*[FitError] * (method == "auto")):
            return Limits(found | profile.of_parameters(solution, rises), "profile")
    return Limits(found, "wald" if _is_curved(solution) else "")


def threshold(solution: Solution, level: float, error: float, textbook: float, dof: float) -> float:
    """The root of the rise of the deviance that ends a profile. A corrected error stretches it as much."""
    stretch = error / textbook if 0 < textbook < math.inf else math.sqrt(_mean_inflation(solution))
    return quantile(level, dof) * solution.error_scale * stretch


def _mean_inflation(solution: Solution) -> float:
    """Of the variances, for a quantity that has none of its own."""
    correction = solution.correction
    return max(float(np.square(correction.factor).sum() / len(correction.factor)), 1.0) if correction else 1.0


def _symmetric(solution: Solution, level: float) -> Intervals:
    """But for the position of a break, which has the interval of its scan."""
    dofs, params, found = solution.error_dofs, solution.params, {}
    quantiles = {dof: quantile(level, dof) for dof in set(dofs.values())}
    for name, error in solution.stderr.items():
        half_width = error * quantiles[dofs[name]] if 0 < error < math.inf else error
        found[name] = params[name] - half_width, params[name] + half_width
    for name, step in solution.estimates.steps.items():
        error, textbook = solution.stderr[name], solution.textbook.stderr[name]
        inflation = (error / textbook) ** 2 if step.is_corner and 0 < textbook < math.inf else _mean_inflation(solution)
        found[name] = step.interval(step.limit(level, max(solution.error_dof, 1)) * inflation)
    return found
