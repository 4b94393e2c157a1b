"""A fitted curve as the source of the next weights."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import Shape
from slopewise.models.left_side import left_side_of
from slopewise.noise.weights import Weighting
from slopewise.solve.algebra.factor import lengths

HUBER = 1.345
"""In units of the scale: 95% as efficient as least squares on normal scatter."""
_AGREED = 1e-13  # of the response
_SCORINGS = 200
_TRIALS = 30


class Fitted(NamedTuple):
    """A curve to take weights from. It travels to workers, so it holds no data."""

    shape: Shape
    theta: Array
    weighting: Weighting | None
    left: e.Node | None
    raw: int
    """With a left side: which extra column holds the response as measured."""
    floor: float
    """The least size that a fitted value counts as having. A count of 0 can draw the curve to zero, or past it."""

    def values(self, block: Block) -> Array:
        return self.shape.values(block.x, self.theta, block.n)

    def stated(self, strict: bool, block: Block) -> Block:
        """The block with the user's weights, worked out from the fitted values."""
        if self.weighting is None or not self.weighting.mean_dependent:
            return block
        return block._replace(w=self.weighting.of_fitted(block, self._response(block), self.floor, strict, self.left))

    def misses(self, block: Block) -> Array:
        return np.abs(block.weigh(block.y - self.values(block)))

    def discounted(self, scale: float, block: Block) -> Block:
        return block._replace(w=block.weigh(np.sqrt(HUBER * scale / np.maximum(self.misses(block), HUBER * scale))))

    def scored(self, directions: Array, block: Block) -> "Fitted":
        """Fisher's scoring to where the weights and the fit agree.

        Solving anew at fixed weights is less safe: one stray count where the curve is tiny outweighs all the rest.
        """
        for _ in range(_SCORINGS):
            rows = self.stated(False, block)
            slopes = rows.weigh(directions.T @ self.shape.gradient(block.x, self.theta, block.n)).T
            r = rows.weigh(block.y - self.values(block))
            if not (np.isfinite(slopes).all() and np.isfinite(r).all()):
                break
            step = np.linalg.lstsq(slopes, r)[0]
            if not lengths(slopes @ step) > _AGREED * lengths(rows.weigh(block.y)):
                break
            self = self.along(directions @ step, block)
        return self

    def along(self, step: Array, block: Block) -> "Fitted":
        """As far along the step, or past it, as the rows still pull when weighted afresh on the way."""

        def pull(share: float) -> tuple[float, Fitted]:
            there = self._replace(theta=self.theta + share * step)
            rows, slope = there.stated(False, block), step @ self.shape.gradient(block.x, there.theta, block.n)
            return float(rows.weigh(slope) @ rows.weigh(block.y - there.values(block))), there

        first, low, high, share = pull(0.0)[0], 0.0, math.inf, 1.0
        for _ in range(_TRIALS):
            left, there = pull(share)
            if not first > 0 or abs(left) <= 0.2 * first:
                break
            low, high = (share, high) if left > 0 else (low, share)
            share = min((low + high) / 2, 2 * low if high == math.inf else high)
        return there

    def _response(self, block: Block) -> Array:
        """The fitted value on the response's own scale, with a left side undone."""
        fitted = self.values(block)
        if self.left is None:
            return fitted
        return left_side_of(self.left, len(block.x)).inverse(block.columns, fitted, block.extra[self.raw])
