"""The contract of a noise model: all that solvers, inference and reports may ask about how readings scatter.

A new kind is one file with a subclass of `Noise`. It is listed in `kinds.KINDS`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from slopewise.algebra.factor import EPS
from slopewise.columns import Array, Columns
from slopewise.data.block import Adjustment, Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.noise.reading import NewReading, Predicted, positive
from slopewise.noise.residuals import weighted_rows
from slopewise.noise.weights import RowWeights
from slopewise.noise.working import CurrentFit
from slopewise.notes import Note


@dataclass(frozen=True)
class Noise(ABC):
    """A value, which travels to workers. The search and Levenberg-Marquardt see only the weights that it gives rows."""

    weights: RowWeights | None = None

    name: ClassVar[str]
    """Under which it is saved."""
    asked_by: ClassVar[tuple[str, str | None]]
    """The option that asks for it, and the value that the option must have, if any."""
    takes: ClassVar[tuple[str, ...]] = ("weights",)
    """The other options that go with it. One that gives each row a value sets the field of its name."""
    needs: ClassVar[tuple[str, ...]] = ()
    own_parameters: ClassVar[int] = 0
    """How many it estimates, as AICc counts them."""
    correctable: ClassVar[bool] = False
    """Whether its errors give way to what the residuals show."""
    counts: ClassVar[bool] = False
    """Whether the readings are counts, fitted by their likelihood."""
    couples_rows: ClassVar[bool] = False
    """Whether the errors of different rows are correlated, so that all must be solved in one block."""
    moves_x: ClassVar[bool] = False
    dispersion_known: ClassVar[bool] = False
    """Whether whitened residuals have variance 1, so that errors are not rescaled by the scatter."""
    robust: ClassVar[bool] = False
    """Whether it discounts outliers itself. Its loss is then not convex, and its start matters."""

    # Solving

    @property
    def adjust(self) -> Adjustment | None:
        """For the blocks that a solver sees."""
        return None

    @property
    def rho(self) -> float | None:
        """The correlation of neighbouring rows, if it estimates one."""
        return None

    @property
    def matrix(self) -> Array | None:
        """What it holds for each pair of rows, which is saved with them."""
        return None

    @property
    def files(self) -> Sequence[Path]:
        """That it was read from."""
        return ()

    @property
    def is_complete(self) -> bool:
        """False if it was saved without something that solving again would need."""
        return True

    def can_share(self, left: Node | None) -> bool:
        """Whether curves under it can be solved together, with shared parameters."""
        return not (self.robust or self.moves_x or self.couples_rows or (self.mean_dependent and left is not None))

    def tied_to(self, layout: Layout, model: Model) -> Noise:
        """Once the columns are known. It may refuse them."""
        return self

    def recognised(self, rows: Rows, left: Node | None) -> tuple[Noise, Rows]:
        """Once the rows are known, which may show it to be a more exact kind."""
        return self, rows

    @property
    def mean_dependent(self) -> bool:
        """Whether a row's variance depends on its fitted value."""
        return self.weights is not None and self.weights.mean_dependent

    @property
    def weighs_rows(self) -> bool:
        """Whether `prepared` has anything to do."""
        return self.weights is not None or (not self.is_least_squares and not self.robust)

    @property
    def reweights(self) -> bool:
        """Whether it takes iteratively reweighted least squares."""
        return self.mean_dependent or self.robust

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is a sum of squares of w*(y - fitted), with w known beforehand."""
        return not self.reweights and self.adjust is None

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        """The block with its first weights. If `strict`, a row that can have none is refused."""
        block = block._replace(adjust=self.adjust)
        if self.weights is None:
            return block
        # Weights that follow the fit begin from the measured values, where a count of 0 is no fault.
        block = block._replace(w=self.weights.factors(block, measured, strict and not self.mean_dependent, left))
        if strict and block.n:
            self.weights.check_scale(block)
        return block

    def softened(self, block: Block) -> Block:
        """With readings that are moved off the limits of the mean, for a search to begin from."""
        return block

    def at_fit(self, fit: CurrentFit, strict: bool, block: Block) -> Block:
        """The block with the weights that its fitted values give it."""
        if not self.mean_dependent:
            return block
        return block._replace(w=self.whitening(block, fit.response(block), fit.floor, strict, fit.left))

    def whitening(self, block: Block, mean: Array, floor: float, strict: bool, left: Node | None) -> Array:
        """For noise that is `mean_dependent`: what each residual is multiplied by. See `CurrentFit.floor`."""
        assert self.weights is not None
        return self.weights.of_fitted(block, mean, floor, strict, left)

    def updated(self, fit: CurrentFit, rows: Rows) -> tuple[Noise, Rows]:
        """One IRLS update: the noise with its own parameters estimated anew, and the rows with working weights."""
        return self, rows.map(partial(self.at_fit, fit, False))

    def discounted(self, fit: CurrentFit, block: Block) -> Block:
        """A weighted block, with the weights under which least squares agrees with this loss at the fit."""
        return block

    def concluded(self, estimates: Estimates, rows: Rows) -> tuple[Estimates, Rows]:
        """The last solve's estimates with the covariance that holds under this noise, and the rows for inference."""
        return estimates, rows

    def informed(self, block: Block, mean: Array, jacobian: Array, curves: int) -> Block:
        """For the rows of several `curves` that were solved together: with the weights for their covariance."""
        return block

    def with_likelihood(self, estimates: Estimates, rows: Rows) -> Estimates:
        """For one of those curves: with its own deviance, if that is not its residual sum."""
        return estimates

    # Inference

    def ranking_loss(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        """-2 log-likelihood, less what all models share. A residual norm below `rounding` is exact."""
        loss = self._loss_at_weights(estimates, rows, rounding, scale)
        return loss + rows.reduce(self._log_determinant) if self.mean_dependent or self.couples_rows else loss

    def log_likelihood(self, estimates: Estimates, rows: Rows) -> float:
        loss = self._loss_at_weights(estimates, rows, np.finfo(float).tiny, None) + rows.summary.n * self._constant
        return -(loss + (rows.reduce(self._log_determinant) if self.weighs_rows else 0.0)) / 2

    @abstractmethod
    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        """-2 log-likelihood of the whitened residuals, but for `_constant` in each row."""

    @property
    def _constant(self) -> float:
        return math.log(math.tau)

    def _log_determinant(self, block: Block) -> float:
        """Of the rows' covariance, at unit dispersion."""
        return 0.0 if block.w is None else -2 * float(np.log(block.w).sum())

    def effective(self, estimates: Estimates, block: Block) -> tuple[Columns, Array, Array | None]:
        """The x, y and w that make each row's residual its own ordinary one."""
        return block.x, block.y, block.w

    def decorrelated(self, block: Block, z: Array) -> Array:
        """Weighted values of the rows, along the last axis, made independent."""
        return z

    def standardised(self, estimates: Estimates, block: Block) -> Array:
        """Residuals that are about normal, with the variance of the dispersion."""
        return weighted_rows(estimates, block)[-1] if block.adjust else block.weigh(estimates.residuals(block))

    def moments(self, block: Block, fitted: Array) -> Array | None:
        """For counts."""
        return None

    def ranking_scale(self, n: int, dof: int, rounding: float) -> float | None:
        """For a loss that has a scale. Deviances are compared at the least that any model has."""
        return None

    def new_reading(self, reading: NewReading, at: Predicted, error_scale: float) -> Array:
        """The standard deviation of a new reading, on the scale of the fitted values."""
        if reading.trials is not None:
            raise InputError("trials describes a new reading of a fit with noise='binomial'. Leave it out.")
        if reading.sigma is not None and reading.weight is not None:
            raise InputError("Give the new reading's sigma or its weight, not both.")
        if reading.sigma is not None:
            return self._carried(at, positive("sigma", reading.sigma, len(at.values)))
        with np.errstate(all="ignore"):
            stated = self._like_the_rows(reading.weight, at, error_scale)
            return stated * np.sqrt(at.relative_variance((error_scale / stated) ** 2))

    def reading_band(
        self, reading: NewReading, at: Predicted, error_scale: float, errors: Array, quantile: float
    ) -> tuple[Array, Array]:
        """`errors` are the curve's own. The band reaches `quantile` standard deviations."""
        half_width = np.where(
            errors == np.inf, np.inf, quantile * np.hypot(errors, self.new_reading(reading, at, error_scale))
        )
        return at.values - half_width, at.values + half_width

    @abstractmethod
    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        """`new_reading`, where no sigma was given."""

    def _carried(self, at: Predicted, sigma: Array) -> Array:
        return sigma if self.weights and self.weights.of_left_side else at.carried(sigma)

    def discounts(self, residuals: Array) -> Array:
        """A mask of the whitened residuals that got less than full weight."""
        return np.zeros(len(residuals), bool)

    @property
    def mean_range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def link_band(self, mean: Array, half_width: Array) -> tuple[Array, Array]:
        """A symmetric band, carried to the scale on which the mean has no limits and back. NaN at those limits."""
        return mean - half_width, mean + half_width

    def notes(self, estimates: Estimates, dof: int) -> Sequence[Note]:
        """What speaks against this noise model itself."""
        return ()

    # Words

    loss_name: ClassVar[str] = "rss"
    """For the deviance."""
    dispersion_source: ClassVar[str] = ""
    """If it is known."""
    reading_option: ClassVar[str] = "weight"
    """By which a new reading is described."""
    outlier_remedy: ClassVar[str] = ""
    not_corrected: ClassVar[str] = ""
    """What to do about scatter that it does not allow for, if it is not `correctable`."""
    ranking_remark: ClassVar[str] = ""
    what_is_iterated: ClassVar[str] = "The weights, which follow the fitted value,"

    @property
    def option(self) -> str:
        """How it was asked for, to name it in a refusal."""
        option, value = self.asked_by
        return option if value is None else f"{option}={value!r}"

    def response(self, y: Node) -> Node:
        """What the model gives the mean of."""
        return y

    @property
    def dependence(self) -> str:
        return "independent rows"

    @property
    @abstractmethod
    def assumptions(self) -> str:
        """The end of "The uncertainties assume the right model, ", after `dependence`."""

    @abstractmethod
    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        """Sentences on the size of the residuals. `discounted` names the rows that `discounts` marked."""


def degrees_of_freedom(dof: int) -> str:
    return f"{dof:,} degree{'s' * (dof != 1)} of freedom"


def with_information(estimates: Estimates, gram: Array) -> Estimates:
    """With the covariance of other weights, given their information in the basis of the present covariance factor."""
    sizes, directions = np.linalg.eigh(gram)
    change = directions / np.sqrt(np.maximum(sizes, EPS * sizes.max(initial=1.0)))
    return estimates._replace(
        cov_factor=estimates.cov_factor @ change, param_cov_factor=estimates.param_cov_factor @ change
    )
