"""Distributions, and the noise of a new reading."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Columns, listed
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.curve import curve_of, spread
from slopewise.models.left_side import left_side_of
from slopewise.models.tape import Tape

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

_STARTS = 9  # quantiles of the measured response, from the nearest of which a left side is undone
_BLIND_STARTS = np.outer([0.5, -0.5], 10.0 ** np.arange(-12, 13)).ravel()  # for a fit that was saved without its rows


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


class NewReading(NamedTuple):
    """What the caller says of a new reading. With neither, the fit's own constant or expression is used."""

    sigma: Any = None
    weight: Any = None

    def noise(self, fit: Fit, x: Columns, values: Array) -> Array:
        """Its standard deviation, at these x and fitted values, and on their scale."""
        weighting, estimates = fit.problem.weighting, fit.estimates
        if self.sigma is not None and self.weight is not None:
            raise InputError("Give the new reading's sigma or its weight, not both.")
        if self.sigma is not None:
            return _carried(fit, x, values, _positive("sigma", self.sigma, len(values)))
        if self.weight is not None and fit.problem.absolute:
            raise InputError("This fit was made with sigma. Give the new reading's sigma=, not a weight.")
        scatter = fit.error_scale if estimates.huber_scale is None else estimates.huber_scale
        if self.weight is not None:
            return scatter / np.sqrt(_positive("weight", self.weight, len(values)))
        if weighting is None:
            return np.full(len(values), scatter)
        needed = {i for expr in (weighting.expr, weighting.sigma_x or e.ZERO) for i in e.leaves(expr, "data")}
        if max(needed, default=0) > len(x):
            option = "sigma" if fit.problem.absolute else "weight"
            raise InputError(
                f"Each row of this fit had its own {option}, so a new reading needs one too. "
                f"Give {option}= (on the command line, --new-{option})."
            )
        columns = [*x, _response(fit, x, values) if len(x) in needed else values]
        with np.errstate(all="ignore"):
            stated = weighting.stated(columns, len(values))
            noise = _carried(fit, x, values, np.abs(stated)) if fit.problem.absolute else scatter / np.sqrt(stated)
        if weighting.sigma_x is None:
            return noise
        slope = curve_of(estimates.shape.expr, estimates.shape.names).along_x(x, spread(estimates.theta))[1]
        return np.hypot(noise, slope * Tape((), [weighting.sigma_x])(columns)[0])


def _carried(fit: Fit, x: Columns, values: Array, sigma: Array) -> Array:
    """A sigma of the response y, as that of a left side g(y): |g'(y)| sigma."""
    left, weighting = fit.problem.model.left, fit.problem.weighting
    if left is None or (weighting and weighting.of_left_side):
        return sigma
    slope = left_side_of(left, len(x)).derivative
    of_x_alone = all(i < len(x) for i in e.leaves(slope, "data"))
    columns = x if of_x_alone else [*x, _response(fit, x, values)]
    return sigma * np.abs(Tape((), [slope])(columns)[0])


def _response(fit: Fit, x: Columns, values: Array) -> Array:
    """Fitted values on the response's own scale."""
    left, layout = fit.problem.model.left, fit.layout
    if left is None:
        return values
    if others := [layout.columns[i].name for i in e.leaves(left, "data") if i > len(x)]:
        raise InputError(
            f"The scatter of a new reading depends on {listed(others)}, which the left side holds and x does not give. "
            "Make a column of the left side, and fit that."
        )
    starts = _BLIND_STARTS
    if fit.has_rows:
        measured = fit.data.sample.extra[layout.extra.index(layout.y)]
        starts = np.quantile(measured, np.linspace(0, 1, _STARTS), method="nearest")
    side = left_side_of(left, len(x))
    return side.inverse([*x], values, side.nearest([*x], values, starts))


def _positive(option: str, value: Any, n: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(value, dtype=float), n)
    except (TypeError, ValueError):
        values = np.array([math.nan])
    if not (np.isfinite(values) & (values >= 0 if option == "sigma" else values > 0)).all():
        raise InputError(f"The new reading's {option} must be a positive number, or one for each x.")
    return values
