"""The rows that a fit keeps, as the tests behind its notes need them."""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns
from slopewise.inference import prediction
from slopewise.inference.residual_tests import Residuals
from slopewise.noise.scatter.fits import relative_variance
from slopewise.solution import Solution

FALSE_ALARMS = 0.007
"""The level of each test, so that together they put a note on under 5% of correct fits."""


class KeptRows(NamedTuple):
    plain: Residuals
    """Divided by their norm, `size`."""
    levelled: Residuals
    """Divided by the scatter that was found, too."""
    x: Columns
    along: Array
    """The x or the time if the rows have an order, or else the fitted value."""
    fitted: Array
    variance: Array
    """That was found for each row, against the stated one."""
    size: float
    sampled: str
    """What a note adds if these rows are only a sample."""

    @classmethod
    def of(cls, solution: Solution, weighted: Array) -> "KeptRows":
        """`weighted` is the sample's weighted Jacobian, with the residuals as its last row."""
        block, estimates, noise = solution.data.sample, solution.estimates, solution.noise
        x = noise.effective(estimates, block)[0]
        fitted = prediction.drawn(solution, x, block.n)
        curve = solution.assessment.uneven
        variance = relative_variance(noise, curve, block, fitted) if curve else np.ones(block.n)
        size = float(lengths(weighted[-1]))
        plain = Residuals.of(weighted[:-1].T @ estimates.cov_factor, weighted[-1] / size)
        levelled = plain.weighted(variance**-0.5) if curve else plain
        order = solution.layout.ordering
        sampled = f" (in a sample of {block.n:,} rows)" if solution.data.is_sampled else ""
        return cls(plain, levelled, x, fitted if order is None else x[order], fitted, variance, size, sampled)
