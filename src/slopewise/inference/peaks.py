"""What is read off a model's parts: their own values, each peak's measures, and the values it is reported with."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns
from slopewise.errors import InputError
from slopewise.inference import derived, prediction
from slopewise.models.curve import curve_of
from slopewise.models.sums import Part
from slopewise.notes import Estimate
from slopewise.solution import Solution


class Peak(NamedTuple):
    center: float
    center_stderr: float
    height: float
    height_stderr: float
    fwhm: float
    fwhm_stderr: float
    area: float
    area_stderr: float


def components(solution: Solution, x: Columns, n: int) -> dict[str, Array]:
    """A model that is no sum is its own one part."""
    if not solution.model.parts:
        return {solution.model.name: prediction.values(solution, x, n)}
    params, found = solution.params, {}
    for part in solution.model.parts:
        names = tuple(part.names.values())
        theta = np.array([params[name] for name in names])
        found[part.label] = curve_of(solution.model.expression_of(part), names).values(x, theta, n)
    return found


def table(solution: Solution) -> list[Peak]:
    """In the order of their numbers. Errors carry the covariance through to first order."""
    return [_measured(solution, part) for part in solution.model.peaks]


@np.errstate(all="ignore")
def _measured(solution: Solution, part: Part) -> Peak:
    shape, params, stderr = part.shape, solution.params, solution.stderr
    a, center, *width_names = (part.names[name] for name in shape.names)
    widths, powers = np.array([params[name] for name in width_names]), np.array(shape.powers)
    spreads = np.abs(widths) ** powers
    by_width = powers * np.abs(widths) ** (powers - 1) * np.sign(widths)
    fwhm, *fwhm_slopes = shape.full_width(*spreads)
    names = [a, *width_names]
    area, theta = curve_of(part.area, tuple(names)), np.array([params[name] for name in names])
    fwhm_error = _error(solution, width_names, by_width * fwhm_slopes)
    area_error = _error(solution, names, area.gradient([], theta, 1)[:, 0])
    found = params[center], stderr[center], params[a], stderr[a], fwhm, fwhm_error
    return Peak(*map(float, (*found, area.values([], theta, 1)[0], area_error)))


def _error(solution: Solution, names: list[str], gradient: Array) -> float:
    """A parameter on a bound counts as fixed, as it does in the other errors, unless none is left free."""
    estimates = solution.estimates
    if not set(names).isdisjoint(estimates.undetermined):
        return math.inf
    if set(names).isdisjoint(estimates.values) and not set(names).isdisjoint(estimates.at_bound):
        return math.nan
    slopes = dict(zip(names, gradient, strict=True))
    return float(lengths(np.array([slopes.get(name, 0.0) for name in estimates.values]) @ solution.param_cov_factor))


def reported_with(solution: Solution, method: str = "auto") -> list[tuple[str, Estimate]]:
    """The derived values that the catalogue names for this model, of those that exist."""
    found = []
    for text in solution.model.derived:
        with suppress(InputError):
            found.append((text, derived.derive(solution, text, 0.95, method)))
    return found
