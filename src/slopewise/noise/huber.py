"""The Huber loss: squares near the curve, and a straight line beyond, so that an outlier has a bounded influence."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.algebra.factor import cross, lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.median import median
from slopewise.data.rows import Rows
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.noise.base import Noise, with_information
from slopewise.noise.normal import Normal
from slopewise.noise.reading import Predicted
from slopewise.noise.residuals import weighted_rows
from slopewise.noise.working import CurrentFit

THRESHOLD = 1.345
"""In units of the scale: 95% as efficient as least squares on normal scatter."""
_NORMAL_MEDIAN = 0.6744897501960817  # of |z|
_ROUNDING = 4e-15  # of the response


@dataclass(frozen=True)
class Huber(Normal):
    scale: float = math.nan
    """Of the residuals, from their median size. Each update estimates it anew."""

    name = "huber"
    asked_by = ("loss", "huber")
    correctable = False
    not_corrected = "the Huber loss does not allow for that"
    robust = True
    what_is_iterated = "The Huber loss"
    ranking_remark = " The closeness is the Huber loss, at one scale for all."

    def updated(self, fit: CurrentFit, rows: Rows) -> tuple[Noise, Rows]:
        _, rows = super().updated(fit, rows)
        sample = rows.sample
        rounding = _ROUNDING * float(lengths(sample.weigh(sample.y))) / math.sqrt(sample.n)
        noise = replace(self, scale=max(median(rows, partial(_sizes, fit)) / _NORMAL_MEDIAN, rounding, 1e-300))
        return noise, rows.map(partial(noise.discounted, fit))

    def discounted(self, fit: CurrentFit, block: Block) -> Block:
        limit = THRESHOLD * self.scale
        return block._replace(w=block.weigh(np.sqrt(limit / np.maximum(_sizes(fit, block), limit))))

    def concluded(self, estimates: Estimates, rows: Rows) -> tuple[Estimates, Rows]:
        """Huber's covariance with his small-sample correction: that of plain least squares, for another scatter."""
        n, p = rows.summary.n, estimates.rank
        sums = rows.reduce(partial(self._sums, estimates))
        inside, clipped, squares = sums[p:, p:].diagonal().tolist()
        share = max(inside, 1.0) / n
        correction = 1 + p / n * (1 - share) / share
        scatter = correction * self.scale * math.sqrt(clipped / (n - p)) / share if n > p else math.nan
        estimates = with_information(estimates, sums[:p, :p])
        norm = self.scale * math.sqrt(squares)
        return estimates._replace(residual_norm=norm, totals=None, error_scatter=(scatter, n - p)), rows

    def _sums(self, estimates: Estimates, block: Block) -> Array:
        rows = weighted_rows(estimates, block)
        z = rows[-1] / self.scale
        influence = np.clip(z, -THRESHOLD, THRESHOLD)
        return cross(np.vstack([estimates.cov_factor.T @ rows[:-1], np.abs(z) <= THRESHOLD, influence, z]))

    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        return rows.reduce(partial(_twice_rho, CurrentFit(estimates.shape, estimates.theta), scale or self.scale))

    @property
    def _constant(self) -> float:
        area = math.sqrt(math.tau) * math.erf(THRESHOLD / math.sqrt(2)) + 2 * math.exp(-(THRESHOLD**2) / 2) / THRESHOLD
        return 2 * math.log(self.scale * area)

    def ranking_scale(self, n: int, dof: int, rounding: float) -> float | None:
        """Ronchetti's robust AIC. Residuals are smaller than errors by what the parameters absorb, which is undone."""
        return max(self.scale * n / dof, rounding / math.sqrt(n))

    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        return super()._like_the_rows(weight, at, self.scale)

    def discounts(self, residuals: Array) -> Array:
        return np.abs(residuals) > THRESHOLD * self.scale

    @property
    def assumptions(self) -> str:
        return ", no error in x, and symmetric scatter with occasional wild values"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        scatter = super().quality(estimates, dof, unit, discounted)
        return [*scatter, f"The Huber loss, with scale {general(self.scale)}, discounted {discounted}"]


def _sizes(fit: CurrentFit, block: Block) -> Array:
    return np.abs(fit.residuals(block))


def _twice_rho(fit: CurrentFit, scale: float, block: Block) -> float:
    z = _sizes(fit, block) / scale
    clipped = np.minimum(z, THRESHOLD)
    return float(clipped @ (2 * z - clipped))
