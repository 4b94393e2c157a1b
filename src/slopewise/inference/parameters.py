"""The table of parameters, which every report and export shows."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from slopewise.errors import FitError, InputError
from slopewise.estimates import step_limit
from slopewise.inference.distributions import quantile, two_sided_p
from slopewise.inference.equation import units_of
from slopewise.inference.profile import profile_intervals
from slopewise.solution import Solution

Intervals = dict[str, tuple[float, float]]

_QUICK_PROFILE = 200_000  # rows times parameters squared
_SLOWER = 500  # times, where each residual is itself solved for or each derivative is numerical
_TELLING = 0.15  # of the half-width: an end that moves this far changes what a reader concludes


class Parameter(NamedTuple):
    name: str
    value: float
    stderr: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    unit: str = ""
    status: Literal["", "fixed", "at bound", "undetermined"] = ""


def table(solution: Solution, limits: Mapping[str, tuple[float, float]] | None = None) -> list[Parameter]:
    """With these intervals, or else the symmetric ones."""
    limits, units = limits or intervals(solution), units_of(solution.problem)
    stderr, p = solution.stderr, p_values(solution)
    return [
        Parameter(name, value, stderr[name], *limits[name], p[name], units.get(name, ""), _status(solution, name))
        for name, value in solution.params.items()
    ]


def _status(solution: Solution, name: str) -> Literal["", "fixed", "at bound", "undetermined"]:
    if name in solution.estimates.undetermined:
        return "undetermined"
    if name in solution.problem.fixed:
        return "fixed"
    return "at bound" if name in solution.estimates.at_bound else ""


def p_values(solution: Solution) -> dict[str, float]:
    params, dof = solution.params, solution.error_dof
    return {k: two_sided_p(params[k] / s, dof) if 0 < s < math.inf else math.nan for k, s in solution.stderr.items()}


def intervals(solution: Solution, level: float = 0.95, method: str = "wald") -> Intervals:
    if method not in ("wald", "profile"):
        raise InputError(f"There is no interval method {method!r}. Choose 'wald' or 'profile'.")
    q, params = quantile(level, solution.error_dof), solution.params
    found = {name: _symmetric(params[name], error, q) for name, error in solution.stderr.items()}
    for name, step in solution.estimates.steps.items():
        found[name] = step.interval(step_limit(level, max(solution.error_dof, 1)))
    if method == "wald":
        return found
    return found | profile_intervals(solution.problem, solution.estimates, q * solution.error_scale)


def _symmetric(value: float, error: float, q: float) -> tuple[float, float]:
    if error == math.inf:
        return -math.inf, math.inf
    half_width = q * error if error else 0.0
    return value - half_width, value + half_width


def telling_profile(solution: Solution) -> Intervals | None:
    """The profile intervals, if they are quick to find and differ much from the symmetric ones."""
    slow = solution.noise.adjust is not None or not solution.model.has_formula
    work = solution.n * len(solution.params) ** 2 * (1 + _SLOWER * slow)
    if solution.data.is_sampled or work > _QUICK_PROFILE or solution.estimates.error_scatter:
        return None
    try:
        wald, profile = intervals(solution), intervals(solution, method="profile")
    except FitError:
        return None
    for name, (low, high) in wald.items():
        if max(abs(profile[name][0] - low), abs(profile[name][1] - high)) > _TELLING * (high - low) / 2:
            return profile
    return None
