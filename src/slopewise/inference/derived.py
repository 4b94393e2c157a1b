"""A function of the parameters, with its uncertainty."""

import math
import re
from contextlib import suppress

import numpy as np

from slopewise.algebra.factor import lengths, moved_by
from slopewise.columns import listed
from slopewise.errors import FitError, InputError
from slopewise.formatting import general
from slopewise.inference import parameters, profile
from slopewise.inference.distributions import quantile
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.parser import parse
from slopewise.models.printing import quote
from slopewise.notes import Estimate
from slopewise.solution import Solution


def expression_of(text: str, model: Model) -> Node:
    params, areas = model.params, model.areas
    if str(text).strip() in params:  # a coefficient's name need not be a formula
        return e.param(str(text).strip())
    formula = parse(_with_levels_quoted(str(text), params))
    if formula.left is not None and formula.left.op != "name":
        raise InputError("Give an expression of the parameters, such as log(2)/k, or name = expression.")
    expr = e.rewrite(formula.right, lambda n: areas.get(n.value, e.param(n.value)) if n.op in ("name", "quoted") else n)
    if unknown := sorted(expr.params - set(params)):
        raise InputError(f"{unknown[0]!r} is no parameter of this fit. Use {listed([*params, *areas])}.")
    return expr


def _with_levels_quoted(text: str, params: tuple[str, ...]) -> str:
    """A label may hold any character, so `a[label]` is found by its whole name, the longest first."""
    names = sorted((name for name in params if "[" in name and name in text), key=len, reverse=True)
    pattern = "|".join([r"`[^`]*`", *(rf"(?<!\w){re.escape(name)}" for name in names), r"\w+\[[^\]]*\]"])
    return re.sub(pattern, lambda match: match[0] if match[0].startswith("`") else quote(match[0]), text)


def derive(solution: Solution, text: str, level: float, method: str = "auto") -> Estimate:
    """The standard error carries the covariance through to first order. The interval is found as a parameter's is."""
    params, estimates, profiled = solution.params, solution.estimates, parameters.is_profiled(solution, method)
    expr = expression_of(text, solution.model)
    free = e.substitute(expr, {k: v for k, v in params.items() if k not in estimates.values})
    curve, theta = curve_of(free, tuple(estimates.values)), np.array(list(estimates.values.values()))
    value, gradient = float(curve.values([], theta, 1)[0]), curve.gradient([], theta, 1)[:, 0]
    if not math.isfinite(value):
        values = ", ".join(f"{name} = {general(params[name])}" for name in sorted(expr.params))
        raise InputError(f"{text} has no value at {values}. Check the expression.")
    if expr.op == "param" and (profiled or expr.value in estimates.steps or solution.saved):
        ends = parameters.limits(solution, level, method, [expr.value]).ends
        return Estimate(value, solution.stderr[expr.value], *ends[expr.value])
    error, null = float(lengths(gradient @ solution.param_cov_factor)), estimates.null
    if null is not None and moved_by(gradient @ null, lengths(np.abs(gradient) @ np.abs(null))):
        return Estimate(value, math.inf, -math.inf, math.inf)
    if not expr.params.isdisjoint(estimates.at_bound):
        return Estimate(value, math.nan, math.nan, math.nan)
    if len(free.params) == 1 and (edge := min(free.params)) in estimates.steps:
        scanned = parameters.limits(solution, level, "wald").ends[edge]
        return Estimate(value, error, *profile.mapped(curve_of(free, (edge,)), params[edge], *scanned))
    if profiled and error > 0:
        textbook = float(lengths(gradient @ solution.at_weights.param_cov_factor))
        rise = parameters.threshold(solution, level, error, textbook, solution.dof_of(gradient))
        with suppress(*[FitError] * (method == "auto")):
            if limits := profile.of_function(solution, free, rise):
                return Estimate(value, error, *limits)
    half_width = quantile(level, solution.dof_of(gradient)) * error
    return Estimate(value, error, value - half_width, value + half_width)
