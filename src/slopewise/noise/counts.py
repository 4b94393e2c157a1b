"""Counts, by maximum likelihood: Poisson's, and successes out of so many trials.

A count y with mean m has the deviance 2(y log(y/m) - (y - m)). That of a binomial row is the sum of the same for its
successes and for its failures. The solvers minimise it as the square of the deviance residual, which is its signed
root. The covariance is then the inverse of Fisher's information, as for a generalised linear model.

The model gives the mean, so nothing keeps it from passing zero where the count is 0, and the likelihood would rise
without end if it did. Below a tiny floor the deviance therefore continues as a steep parabola, which holds the mean at
zero. The solver comes at that by way of higher floors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from slopewise.algebra.factor import cross
from slopewise.columns import Array
from slopewise.data.block import Adjustment, Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.models.curve import Curve
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.noise.base import Noise, degrees_of_freedom, with_information
from slopewise.noise.reading import NewReading, Predicted
from slopewise.noise.residuals import plain_rows, weighted_rows
from slopewise.noise.working import CurrentFit

_FLOORS = (1e-2, 1e-5, 1e-9)  # in counts
_LEAST_MEAN = 1e-100  # of a count that is not zero, at the last floor: its log-likelihood must hold in a far tail
_LEAST_FAILURES = 1e-15  # one minus a probability has no more digits
_LEAST = _LEAST_MEAN, _LEAST_FAILURES
_SERIES = 1e-4  # a relative miss below which the deviance is summed as a series, since the logarithm would cancel
_WHOLE = 1e-9  # of a count: a product or a quotient of whole numbers may miss one by this
_HELD = 1e-7  # in counts: a mean this low may be held at zero
_NOT_A_TAIL = 1e-3  # of a derivative's largest: in a tail that merely dies away, the derivatives die with it
_EXACT_CURVE = 1e-9  # of the mean: a count whose variance is no further above it is Poisson's


def is_count(values: Array) -> Array:
    return (values >= 0) & (np.abs(values - np.round(values)) <= _WHOLE * values)


def _deviance(y: Array, mean: Array, floor: float, least: float) -> tuple[Array, Array]:
    """Of counts, with its score: minus half its derivative. Both continue smoothly below a count's lowest mean."""
    some = y > 0
    size, held = np.where(some, y, 1.0), np.maximum(mean, least)
    miss = (held - size) / size
    near = miss * miss * (1 / 2 - miss * (1 / 3 - miss / 4))
    deviance = 2 * y * np.where(np.abs(miss) < _SERIES, near, miss - np.log(held / size))
    score = -miss * y / held
    if (some & (mean < least)).any():
        below, curvature = held - mean, y / held / held
        deviance = deviance + below * (2 * score + below * curvature)
        score = score + below * curvature
    if some.all():
        return deviance, score
    empty_score = -np.minimum(mean / floor, 1.0)
    empty_deviance = np.where(mean < floor, -mean * empty_score, 2 * mean - floor)
    return np.where(some, deviance, empty_deviance), np.where(some, score, empty_score)


