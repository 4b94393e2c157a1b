"""What is to be minimised: a model, its rows, their weighting, the loss and the constraints."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.models.curve import Shape
from slopewise.models.model import Model
from slopewise.noise.weights import Weighting


@dataclass(frozen=True)
class Problem:
    model: Model
    data: Rows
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
    def edges(self) -> tuple[str, ...]:
        """The free parameters that place a step."""
        return tuple(name for name in self.model.traits.edges if name not in self.fixed)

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
    def mean_dependent(self) -> bool:
        """Whether the weights depend on the fitted values."""
        return self.weighting is not None and self.weighting.mean_dependent

    @property
    def errors_in_x(self) -> bool:
        return self.weighting is not None and self.weighting.sigma_x is not None


class Rival(NamedTuple):
    values: dict[str, float]
    norm: float


class ChangePoint(NamedTuple):
    """What a scan found of a step's position."""

    lows: tuple[tuple[float, float], ...]
    """From the outside in: a rise of the residual sum, in variances, and the lowest position that it allows."""
    highs: tuple[tuple[float, float], ...]
    curves: tuple[dict[str, float], dict[str, float]]
    """The free parameters, refitted at each end of the 95% interval."""

    def interval(self, limit: float) -> tuple[float, float]:
        low, high = (next(end for rise, end in side if not rise > limit) for side in (self.lows, self.highs))
        return low, high


def step_limit(level: float, dof: float = math.inf) -> float:
    """The rise of the residual sum, in variances, that bounds a step's position.

    On each side of the true position the log-likelihood is a random walk with a drift, whose highest point is
    exponentially distributed. So twice the higher of the two lies below c with chance (1 - exp(-c/2))², which makes the
    95% limit 7.35 and not 3.84. For an estimated variance, exp(-c/2) becomes its mean, (1 + c/dof)^(-dof/2).
    """
    known = -2 * math.log(1 - math.sqrt(level))
    return known if dof == math.inf else dof * math.expm1(known / dof)


class Estimates(NamedTuple):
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
    data: Rows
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
    shape_null: Array | None = None
    """`null` in the shape's working parameters, where those are not the model's own."""
    steps: Mapping[str, ChangePoint] = {}
    """For each parameter that places a step. The shape holds it as a constant."""
    model: Model | None = None
    """The model, if solving found out more about its function."""

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def residuals(self, block: Block) -> Array:
        return block.y - self.shape.values(block.x, self.theta, block.n)
