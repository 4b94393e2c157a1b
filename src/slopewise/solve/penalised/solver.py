"""Least squares with a ridge or lasso penalty on the coefficients of standardised columns. The intercept is free.

As in scikit-learn, ridge minimises RSS + alpha |b|², and the lasso RSS/2n + alpha |b|₁, where n sums the weights.
"""

import math
from functools import reduce

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.penalty import Kind, Penalty, Shrinkage
from slopewise.problem import Problem
from slopewise.solve.penalised.folds import FOLDS, Folds, folds_of
from slopewise.solve.penalised.lasso import lasso_path
from slopewise.solve.penalised.standardised import Standardised, Terms

_RIDGE_GRID = np.logspace(3, -10, 131)  # times n: from a thousandth of each coefficient left, to all of it
_LASSO_GRID = np.logspace(0, -6, 199)  # times the least strength that drops every column, in LassoCV's steps
_WIDE_LASSO_GRID = _LASSO_GRID[:100]  # LassoCV's own: with more columns than rows, the rest only interpolates
_SAME_ERROR = 1e-13  # of the response's sum of squares: the rounding of a residual sum from a Gram matrix


def solve_penalised(problem: Problem, penalty: Penalty) -> Estimates:
    """The covariance is NaN: shrinkage biases the estimates by an unknown amount, so no error would be honest."""
    design = problem.model.design
    assert design is not None
    folds = folds_of(design, problem.data)
    moments = folds.moments._replace(gram=folds.moments.gram.sum(axis=0))
    basis, n, y_scale = moments.basis, moments.n, moments.basis.scale[-1]
    _check_count(penalty, n)
    terms = Terms(basis)
    whole = Standardised(terms, moments.gram)

    strengths = _grid(penalty.kind, whole, n) if penalty.strength is None else np.array([penalty.strength])
    held_out = _held_out_squares(penalty.kind, terms, folds, strengths)
    best = int((held_out <= held_out.min() + _SAME_ERROR * moments.gram[-1, -1]).argmax())
    strength = float(strengths[best])
    path = _path(penalty.kind, whole, np.array([strength]))

    form = whole.residual_forms(path)[0]
    theta = form[:-1] / -y_scale
    theta[0] += basis.centre[-1]
    values = dict(zip(design.names, _coefficients(whole, path), strict=True))
    effective = _effective_parameters(penalty.kind, whole, path, strength)
    error = math.sqrt(held_out[best] / n) / y_scale
    dropped = tuple(name for name, row in zip(design.names, design.rows, strict=True) if row and not values[name])
    shrinkage = Shrinkage(penalty.kind, strength, penalty.chosen_by, effective, error, dropped)
    unknown = np.full((len(theta), round(effective)), math.nan)  # its width is the rank, which sets the residual dof
    return Estimates(
        basis,
        theta,
        unknown,
        values,
        unknown,
        math.sqrt(max(form @ moments.gram @ form, 0.0)) / y_scale,
        totals=moments.totals(),
        error_scatter=(error, n - 1),
        shrinkage=shrinkage,
    )


def _check_count(penalty: Penalty, n: int) -> None:
    if penalty.strength is None and n < FOLDS:
        raise InputError(
            f"Too few rows: {penalty.kind}='auto' needs {FOLDS}, one for each fold, and there are {n}. "
            "Add rows, or give a number."
        )
    if n < 2:
        raise InputError(f"Too few rows: {penalty.kind} needs two, to standardise the columns. Add rows.")


def _grid(kind: Kind, whole: Standardised, n: int) -> Array:
    """Falling, so that the strongest of equally good penalties comes first."""
    if kind == "ridge":
        return whole.weight * _RIDGE_GRID
    largest = np.abs(whole.correlations).max(initial=0.0) / whole.terms.basis.scale[-1]
    is_wide = len(whole.gram) >= n - n / FOLDS
    return (largest or 1.0) * (_WIDE_LASSO_GRID if is_wide else _LASSO_GRID)


def _path(kind: Kind, rows: Standardised, strengths: Array) -> Array:
    """The standardised coefficients at each strength."""
    if kind == "lasso":
        return lasso_path(rows.gram, rows.correlations, strengths * rows.terms.basis.scale[-1])
    values, vectors = rows.spectrum
    return (rows.correlations @ vectors / (values + strengths[:, None] / rows.weight)) @ vectors.T


def _held_out_squares(kind: Kind, terms: Terms, folds: Folds, strengths: Array) -> Array:
    """At each strength, the squared misses of every fold, predicted from the others as standardised on their own."""
    grams, squares = folds.moments.gram, np.zeros(len(strengths))
    for fold in np.flatnonzero(folds.counts):
        training = Standardised(terms, reduce(np.add, [*grams[:fold], *grams[fold + 1 :]]))
        forms = training.residual_forms(_path(kind, training, strengths))
        squares += np.maximum(np.vecdot(forms @ grams[fold], forms), 0.0)
    return squares


def _coefficients(whole: Standardised, path: Array) -> list[float]:
    """In the data's own units, and in the order of the model's parameters."""
    basis = whole.terms.basis
    slopes = whole.slopes(path)[0] / basis.scale[-1]
    intercept = basis.centre[-1] + whole.means[-1] / basis.scale[-1] - slopes @ whole.own_means
    return (whole.terms.own.to_params(np.r_[intercept, slopes]) + 0.0).tolist()


def _effective_parameters(kind: Kind, whole: Standardised, path: Array, strength: float) -> float:
    if kind == "lasso":
        return 1.0 + int(np.count_nonzero(path))
    values, _ = whole.spectrum
    return 1.0 + float(np.sum(values / (values + strength / whole.weight)))
