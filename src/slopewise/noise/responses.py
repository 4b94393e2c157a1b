"""Several responses, each with normal scatter of its own unknown size.

With each variance at its maximum likelihood, the loss is the sum of n ln RSS over the responses. Its gradient is that
of least squares with weights n/RSS, so IRLS finds its minima.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.stacking import response_of
from slopewise.estimates import Estimates
from slopewise.noise.normal import Normal
from slopewise.noise.working import CurrentFit

_EXACT = 1e-7
"""Of a response's spread. Less scatter earns no more weight, since its square would drown the other responses."""
_LEAST_SPREAD = 1e-6  # of a response's size, for one that is constant
_UNSEEN = 1e-7  # of the largest singular value: above the rounding of an integrated curve's derivatives


@dataclass(frozen=True)
class ByResponse(Normal):
    """Its rows are stacked, and come in one block."""

    responses: int = 2

    name = "by response"
    loss_name = "sum of n ln RSS"
    what_is_iterated = "The scatter of each response"

    @property
    def own_parameters(self) -> int:  # type: ignore[override]
        return self.responses

    @property
    def weighs_rows(self) -> bool:
        return True

    @property
    def reweights(self) -> bool:
        return True

    def at_first(self, block: Block) -> Block:
        """Each response is weighed by its own spread, so that its unit cannot matter."""
        return scaled(block, spreads(block))

    def at_fit(self, fit: CurrentFit, strict: bool, block: Block) -> Block:
        block = super().at_fit(fit, strict, block)
        return scaled(block, np.maximum(root_mean_squares(block, fit.residuals(block)), _EXACT * spreads(block)))

    def ranking_loss(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        return rows.reduce(self._log_determinant)

    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        """The weights hold the variances."""
        return 0.0

    @property
    def option(self) -> str:
        return "several responses"

    @property
    def assumptions(self) -> str:
        weighted = ", with variance proportional to 1/weight" if self.weights else ""
        return f", no error in x, and normal scatter of its own size in each response{weighted}"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        return []


def scaled(block: Block, sizes: Array) -> Block:
    """With each response's weighted residuals divided by its size."""
    return block._replace(w=block.weigh(1 / sizes[response_of(block)]))


def root_mean_squares(block: Block, values: Array) -> Array:
    return np.array([lengths(values[own]) / math.sqrt(len(own)) for own in members(block)])


def spreads(block: Block) -> Array:
    """The weighted standard deviation of each response's readings."""
    index = response_of(block)
    means = np.bincount(index, block.y) / np.bincount(index)
    about_mean = root_mean_squares(block, block.weigh(block.y - means[index]))
    sizes = np.maximum(about_mean, _LEAST_SPREAD * root_mean_squares(block, block.weigh(block.y)))
    return np.where(sizes > 0, sizes, 1.0)


def members(block: Block) -> list[Array]:
    """The positions of each response's rows."""
    index = response_of(block)
    return [np.flatnonzero(index == each) for each in range(index.max() + 1)]


class Seen(NamedTuple):
    """The directions of the parameters that one response's rows see."""

    loadings: Array
    """Orthogonal columns B, such that B B' is the rows' information."""
    tangents: Array
    """Orthonormal rows: how the fitted values move along each."""


def seen_by(jacobian: Array) -> Seen:
    """`jacobian` is whitened, with a row for each direction of a covariance factor of the joint fit."""
    directions, sizes, tangents = np.linalg.svd(np.nan_to_num(jacobian, posinf=0, neginf=0), full_matrices=False)
    kept = sizes > _UNSEEN * sizes.max(initial=0.0)
    return Seen(directions[:, kept] * sizes[kept], tangents[kept])
