"""The current fit, as the source of the next working weights."""

from typing import NamedTuple

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.curve import Shape
from slopewise.models.expression import Node
from slopewise.models.left_side import left_side_of


class CurrentFit(NamedTuple):
    """It travels to workers, so it holds no data."""

    shape: Shape
    theta: Array
    left: Node | None = None
    raw: int = 0
    """With a left side: which extra column holds the response as measured."""
    floor: float = 0.0
    """The least size that a fitted value counts as having. A count of 0 can draw the curve to zero, or past it."""

    def values(self, block: Block) -> Array:
        return self.shape.values(block.x, self.theta, block.n)

    def residuals(self, block: Block) -> Array:
        """Weighted."""
        return block.weigh(block.y - self.values(block))

    def response(self, block: Block) -> Array:
        """The fitted value on the response's own scale, with a left side undone."""
        fitted = self.values(block)
        if self.left is None:
            return fitted
        return left_side_of(self.left, len(block.x)).inverse(block.columns, fitted, block.extra[self.raw])
