"""What is to be minimised: a model, its rows, their weighting, the loss and the constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from slopewise.data.block import Block
from slopewise.data.dataset import Dataset
from slopewise.models.curve import Shape
from slopewise.models.model import Model
from slopewise.table import Array
from slopewise.weighting import Weighting


@dataclass(frozen=True)
class Problem:
    model: Model
    data: Dataset
    weighting: Weighting | None = None
    loss: str = "squares"
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def free(self) -> Model:
        """The model without its fixed parameters."""
        return self.model.holding(self.fixed)

    @property
    def absolute(self) -> bool:
        """Whether the scatter is stated rather than estimated."""
        return self.weighting is not None and self.weighting.kind == "sigma"

    @property
    def movable(self) -> bool:
        """Whether the model is an exponential that may be written about any origin: its amplitude is left open."""
        shifting = self.model.named.shifting if self.model.named else ()
        return bool(shifting) and not any(name in (*self.start, *self.fixed, *self.bounds) for name in shifting)

    @property
    def follows_fit(self) -> bool:
        """Whether the weights depend on the fitted values."""
        return self.weighting is not None and self.weighting.follows_fit

    @property
    def errors_in_x(self) -> bool:
        return self.weighting is not None and self.weighting.sigma_x is not None


class Rival(NamedTuple):
    values: dict[str, float]
    norm: float


class Solution(NamedTuple):
    """A minimum. A root L of a covariance is for unit scatter: the covariance is scatter² L L'."""

    shape: Shape
    theta: Array
    """The shape's working parameters, in which predictions keep their digits."""
    root: Array
    values: dict[str, float]
    """The free parameters, by name."""
    param_root: Array
    norm: float
    """The root of the weighted residual sum of squares."""
    data: Dataset
    """The rows, with the weights that the fit ended on."""
    null: Array | None = None
    """Columns: the directions in which the parameters can move without changing the fit."""
    undetermined: tuple[str, ...] = ()
    at_bound: Mapping[str, float] = {}
    """Parameters held on a bound, which are not among `values`."""
    rivals: tuple[Rival, ...] = ()
    totals: tuple[float, float] | None = None
    """The weighted norms of the response about its mean and about zero, if they came for free."""
    scatter: tuple[float, float] | None = None
    """The scatter for standard errors and its degrees of freedom, when they do not follow from `norm`."""
    huber_scale: float | None = None
    runaway: tuple[str, ...] = ()
    """Those of the `undetermined` that were still improving the fit on their way to infinity."""

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def residuals(self, block: Block) -> Array:
        return block.y - self.shape.values(block.x, self.theta, block.n)
