"""Test one model against another that contains it.

Nesting is found by trial, so it holds however the two are written: the larger model must draw the smaller one's fitted
curve exactly, with finite parameters. A line is only a limit of a decay, and is not nested in it.
"""

import math

import numpy as np

from slopewise.algebra.factor import lengths, settle
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.inference import hypotheses
from slopewise.inference.residual_tests import Residuals
from slopewise.notes import Test
from slopewise.problem import Problem
from slopewise.solution import Solution
from slopewise.solve.driver import solve

_EXACT = 1e-9  # of the curve's variation
_ROUNDINGS = 45  # times the error of its values
_POINTS = 60  # at which the curves must agree: a model can pass through any few
_WORSE = 1e-6  # of the loss: a larger model that fits worse by this cannot contain the smaller


def is_nested(smaller: Solution, larger: Solution) -> bool:
    if not smaller.dof > larger.dof or larger.model.traits.slow:
        return False
    comparable = larger.noise.is_least_squares or larger.noise.counts
    if comparable and larger.estimates.loss_norm > smaller.estimates.loss_norm * (1 + _WORSE) + _rounding(smaller):
        return False
    rows = _fitted_rows(smaller, larger)
    if rows is None or not np.isfinite(rows.y).all():
        return False
    own = larger.problem
    problem = Problem(own.model, Rows.of(rows, larger.layout), fixed=own.fixed, bounds=own.bounds, errors="textbook")
    try:
        found = solve(problem).estimates
    except (FitError, InputError):
        return False
    rounding = _ROUNDINGS * max(each.model.curve.precision for each in (smaller, larger))
    allowed = _EXACT * lengths(rows.y - rows.y.mean()) + rounding * lengths(rows.y)
    return bool(found.residual_norm <= allowed and not found.runaway)


def _rounding(solution: Solution) -> float:
    return _EXACT * solution.totals[1]


@np.errstate(all="ignore")
def _fitted_rows(smaller: Solution, larger: Solution) -> Block | None:
    """The larger model's inputs, with the smaller one's curve as their response."""
    own, theirs = smaller.data.sample, larger.data.sample
    if not np.array_equal(own.rows, theirs.rows):
        return None
    own_x, x = own.x, theirs.x
    row_wise = smaller.model.traits.row_wise and larger.model.traits.row_wise
    if row_wise and larger.layout.one_x and set(smaller.layout.x) <= set(larger.layout.x):
        x = [np.quantile(np.unique(x[0]), np.linspace(0, 1, _POINTS))]
        own_x = x[: len(own_x)]
    n = len(x[0]) if len(x) else own.n
    return Block(x, smaller.estimates.shape.values(own_x, smaller.estimates.theta, n), range(n))


def test(smaller: Solution, larger: Solution, names: tuple[str, str]) -> Test:
    """They must be nested."""
    claim = hypotheses.Claim(
        f"{names[1]} fits better than {names[0]}", f"{names[1]} does not fit significantly better than {names[0]}"
    )
    extra, noise = smaller.dof - larger.dof, larger.noise
    if noise.reweights:  # each has weights of its own
        score, _ = _beyond(smaller, larger)
        stretch = _stretch(smaller, larger) * larger.n / larger.data.sample.n
        return hypotheses.wald_test(
            claim, (float(lengths(score)) / larger.error_scale) ** 2 * stretch, extra, larger.error_dof
        )
    textbook = hypotheses.extra_sum(
        claim, smaller.estimates.loss_norm, larger.estimates.loss_norm, extra, larger.textbook.error_dof
    )
    if larger.correction is None:
        return textbook
    chi_square = textbook.statistic * (1 if larger.textbook.error_dof == math.inf else extra)
    return hypotheses.wald_test(claim, chi_square * _stretch(smaller, larger), extra, larger.error_dof)


def _stretch(smaller: Solution, larger: Solution) -> float:
    """Wald's statistic under the corrected errors, over that under the textbook's."""
    if larger.inflation is None:
        return 1.0
    score, directions = _beyond(smaller, larger)
    size = float(lengths(score))
    return hypotheses.distance(score / size, directions.T @ larger.inflation)[0] if size else 1.0


def _beyond(smaller: Solution, larger: Solution) -> tuple[Array, Array]:
    """The smaller fit's residuals along the directions that only the larger has, and those in the larger's basis."""
    own, theirs = (_whitened(each, larger) for each in (smaller, larger))
    q = Residuals.of(theirs[:-1].T, theirs[-1]).q
    basis = q @ _nearest_orthonormal(q.T @ theirs[:-1].T)
    directions = np.linalg.svd(basis.T @ Residuals.of(own[:-1].T, own[-1]).q)[0][:, smaller.estimates.rank :]
    return directions.T @ (basis.T @ (own[-1] - theirs[-1])), directions


def _nearest_orthonormal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _whitened(solution: Solution, weighting: Solution) -> Array:
    """Its Jacobian, in the basis of its covariance factor, and its residuals: under another fit's noise."""
    block, estimates = solution.data.sample, solution.estimates
    jacobian = estimates.cov_factor.T @ settle(estimates.shape.gradient(block.x, estimates.theta, block.n))
    rows = weighting.data.sample
    return weighting.noise.decorrelated(rows, rows.weigh(np.vstack([jacobian, estimates.residuals(block)])))
