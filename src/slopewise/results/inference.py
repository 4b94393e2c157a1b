"""Distributions, and the noise of a new reading."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.curve import curve_of, spread
from slopewise.models.tape import Tape
from slopewise.table import Array, Columns

if TYPE_CHECKING:
    from slopewise.results.fit import Fit


def quantile(level: float, dof: float) -> float:
    """How many standard errors a two-sided interval reaches: Student's t, or the normal for infinite `dof`."""
    from scipy.special import ndtri, stdtrit

    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise InputError(f"The level is {level!r}. Give a share between 0 and 1, such as 0.95.")
    tail = (1 - level) / 2
    return -float(ndtri(tail) if dof == math.inf else stdtrit(dof, tail)) if dof > 0 else math.nan


def two_sided_p(t: float, dof: float) -> float:
    from scipy.special import ndtr, stdtr

    return 2 * float(ndtr(-abs(t)) if dof == math.inf else stdtr(dof, -abs(t)))


class Reading(NamedTuple):
    """What the caller says of a new reading. With neither, the fit's own constant or expression is used."""

    sigma: Any = None
    weight: Any = None

    def noise(self, fit: Fit, x: Columns, values: Array) -> Array:
        """Its standard deviation, at these x and fitted values."""
        weighting, solution = fit.problem.weighting, fit.solution
        if self.sigma is not None and self.weight is not None:
            raise InputError("Give the new reading's sigma or its weight, not both.")
        if self.sigma is not None:
            return _positive("sigma", self.sigma, len(values))
        if self.weight is not None and fit.problem.absolute:
            raise InputError("This fit was made with sigma. Give the new reading's sigma=, not a weight.")
        scatter = fit.error_scale if solution.huber_scale is None else solution.huber_scale
        if self.weight is not None:
            return scatter / np.sqrt(_positive("weight", self.weight, len(values)))
        if weighting is None:
            return np.full(len(values), scatter)
        known = len(x) + (fit.problem.model.left is None)
        if any(i >= known for expr in (weighting.expr, weighting.sigma_x or e.ZERO) for i in e.leaves(expr, "data")):
            option = "sigma" if fit.problem.absolute else "weight"
            raise InputError(
                f"Each row of this fit had its own {option}, so a new reading needs one too. "
                f"Give {option}= (on the command line, --new-{option})."
            )
        with np.errstate(all="ignore"):
            stated = weighting.stated([*x, values], len(values))
            noise = np.abs(stated) if weighting.kind == "sigma" else scatter / np.sqrt(stated)
        if weighting.sigma_x is None:
            return noise
        slope = curve_of(solution.shape.expr, solution.shape.names).along_x(x, spread(solution.theta))[1]
        return np.hypot(noise, slope * Tape((), [weighting.sigma_x])([*x, values])[0])


def _positive(option: str, value: Any, n: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(value, dtype=float), n)
    except (TypeError, ValueError):
        values = np.array([math.nan])
    if not (np.isfinite(values) & (values >= 0 if option == "sigma" else values > 0)).all():
        raise InputError(f"The new reading's {option} must be a positive number, or one for each x.")
    return values
