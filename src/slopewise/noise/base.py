"""The contract of a noise model: all that solvers, inference and reports may ask about how readings scatter.

A new kind is one file with a subclass of `Noise`. If `loss=` asks for it, it is listed in `kinds.BY_LOSS`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Adjustment, Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.expression import Node
from slopewise.noise.reading import NewReading, Predicted, positive
from slopewise.noise.weights import RowWeights
from slopewise.noise.working import CurrentFit
from slopewise.notes import Note


@dataclass(frozen=True)
class Noise(ABC):
    """A value, which travels to workers. The search and Levenberg-Marquardt see only the weights that it gives rows."""

    weights: RowWeights | None = None

    loss: ClassVar[str] = "squares"
    """The value of that option, which a saved fit keeps too."""
    dispersion_known: ClassVar[bool] = False
    """Whether whitened residuals have variance 1, so that errors are not rescaled by the scatter."""
    robust: ClassVar[bool] = False
    """Whether it discounts outliers itself. Its loss is then not convex, and its start matters."""
    adjust: ClassVar[Adjustment | None] = None
    """See `Block.adjust`."""

    # Solving

    @property
    def mean_dependent(self) -> bool:
        """Whether a row's variance depends on its fitted value."""
        return self.weights is not None and self.weights.mean_dependent

    @property
    def weighs_rows(self) -> bool:
        """Whether `prepared` has anything to do."""
        return self.weights is not None or self.mean_dependent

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
        if self.weights is None:
            return block
        # Weights that follow the fit begin from the measured values, where a count of 0 is no fault.
        block = block._replace(w=self.weights.factors(block, measured, strict and not self.mean_dependent, left))
        if strict and block.n:
            self.weights.check_scale(block)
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
        """A weighted block, with whatever a robust loss takes off its weights."""
        return block

    def concluded(self, estimates: Estimates, rows: Rows) -> Estimates:
        """The last solve's estimates, with the covariance that holds under this noise."""
        return estimates

    # Inference

    def deviance(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        """-2 log-likelihood, but for a constant. A residual norm below `rounding` is exact; see `ranking_scale`.

        This adds the term of a normal density for a variance that follows the mean. Other densities override it.
        """
        loss = self._deviance_at_weights(estimates, rows, rounding, scale)
        return loss - 2 * rows.reduce(_log_weights) if self.mean_dependent else loss

    @abstractmethod
    def _deviance_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float: ...

    def ranking_scale(self, n: int, dof: int, rounding: float) -> float | None:
        """For a loss that has a scale. Deviances are compared at the least that any model has."""
        return None

    def new_reading(self, reading: NewReading, at: Predicted, error_scale: float) -> Array:
        """The standard deviation of a new reading, on the scale of the fitted values."""
        if reading.sigma is not None and reading.weight is not None:
            raise InputError("Give the new reading's sigma or its weight, not both.")
        if reading.sigma is not None:
            return self._carried(at, positive("sigma", reading.sigma, len(at.values)))
        with np.errstate(all="ignore"):
            return self._like_the_rows(reading.weight, at, error_scale)

    @abstractmethod
    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        """`new_reading`, where no sigma was given."""

    def _carried(self, at: Predicted, sigma: Array) -> Array:
        return sigma if self.weights and self.weights.of_left_side else at.carried(sigma)

    def discounts(self, residuals: Array) -> Array:
        """A mask of the whitened residuals that got less than full weight."""
        return np.zeros(len(residuals), bool)

    def notes(self, estimates: Estimates, dof: int) -> Sequence[Note]:
        """What speaks against this noise model itself."""
        return ()

    # Words

    rss_name: ClassVar[str] = "rss"
    """For the sum of squared whitened residuals."""
    dispersion_source: ClassVar[str] = ""
    """If it is known."""
    reading_option: ClassVar[str] = "weight"
    """By which a new reading is described."""
    outlier_remedy: ClassVar[str] = ""
    uneven_remedy: ClassVar[str] = ""
    ranking_remark: ClassVar[str] = ""
    what_is_iterated: ClassVar[str] = "The weights, which follow the fitted value,"

    @property
    def option(self) -> str:
        """How it was asked for, to name it in a refusal."""
        return self.weights.kind if self.weights else ""

    @property
    @abstractmethod
    def assumptions(self) -> str:
        """The end of "The uncertainties assume the right model, independent rows"."""

    @abstractmethod
    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        """Sentences on the size of the residuals. `discounted` names the rows that `discounts` marked."""


def degrees_of_freedom(dof: int) -> str:
    return f"{dof:,} degree{'s' * (dof != 1)} of freedom"


def _log_weights(block: Block) -> float:
    return 0.0 if block.w is None else float(np.log(block.w).sum())
