"""Least squares with a category of many levels, in time that does not grow with them.

An intercept and the indicators give each level a mean of its own. Eliminating those, as for groups with shared
parameters, leaves a small problem in the deviations of the other terms from their level's means (the theorem of Frisch,
Waugh and Lovell). One pass finds the means and the QR factor of the deviations, and back substitution gives the rest.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra import factor as f
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.design import Basis, Category, Design
from slopewise.solve.linear.moments import cache_rows
from slopewise.solve.linear.solver import parameters_of

_LEAST_LEFT = 1e-5  # of a term or the response, beyond the terms before it: with less, fewer than ten digits are sure


class _Within(NamedTuple):
    """The last axis of `weights` and `means` is the level, and the reference comes first."""

    weights: Array
    means: Array
    """Of each term but the ones, and then of the response."""
    r: Array
    """The R factor of the deviations from those means."""

    def merge(self, other: "_Within") -> "_Within":
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = other.weights / np.where(weights > 0, weights, 1.0)
        between = gaps * np.sqrt(self.weights * share)
        return _Within(weights, self.means + gaps * share, f.r_factor([np.hstack([self.r.T, other.r.T, between])]))

    def sound(self) -> bool:
        return bool(np.isfinite(self.r).all() and np.isfinite(self.means).all())


@np.errstate(all="ignore")
def solve_absorbed(design: Design, category: Category, data: Rows) -> Estimates | None:
    """None where terms nearly coincide or the fit is nearly exact, which the dense solver takes more care over."""
    if not data.sample.n:
        return None
    others = category.others.basis_for(data.sample.x, data.sample.y)
    within = data.reduce(partial(_within, others, category), _Within.merge)
    weights, means, r = within
    if not (within.sound() and weights.all()) or len(r) < len(means):
        return None
    mean = means @ weights / weights.sum()
    about_mean = np.hypot(f.lengths(r.T), f.lengths((means - mean[:, None]) * np.sqrt(weights)))
    sizes = np.hypot(about_mean, mean * math.sqrt(weights.sum()))
    if not (np.abs(r.diagonal()) > _LEAST_LEFT * sizes).all():
        return None

    # The first column is the solution, and the others a factor of its covariance: the levels' own, then the shared.
    shared_factor = np.linalg.inv(r[:-1, :-1])
    shared = np.column_stack([shared_factor @ r[:-1, -1], np.zeros((len(shared_factor), len(weights))), shared_factor])
    own = -means[:-1].T @ shared
    own[:, 0] += means[-1]
    own[:, 1 : 1 + len(weights)] = np.diag(weights**-0.5)
    both = np.empty((design.height - 1, own.shape[1]))
    both[0], both[category.rows], both[category.other_rows[1:]] = own[0], own[1:] - own[0], shared

    basis, centre, scale = others.with_category(design), others.centre[-1], others.scale[-1]
    values = parameters_of(basis, np.r_[-both[:, 0], 1.0], np.zeros(design.height))
    theta, cov_factor = both[:, 0] / scale, both[:, 1:]
    theta[0] += centre
    spread = float(about_mean[-1]) / scale
    totals = spread, math.hypot(spread, math.sqrt(weights.sum()) * (centre + mean[-1] / scale))
    return Estimates(
        basis,
        theta,
        cov_factor,
        dict(zip(design.names, values, strict=True)),
        basis.to_params(cov_factor),
        abs(float(r[-1, -1])) / scale,
        totals=totals if design.offset == e.ZERO else None,
    )


@np.errstate(all="ignore")
def _within(others: Basis, category: Category, block: Block) -> _Within:
    count, height = len(category.rows) + 1, others.design.height
    total = _Within(np.zeros(count), np.zeros((height - 1, count)), np.zeros((0, height - 1)))
    for piece in block.split(max(cache_rows(height), 4 * count)):
        z, level = others.matrix(piece.x, piece.y), category.levels_of(piece.x)
        weights, *sums = (np.bincount(level, row, count) for row in piece.weigh(piece.weigh(z)))
        means = np.array(sums) / np.where(weights > 0, weights, 1.0)
        total = total.merge(_Within(weights, means, f.r_factor([piece.weigh(z[1:] - means[:, level])])))
    return total
