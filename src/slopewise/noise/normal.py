"""Independent normal scatter of unknown size: equal in every row, or in inverse proportion to stated weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.rows import Rows
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.noise.base import Noise, degrees_of_freedom
from slopewise.noise.reading import Predicted, positive


@dataclass(frozen=True)
class Normal(Noise):
    name = "normal"
    asked_by = ("noise", "normal")
    own_parameters = 1
    correctable = True
    outlier_remedy = ", or use the Huber loss"

    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        """n log(RSS/n): the variance is at its maximum likelihood."""
        n = rows.summary.n
        return n * (2 * math.log(max(estimates.residual_norm, rounding)) - math.log(n))

    @property
    def _constant(self) -> float:
        return math.log(math.tau) + 1

    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        n = len(at.values)
        if weight is not None:
            return error_scale / np.sqrt(positive("weight", weight, n))
        if self.weights is None:
            return np.full(n, error_scale)
        return error_scale / np.sqrt(self.weights.stated(at.columns_for([self.weights.expr], "weight"), n))

    @property
    def option(self) -> str:
        return "weights" if self.name == Normal.name else super().option

    @property
    def assumptions(self) -> str:
        scatter = "normal scatter with variance proportional to 1/weight" if self.weights else "equal, normal scatter"
        return f", no error in x, and {scatter}"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        if dof <= 0:
            return []
        where = " at weight 1" if self.weights else f" {unit}".rstrip()
        return [
            f"Residual scatter {general(estimates.residual_norm / math.sqrt(dof))}{where} on {degrees_of_freedom(dof)}"
        ]


EQUAL_SCATTER = Normal()