@dataclass(frozen=True)
class Poisson(Noise):
    floor: float = _FLOORS[-1]

    name = "poisson"
    asked_by = ("noise", "poisson")
    takes: ClassVar[tuple[str, ...]] = ()
    dispersion_known = correctable = counts = True
    loss_name = "deviance"
    dispersion_source = "the scatter of counts"
    distribution: ClassVar[str] = "Poisson"

    # The rows

    def tied_to(self, layout: Layout, model: Model) -> Noise:
        if model.left is not None:
            raise InputError(
                f"{self.option} cannot be combined with a left side, which would no longer be a count. "
                "The model gives the mean: in place of log(y) = a + b*x, write y = exp(a + b*x)."
            )
        return self

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        if strict and not (good := is_count(measured)).all():
            i = int(good.argmin())
            raise InputError(
                f"The count in {block.row_name(i)} is {measured[i]:.10g}, and {self.option} needs whole numbers, "
                "zero or more. Give the counts themselves, not rates, shares or counts less a background."
            )
        return self.at_first(block)

    def at_first(self, block: Block) -> Block:
        """With weights for the search, from the counts themselves."""
        return block._replace(w=(np.abs(block.y) + 1) ** -0.5, adjust=self)

    def softened(self, block: Block) -> Block:
        return block._replace(y=block.y + 0.5)

    def _trials(self, block: Block) -> Any:
        return 1.0

    def _parts(self, y: Any, mean: Any) -> list[tuple[Any, Any]]:
        """For one trial: the response and the mean of each outcome that is counted."""
        return [(y, mean)]

    def _information(self, trials: Any, mean: Array, floor: float) -> Array:
        """One over the variance of the response. No outcome's mean counts as less than `floor`."""
        outcomes = zip(self._parts(0, mean), _LEAST, strict=False)
        return sum(trials**2 / np.maximum(trials * part, max(floor, least)) for (_, part), least in outcomes)  # type: ignore[return-value]

    # Solving

    @property
    def adjust(self) -> Adjustment:
        return self

    @property
    def easier(self) -> Sequence[Adjustment]:
        return [replace(self, floor=floor) for floor in _FLOORS if floor > self.floor]

    @np.errstate(all="ignore")
    def deviances(self, block: Block, mean: Array) -> tuple[Array, Array]:
        """Of each row, with its score."""
        trials = self._trials(block)
        total: Any = 0.0
        score: Any = 0.0
        lowest = (self.floor,) * 2 if self.floor > _FLOORS[-1] else _LEAST
        for (y, part), least, sign in zip(self._parts(block.y, mean), lowest, (1, -1), strict=False):
            deviance, own_score = _deviance(trials * y, trials * part, self.floor, least)
            total, score = total + deviance, score + sign * trials * own_score
        return total, score

    def whitened(self, curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
        assert block.w is not None
        z = plain_rows(curve, block.x, 0.0, None, theta, shape)
        mean = -z[-1]
        deviance, score = self.deviances(block, mean)
        root = np.sqrt(deviance)
        w = np.abs(score) / root
        if not root.all():
            w = np.where(root == 0, np.sqrt(self._information(self._trials(block), mean, self.floor)), w)
        z[:-1] *= w
        z[-1] = np.copysign(root, score)
        return z if block.w.all() else np.where(block.w > 0, z, 0.0)

    def informed(self, block: Block, mean: Array, jacobian: Array, curves: int) -> Block:
        self._refuse_impossible(block, mean)
        return self._working(block, mean, curves * self._information_floor(block, mean, jacobian))

    def _information_floor(self, block: Block, mean: Array, jacobian: Array) -> float:
        """The least mean that a row counts as having, in Fisher's information.

        Where the curve is held at zero, that row would seem to fix it exactly. What k empty rows really show is a mean
        below about 1/k.
        """
        moves = (np.abs(jacobian) > _NOT_A_TAIL * np.abs(jacobian).max(axis=1, keepdims=True)).any(axis=0)
        empty, held, trials = 0, False, self._trials(block)
        for y, part in self._parts(block.y, mean):
            empty += int(np.count_nonzero(y == 0))
            held |= bool((moves & (y == 0) & (trials * part < _HELD)).any())
        return 1 / empty if held else _LEAST_MEAN

    def _working(self, block: Block, mean: Array, floor: float) -> Block:
        """With Fisher's weights, under which the residuals are Pearson's."""
        return block._replace(w=np.sqrt(self._information(self._trials(block), mean, floor)), adjust=None)

    def _working_at(self, fit: CurrentFit, floor: float, block: Block) -> Block:
        return self._working(block, fit.values(block), floor)

    def discounted(self, fit: CurrentFit, block: Block) -> Block:
        return self._working_at(fit, _FLOORS[0], block)

    @np.errstate(all="ignore")
    def concluded(self, estimates: Estimates, rows: Rows) -> tuple[Estimates, Rows]:
        fit, few = CurrentFit(estimates.shape, estimates.theta), rows.sample_and_extremes
        floor = self._information_floor(few, fit.values(few), fit.shape.gradient(few.x, fit.theta, few.n))
        rows = rows.map(partial(self._working_at, fit, floor * few.n / rows.summary.n))
        gram, sums = rows.reduce(partial(self._gram_and_sums, estimates), _added)
        estimates = with_information(estimates, gram[:-1, :-1])._replace(residual_norm=math.sqrt(gram[-1, -1]))
        return self._with_sums(estimates, sums), rows

    def _gram_and_sums(self, estimates: Estimates, block: Block) -> tuple[Array, Array]:
        self._refuse_impossible(block, estimates.shape.values(block.x, estimates.theta, block.n))
        z = weighted_rows(estimates, block)
        return cross(np.vstack([estimates.cov_factor.T @ z[:-1], z[-1]])), self._sums(estimates, block)

    def _refuse_impossible(self, block: Block, mean: Array) -> None:
        """A count that has no chance leaves every curve with a likelihood of zero."""
        for y, part in self._parts(block.y, mean):
            if (impossible := (y * self._trials(block) > 0) & (part <= _LEAST_MEAN)).any():
                i = int(impossible.argmax())
                raise InputError(
                    f"The model gives the count in {block.row_name(i)} no chance: its best value there is "
                    f"{general(mean[i])}. Add a background term to the model, or exclude the row."
                )

    def _sums(self, estimates: Estimates, block: Block) -> Array:
        """The deviance, the log-likelihood of a perfect fit and the trials; then for each outcome, y and y log y."""
        from scipy.special import xlogy

        mean = estimates.shape.values(block.x, estimates.theta, block.n)
        trials = np.broadcast_to(self._trials(block), block.n)
        outcomes = [(trials @ y, trials @ xlogy(y, y)) for y, _ in self._parts(block.y, mean)]
        return np.r_[self.deviances(block, mean)[0].sum(), self._saturated(block), trials.sum(), *outcomes]

    def _saturated(self, block: Block) -> float:
        return log_poisson(block.y)

    def with_likelihood(self, estimates: Estimates, rows: Rows) -> Estimates:
        return self._with_sums(estimates, rows.reduce(partial(self._sums, estimates)))

    def _with_sums(self, estimates: Estimates, sums: Array) -> Estimates:
        """R² becomes the share of the deviance about the mean that the curve explains."""
        deviance, saturated, trials, *outcomes = sums.tolist()
        pairs = zip(outcomes[::2], outcomes[1::2], strict=True)
        about_mean = 2 * sum(entropy - total * math.log(total / trials) for total, entropy in pairs if total)
        totals = (math.sqrt(max(about_mean, 0.0)),) * 2
        return estimates._replace(deviance=deviance, log_likelihood=saturated - deviance / 2, totals=totals)

    # Inference

    def _loss_at_weights(self, estimates: Estimates, rows: Rows, rounding: float, scale: float | None) -> float:
        assert estimates.log_likelihood is not None
        return -2 * estimates.log_likelihood

    def standardised(self, estimates: Estimates, block: Block) -> Array:
        deviance, score = self.deviances(block, estimates.shape.values(block.x, estimates.theta, block.n))
        return np.copysign(np.sqrt(deviance), score)

    def moments(self, block: Block, fitted: Array) -> Array:
        """On a new axis before the rows: the count's variance, its skewness, and what extra variance grows with."""
        assert block.w is not None
        return np.stack([np.maximum(fitted, 0), block.w, np.maximum(fitted, 0)], axis=-2)

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, math.inf

    def link_band(self, mean: Array, half_width: Array) -> tuple[Array, Array]:
        factor = np.exp(half_width / np.where(mean > 0, mean, np.nan))
        return mean / factor, mean * factor

    def _like_the_rows(self, weight: Any, at: Predicted, error_scale: float) -> Array:
        raise InputError(f"A new count has no weight under {self.option}. Leave it out.")

    def new_reading(self, reading: NewReading, at: Predicted, error_scale: float) -> Array:
        if any(said is not None for said in reading):
            return super().new_reading(reading, at, error_scale)
        mean = np.maximum(at.values, 0)
        return np.sqrt(mean * at.relative_variance(mean))

    def reading_band(
        self, reading: NewReading, at: Predicted, error_scale: float, errors: Array, quantile: float
    ) -> tuple[Array, Array]:
        """Of the negative binomial that has the count's variance and the curve's together."""
        from scipy import special, stats

        if reading.sigma is not None:
            return super().reading_band(reading, at, error_scale, errors, quantile)
        mean, tail = np.maximum(at.values, _LEAST_MEAN), special.ndtr(-quantile)
        extra = np.maximum(self.new_reading(reading, at, error_scale) ** 2 + errors**2 - mean, _EXACT_CURVE * mean)
        low, high = (stats.nbinom.ppf(p, mean * mean / extra, mean / (mean + extra)) for p in (tail, 1 - tail))
        high = np.fmax(high, np.floor(mean + quantile * errors))  # about a mean of zero, that distribution is a spike
        return np.where(np.isnan(low) & np.isfinite(mean), 0.0, low), high

    # Words

    @property
    def assumptions(self) -> str:
        return f", no error in x, and {self.distribution} counts"

    def quality(self, estimates: Estimates, dof: int, unit: str, discounted: str) -> list[str]:
        return [f"Deviance {general(estimates.loss_norm**2)} on {degrees_of_freedom(dof)}"]


class StatedPoisson(Poisson):
    """Counts that were given as `sigma="sqrt(y)"`. Like any stated sigma, it is never overruled."""

    name = "stated poisson"
    asked_by = ("sigma", "sqrt(y)")
    correctable = False
    not_corrected = "give noise='poisson' in place of sigma to have the errors corrected"


def log_poisson(counts: Array) -> float:
    """Of counts that are their own means."""
    from scipy.special import gammaln, xlogy

    return float((xlogy(counts, counts) - counts - gammaln(counts + 1)).sum())


def _added(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return a[0] + b[0], a[1] + b[1]
