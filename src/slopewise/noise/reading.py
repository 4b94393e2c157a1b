"""A new reading, and the fitted curve where it would be taken."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Columns, listed
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import curve_of, spread
from slopewise.models.expression import Node
from slopewise.models.left_side import left_side_of
from slopewise.models.tape import Tape

_STARTS = 9  # quantiles of the measured response, from the nearest of which a left side is undone
_BLIND_STARTS = np.outer([0.5, -0.5], 10.0 ** np.arange(-12, 13)).ravel()  # for a fit that was saved without its rows


SIZE = -1


class VarianceCurve(NamedTuple):
    """The variance of a reading, in units of the one that its noise model states."""

    covariate: int
    """0 for the fitted value, the position of an x column from 1, or the last: the weight, or the `SIZE` of a count."""
    knots: Array
    variances: Array

    def at(self, x: Columns, fitted: Array, size: Array | None = None) -> Array:
        return np.interp(np.asarray([fitted, *x, size][self.covariate]), self.knots, self.variances)


class NewReading(NamedTuple):
    """What the caller says of it. With none, the fit's own constant or expression is used."""

    sigma: Any = None
    weight: Any = None
    trials: Any = None


@dataclass(frozen=True)
class Predicted:
    x: Columns
    values: Array
    estimates: Estimates
    rows: Rows
    left: Node | None
    """The left side, on whose scale the values are."""
    variance: VarianceCurve | None = None
    """If the errors are corrected."""

    def relative_variance(self, size: Array | None = None) -> Array | float:
        return self.variance.at(self.x, self.values, size) if self.variance else 1.0

    def columns_for(self, expressions: list[Node], option: str, with_response: bool = True) -> list[Array]:
        """The columns that these expressions read, which may only be x and the response."""
        needed = {i for expr in expressions for i in e.leaves(expr, "data")}
        if max(needed, default=-1) >= len(self.x) + with_response:
            raise InputError(
                f"Each row of this fit had its own {option}, so a new reading needs one too. "
                f"Give {option}= (on the command line, --new-{option})."
            )
        return [*self.x, self.response() if len(self.x) in needed else self.values]

    def slope(self) -> Array:
        """Along the first x."""
        shape = self.estimates.shape
        return curve_of(shape.expr, shape.names).along_x(self.x, spread(self.estimates.theta))[1]

    def carried(self, sigma: Array) -> Array:
        """A sigma of the response y, as that of a left side g(y): |g'(y)| sigma."""
        if self.left is None:
            return sigma
        slope = left_side_of(self.left, len(self.x)).derivative
        of_x_alone = all(i < len(self.x) for i in e.leaves(slope, "data"))
        return sigma * np.abs(Tape((), [slope])(self.x if of_x_alone else [*self.x, self.response()])[0])

    def response(self) -> Array:
        """The values on the response's own scale."""
        left, layout, x = self.left, self.rows.layout, [*self.x]
        if left is None:
            return self.values
        if others := [layout.columns[i].name for i in e.leaves(left, "data") if i > len(x)]:
            raise InputError(
                f"The scatter of a new reading depends on {listed(others)}, which the left side holds and x does not "
                "give. Make a column of the left side, and fit that."
            )
        starts = _BLIND_STARTS
        if self.rows.has_values:
            measured = self.rows.sample.extra[layout.extra.index(layout.y)]
            starts = np.quantile(measured, np.linspace(0, 1, _STARTS), method="nearest")
        side = left_side_of(left, len(x))
        return side.inverse(x, self.values, side.nearest(x, self.values, starts))


def positive(option: str, value: Any, n: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(value, dtype=float), n)
    except (TypeError, ValueError):
        values = np.array([math.nan])
    if not (np.isfinite(values) & (values >= 0 if option == "sigma" else values > 0)).all():
        raise InputError(f"The new reading's {option} must be a positive number, or one for each x.")
    return values
