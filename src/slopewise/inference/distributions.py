"""Quantiles and tail areas of Student's t and the normal distribution."""

from __future__ import annotations

import math
import numbers

from slopewise.errors import InputError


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
