"""Accuracy on rows that the fit has not seen."""

import numpy as np

from slopewise.classification.solver import LogisticSolution, solve_logistic
from slopewise.data.block import scatter
from slopewise.data.rows import Rows
from slopewise.errors import FitError

FOLDS = 5
_QUICK = 5e7  # rows times coefficients squared: five more fits then take a fraction of a second
_MOST_COEFFICIENTS = 200  # beyond this, factoring the Hessian is slow however few the rows


def cross_validated(found: LogisticSolution) -> float | None:
    """Each fifth of every class is predicted from a fit to the rest. None if that is slow, or a class has one row."""
    logit, data, _ = found.likelihood
    rows = data.sample
    if data.is_sampled or logit.size > _MOST_COEFFICIENTS or rows.n * logit.size**2 > _QUICK:
        return None
    if np.unique(rows.y, return_counts=True)[1].min() < 2:
        return None
    folds = np.empty(rows.n, np.intp)
    folds[np.lexsort((scatter(rows.n), rows.y))] = np.arange(rows.n) % FOLDS
    right = 0
    for fold in range(min(FOLDS, rows.n)):
        rest = Rows.of(rows.take(folds != fold), data.layout)
        try:
            fitted = solve_logistic(logit.basis.design, rest, logit.codes, found.ridge)
        except FitError:
            return None
        right += fitted.likelihood.logit.confusion(fitted.maximum.theta, rows.take(folds == fold)).trace()
    return float(right / rows.n)
