"""What a solver finds: plain values, with no link to the rows."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from slopewise.algebra.factor import EPS
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.curve import Curve, Shape
from slopewise.penalty import Shrinkage


class OtherMinimum(NamedTuple):
    values: dict[str, float]
    residual_norm: float


class ChangePoint(NamedTuple):
    """What a scan found of the position of a jump or a corner."""

    lows: tuple[tuple[float, float], ...]
    """From the outside in: a rise of the residual sum, in variances, and the lowest position that it allows."""
    highs: tuple[tuple[float, float], ...]
    curves: tuple[dict[str, float], dict[str, float]]
    """The free parameters, refitted at each end of the 95% interval."""
    is_corner: bool = False
    """If so the profile is continuous, and the root of its rise is interpolated."""

    def interval(self, limit: float) -> tuple[float, float]:
        return self._end(self.lows, limit), self._end(self.highs, limit)

    def limit(self, level: float, dof: float) -> float:
        return (corner_limit if self.is_corner else step_limit)(level, dof)

    def _end(self, records: tuple[tuple[float, float], ...], limit: float) -> float:
        i = next(i for i, (rise, _) in enumerate(records) if not rise > limit)
        if not (self.is_corner and i):
            return records[i][1]
        (above, outer), (below, inner) = records[i - 1], records[i]
        share = (math.sqrt(limit) - math.sqrt(below)) / (math.sqrt(above) - math.sqrt(below))
        return inner + share * (outer - inner)


def corner_limit(level: float, dof: float = math.inf) -> float:
    """The ordinary profile's limit, t squared: a corner's position is asymptotically normal (Feder, 1975)."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - level) / 2
    return float(ndtri(tail) if dof == math.inf else stdtrit(dof, tail)) ** 2


def step_limit(level: float, dof: float = math.inf) -> float:
    """The rise of the residual sum, in variances, that bounds a step's position.

    On each side of the true position the log-likelihood is a random walk with a drift, whose highest point is
    exponentially distributed. So twice the higher of the two lies below c with chance (1 - exp(-c/2))², which makes the
    95% limit 7.35 and not 3.84. For an estimated variance, exp(-c/2) becomes its mean, (1 + c/dof)^(-dof/2).
    """
    known = -2 * math.log(1 - math.sqrt(level))
    return known if dof == math.inf else dof * math.expm1(known / dof)


class Estimates(NamedTuple):
    """A minimum. A factor L of a covariance is for unit scatter: the covariance is scatter² L L'."""

    shape: Shape
    theta: Array
    """The shape's working parameters, in which predictions keep their digits."""
    cov_factor: Array
    values: dict[str, float]
    """The free parameters, by name."""
    param_cov_factor: Array
    residual_norm: float
    """The root of the weighted residual sum of squares."""
    null: Array | None = None
    """Columns: the directions in which the parameters can move without changing the fit."""
    undetermined: tuple[str, ...] = ()
    at_bound: Mapping[str, float] = {}
    """Parameters held on a bound, which are not among `values`."""
    other_minima: tuple[OtherMinimum, ...] = ()
    totals: tuple[float, float] | None = None
    """The weighted norms of the response about its mean and about zero, if they came for free: as `loss_norm`."""
    error_scatter: tuple[float, float] | None = None
    """The scatter for standard errors and its degrees of freedom, when they do not follow from `residual_norm`."""
    runaway: tuple[str, ...] = ()
    """Those of the `undetermined` that were still improving the fit on their way to infinity."""
    shape_null: Array | None = None
    """`null` in the shape's working parameters, where those are not the model's own."""
    steps: Mapping[str, ChangePoint] = {}
    """For each parameter that places a break. The shape holds that of a jump as a constant."""
    deviance: float | None = None
    """What was minimised, if that is not the square of `residual_norm`."""
    log_likelihood: float | None = None
    """If it came for free."""
    joint_dof: int | None = None
    """For one curve of a shared fit: the residual degrees of freedom of them all."""
    shrinkage: Shrinkage | None = None
    """Of a penalised fit. Its covariance is NaN, and its `error_scatter` is the cross-validated error."""

    @property
    def precision(self) -> float:
        """The relative error of the fitted values."""
        return self.shape.precision if isinstance(self.shape, Curve) else EPS

    @property
    def rank(self) -> int:
        return self.cov_factor.shape[1]

    @property
    def jumps(self) -> list[str]:
        return [name for name, step in self.steps.items() if not step.is_corner]

    @property
    def loss_norm(self) -> float:
        """The root of what was minimised."""
        return self.residual_norm if self.deviance is None else math.sqrt(self.deviance)

    @property
    def with_bounded(self) -> dict[str, float]:
        """`values` with those `at_bound`: every parameter that was not fixed."""
        return {**self.values, **self.at_bound}

    def residuals(self, block: Block) -> Array:
        return block.y - self.shape.values(block.x, self.theta, block.n)
