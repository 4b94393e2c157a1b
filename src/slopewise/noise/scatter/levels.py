"""The directions that the levels of a category give a fit, without a row of the Jacobian for each.

No two levels share a row, so the directions of one are orthogonal to all the others', and a few numbers for each row
hold them all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import settle
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.categories import families_in, pooled
from slopewise.models.curve import curve_of
from slopewise.models.design import Basis
from slopewise.noise.residuals import plain_rows, weighted_rows

_LOST = 1e-10  # of a direction's sum of squares: with less left beyond the level's others, it is none
_MANY = 30  # parameters: with fewer, the whole Jacobian costs next to nothing


class Levels(NamedTuple):
    """Of a single fit. Each level has as many directions, which lie side by side, before the fit's other ones."""

    of_row: Array
    values: Array
    """Directions by rows: each row's entry in those of its own level."""
    size: int

    def _sums(self, rows: Array) -> Array:
        """Of each of these, over each level."""
        return np.reshape([np.bincount(self.of_row, row, self.size) for row in rows], (len(rows), self.size))

    def times(self, weights: Array) -> Levels:
        return self._replace(values=self.values * weights.ravel())

    def take(self, order: Array) -> Levels:
        return Levels(self.of_row[order.ravel()], self.values[:, order.ravel()], self.size)

    def orthonormal(self) -> tuple[Levels, Array]:
        """By Gram-Schmidt within each level. With the sum of squares that each had left, where it had any."""
        values, pivots = self.values.copy(), []
        for i, whole in enumerate(self._sums(values**2)):
            values[i] = self._replace(values=values[:i]).removed_from(values[i : i + 1])
            squares = np.bincount(self.of_row, values[i] ** 2, self.size)
            kept = squares > _LOST * whole
            values[i] /= np.sqrt(np.where(kept, squares, np.inf))[self.of_row]
            pivots.append(squares[kept])
        return self._replace(values=values), np.concatenate(pivots)

    def removed_from(self, rows: Array) -> Array:
        """What is orthogonal to these directions, which must be orthonormal."""
        for direction in self.values:
            rows = rows - self._sums(rows * direction)[:, self.of_row] * direction
        return rows

    def products(self, rows: Array) -> Array:
        """Levels by their directions by these rows."""
        return np.array([self._sums(rows * direction) for direction in self.values]).transpose(2, 0, 1)

    def in_cells(self, cells: Array, count: int) -> Array:
        """Each direction of each level, summed over the rows of each cell."""
        sums = [np.bincount(self.of_row * count + cells, each, self.size * count) for each in self.values]
        return np.reshape(sums, (-1, self.size, count)).swapaxes(0, 1).reshape(-1, count)


def gram(rows: Array, levels: Levels | None) -> Array:
    """Of the levels' directions and then these, which are fits by directions by rows."""
    products = rows @ rows.mT
    if levels is None:
        return products
    places = np.arange(levels.size * len(levels.values)).reshape(levels.size, -1)
    own = np.zeros((places.size, places.size))
    own[places[:, :, None], places[:, None]] = levels.products(levels.values)
    border = levels.products(rows[0]).reshape(places.size, rows.shape[1])
    return np.block([[own, border], [border.T, products[0]]])[None]


@np.errstate(all="ignore")
def tangents(estimates: Estimates, block: Block) -> tuple[Array, Levels | None]:
    """The weighted Jacobian in the basis of the covariance factor, less the levels, if the solver kept those apart."""
    if block.adjust is None and estimates.rank >= _MANY:
        of_shape = _of_indicators if isinstance(estimates.shape, Basis) else _of_families
        if found := of_shape(estimates, block):
            return found
    return estimates.cov_factor.T @ weighted_rows(estimates, block)[:-1], None


def _of_indicators(estimates: Estimates, block: Block) -> tuple[Array, Levels] | None:
    """For `linear`, whose levels each have one direction: their mean."""
    shape, factor = estimates.shape, estimates.cov_factor
    assert isinstance(shape, Basis)
    if not (category := shape.design.category):
        return None
    size = len(category.rows) + 1
    own = shape.by_level(factor[:, :size])
    is_diagonal = np.count_nonzero(own) == np.count_nonzero(own.diagonal()) == size
    if not is_diagonal or factor[category.other_rows[1:], :size].any():
        return None
    level = category.levels_of(block.x)
    shared = block.weigh(shape.along(block.x, factor[:, size:], block.n).T)
    return shared, Levels(level, block.weigh(own.diagonal()[level])[None], size)


def _of_families(estimates: Estimates, block: Block) -> tuple[Array, Levels] | None:
    """For a formula with parameters for each level of one column: the pooled formula, at each row's own values."""
    shape, factor = estimates.shape, estimates.cov_factor
    families = {family.name: family for family in families_in(shape.expr).values()}
    expr, place = pooled(shape.expr), {name: i for i, name in enumerate(shape.names)}
    names = tuple(e.leaves(expr, "param"))
    if len({family.column for family in families.values()}) != 1 or estimates.rank < len(place):
        return None
    _, column, members = next(iter(families.values()))
    codes = sorted(members)
    rows = np.array([[place[families[n].members[c] if n in families else n] for c in codes] for n in names])
    columns = np.arange(len(codes) * len(families)).reshape(len(codes), -1)
    own, shared = factor[rows[:, :, None], columns], factor[rows, columns.size :]
    apart = np.count_nonzero(own[[name in families for name in names]]) == np.count_nonzero(factor[:, : columns.size])
    if not apart:
        return None
    level = np.searchsorted(codes, block.x[column])
    theta = list(estimates.theta[rows[:, level]])
    slopes = settle(plain_rows(curve_of(expr, names), block.x, block.y, block.w, theta, (block.n,))[:-1])
    own, shared = (np.einsum("pn,pnk->kn", slopes, each[:, level]) for each in (own, shared))
    return shared, Levels(level, own, len(codes))
