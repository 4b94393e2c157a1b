"""The directions that the levels of a category give a fit, without a row of the Jacobian for each.

No two levels share a row, so their directions are orthogonal, and one number for each row holds them all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.estimates import Estimates
from slopewise.models.design import Basis
from slopewise.noise.residuals import weighted_rows


class Levels(NamedTuple):
    """Of a single fit. They come before its other directions."""

    of_row: Array
    values: Array
    """Each row's entry in the direction of its own level."""
    size: int

    def sums(self, rows: Array) -> Array:
        """The product of each of these rows with each level's direction."""
        sums = [np.bincount(self.of_row, row * self.values, self.size) for row in rows]
        return np.reshape(sums, (len(rows), self.size))

    @property
    def squares(self) -> Array:
        return self.sums(self.values[None])[0]

    def times(self, weights: Array) -> Levels:
        return self._replace(values=self.values * weights.ravel())

    def take(self, order: Array) -> Levels:
        return Levels(self.of_row[order.ravel()], self.values[order.ravel()], self.size)

    def normalised(self) -> Levels:
        squares = self.squares
        return self.times((np.where(squares > 0, squares, np.inf) ** -0.5)[self.of_row])

    def removed_from(self, rows: Array) -> Array:
        """What is orthogonal to these directions, which must be normalised."""
        return rows - self.sums(rows)[:, self.of_row] * self.values

    def in_cells(self, cells: Array, count: int) -> Array:
        """Levels by cells: each direction, summed over the rows of each cell."""
        return np.bincount(self.of_row * count + cells, self.values, self.size * count).reshape(self.size, count)


def tangents(estimates: Estimates, block: Block) -> tuple[Array, Levels | None]:
    """The weighted Jacobian in the basis of the covariance factor, less the levels, if the solver kept those apart."""
    shape, factor = estimates.shape, estimates.cov_factor
    if block.adjust is None and isinstance(shape, Basis) and (category := shape.design.category):
        size = len(category.rows) + 1
        own = shape.by_level(factor[:, :size])
        if np.count_nonzero(own) == np.count_nonzero(own.diagonal()) == size and not (
            factor[category.other_rows[1:], :size].any()
        ):
            level = category.levels_of(block.x)
            shared = block.weigh(shape.along(block.x, factor[:, size:], block.n).T)
            return shared, Levels(level, block.weigh(own.diagonal()[level]), size)
    return factor.T @ weighted_rows(estimates, block)[:-1], None


def gram(rows: Array, levels: Levels | None) -> Array:
    """Of the levels' directions and then these, which are fits by directions by rows."""
    products = rows @ rows.mT
    if levels is None:
        return products
    border = levels.sums(rows[0])
    return np.block([[np.diag(levels.squares), border.T], [border, products[0]]])[None]
