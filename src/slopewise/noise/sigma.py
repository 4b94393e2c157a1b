"""Independent normal scatter whose standard deviation is stated for each row. The loss is chi-square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.noise.base import Noise, degrees_of_freedom
from slopewise.noise.counts import StatedPoisson, is_count
from slopewise.noise.reading import Predicted
from slopewise.noise.weights import RowWeights
from slopewise.notes import Note

_SIGMAS_TOO_SMALL, _SIGMAS_TOO_LARGE = 0.005, 0.003
_SIGMAS_CLOSE_ENOUGH = 1.05  # on very many rows any mismatch is significant, but one this small changes no conclusion


@dataclass(frozen=True)
class StatedSigma(Noise):
    weights: RowWeights

    name = "sigma"
    asked_by = ("sigma", None)
    takes: ClassVar[tuple[str, ...]] = ()
    dispersion_known = True
    loss_name = "chi-square"
    dispersion_source = "the stated sigma"
    reading_option = "sigma"
    not_corrected = "check the sigmas, or give weights in their place to have the errors corrected"

    def recognised(self, rows: Rows, left: Node | None) -> tuple[Noise, Rows]:
        """Whole numbers whose sigma is the root of their mean are counts."""
        y = e.data(self.weights.response)
        roots = [root for size in (y, Node("abs", y)) for root in (Node("sqrt", size), e.power(size, e.number(0.5)))]
        if self.name != StatedSigma.name or left is not None or self.weights.expr not in roots:
            return self, rows
        if rows.reduce(_not_counts):
            return self, rows
        noise = StatedPoisson()
        return noise, rows.map(noise.at_first)

    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        return estimates.residual_norm * estimates.residual_norm

    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        if weight is not None:
            raise InputError("This fit was made with sigma. Give the new reading's sigma=, not a weight.")
        stated = self.weights.stated(at.columns_for([self.weights.expr], "sigma"), len(at.values))
        return self._carried(at, np.abs(stated))

    def notes(self, estimates: Estimates, dof: int) -> Sequence[Note]:
        """Both tails of the chi-square test."""
        if dof <= 0:
            return ()
        from scipy.special import chdtr, chdtrc

        chi_square, ratio = estimates.residual_norm * estimates.residual_norm, estimates.residual_norm / math.sqrt(dof)
        if chdtrc(dof, chi_square) < _SIGMAS_TOO_SMALL and ratio > _SIGMAS_CLOSE_ENOUGH:
            fault = "too small or the model is wrong, and the errors are too small"
        elif chdtr(dof, chi_square) < _SIGMAS_TOO_LARGE and ratio < 1 / _SIGMAS_CLOSE_ENOUGH:
            fault = "too large, and so are the errors"
        else:
            return ()
        message = (
            f"The scatter is {general(ratio, 2)} times the stated sigma (chi-square {general(chi_square)} on {dof:,} "
            f"degrees of freedom), so the sigmas are {fault}; check them, or give weights to have the errors rescaled."
        )
        return [Note("chi_square", message)]

    @property
    def assumptions(self) -> str:
        return ", no error in x, and the stated sigma, not rescaled"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        return [f"Chi-square {general(estimates.residual_norm * estimates.residual_norm)} on {degrees_of_freedom(dof)}"]


def _not_counts(block: Block) -> int:
    return int(np.count_nonzero(~is_count(block.y)))
