"""A solved problem, and the statistics that follow from it directly."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.model import Model
from slopewise.noise.base import Noise
from slopewise.noise.residuals import refuse_if_changed, response_totals
from slopewise.noise.scatter.assessment import Assessment, Correction
from slopewise.noise.scatter.single import assess
from slopewise.problem import Problem

_ROUNDING = 1e-14  # of R²: what a constant seems to explain
_WITNESSES = 64

Intervals = dict[str, tuple[float, float]]


class Limits(NamedTuple):
    """The parameters' intervals."""

    ends: Intervals
    method: Literal["profile", "wald", ""]
    """Empty where there is nothing to choose, as in a linear fit."""


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    """As solving left it: with the rows' last weights, the noise's own estimates, and the model's traits."""
    estimates: Estimates
    witness: Array | None = None
    """Some fitted values of a model that is called as it is, by which a later change of it shows."""
    assessed: Assessment | None = None
    """If that could not wait, or was done with other curves or before saving."""
    saved: Limits | None = None
    """At 95%, for a fit that was loaded."""
    whole: Callable[[], tuple[Problem, Estimates, Mapping[str, str]]] | None = None
    """For one curve of a shared fit: all the curves as one, if they are few, and its parameters' names there."""

    @classmethod
    def of(cls, problem: Problem, estimates: Estimates) -> "Solution":
        """What needs every row is worked out now, unless every row is kept."""
        if estimates.totals is None and problem.data.is_sampled:
            estimates = estimates._replace(totals=response_totals(problem.data))
        waits = problem.model.has_formula and not problem.data.is_sampled
        assessed = assess(problem.noise, estimates, problem.data, True) if problem.corrects and not waits else None
        return cls(problem, estimates, witnessed(problem, estimates), assessed)

    @cached_property
    def assessment(self) -> Assessment:
        return self.assessed or assess(self.noise, self.estimates, self.data, self.problem.corrects)

    @property
    def correction(self) -> Correction | None:
        return self.assessment.correction if self.problem.corrects else None

    def refuse_if_penalised(self, purpose: str, remedy: str = "Fit without the penalty for that.") -> None:
        if shrinkage := self.estimates.shrinkage:
            raise InputError(
                f"{purpose} needs standard errors, and a fit with {shrinkage.kind} has none: the penalty biases its "
                f"coefficients. {remedy}"
            )

    @property
    def textbook(self) -> "Solution":
        """With errors that are not corrected."""
        return replace(self, problem=replace(self.problem, errors="textbook")) if self.correction else self

    @property
    def at_weights(self) -> "Solution":
        """With the errors that the curvature of the loss gives at the last weights, which a profile follows."""
        return self.textbook

    @property
    def model(self) -> Model:
        return self.problem.model

    @property
    def noise(self) -> Noise:
        return self.problem.noise

    @property
    def data(self) -> Rows:
        return self.problem.data

    @property
    def layout(self) -> Layout:
        return self.problem.data.layout

    @property
    def n(self) -> int:
        return self.data.summary.n

    @property
    def dof(self) -> int:
        return self.n - self.estimates.rank if self.estimates.joint_dof is None else self.estimates.joint_dof

    @property
    def rss(self) -> float:
        return self.estimates.residual_norm * self.estimates.residual_norm

    @property
    def deviance(self) -> float:
        return self.rss if self.estimates.deviance is None else self.estimates.deviance

    @cached_property
    def log_likelihood(self) -> float:
        if self.estimates.log_likelihood is not None:
            return self.estimates.log_likelihood
        if self.noise.weighs_rows:
            refuse_if_changed(self.estimates, self.data)
        return self.noise.log_likelihood(self.estimates, self.data)

    @property
    def log_likelihood_if_known(self) -> float:
        """NaN if it takes rows that are gone."""
        try:
            return self.log_likelihood
        except InputError:
            return math.nan

    @property
    def scatter(self) -> float:
        if self.estimates.joint_dof is not None and self.estimates.error_scatter:
            return self.estimates.error_scatter[0]
        return self.estimates.residual_norm / math.sqrt(self.dof) if self.dof > 0 else math.nan

    @property
    def error_scale(self) -> float:
        """The root of the dispersion, which textbook errors assume."""
        if self.noise.dispersion_known:
            return 1.0
        return self.estimates.error_scatter[0] if self.estimates.error_scatter else self.scatter

    @property
    def error_dof(self) -> float:
        """The degrees of freedom of the errors: infinite when the dispersion is known."""
        if correction := self.correction:
            return correction.dof
        if self.noise.dispersion_known:
            return math.inf
        return self.estimates.error_scatter[1] if self.estimates.error_scatter else self.dof

    @property
    def error_dofs(self) -> dict[str, float]:
        """Those of each parameter."""
        return dict.fromkeys(self.model.params, self.error_dof)

    def dof_of(self, gradient: Array) -> float:
        """Those of a function of the free parameters."""
        return self.error_dof

    @cached_property
    def cov_factor(self) -> Array:
        """Of the covariance that is quoted, in the shape's working parameters."""
        return self._quoted(self.estimates.cov_factor)

    @cached_property
    def param_cov_factor(self) -> Array:
        return self._quoted(self.estimates.param_cov_factor)

    @property
    def inflation(self) -> Array | None:
        """What multiplies the covariance factors of `at_weights` to give those that are quoted."""
        return self.correction.factor if self.correction else None

    def _quoted(self, factor: Array) -> Array:
        return (factor if self.inflation is None else factor @ self.inflation) * self.error_scale

    @property
    def params(self) -> dict[str, float]:
        known = {**self.problem.fixed, **self.estimates.with_bounded}
        return {name: known[name] for name in self.model.params}

    @property
    def stderr(self) -> dict[str, float]:
        estimates = self.estimates
        errors = dict.fromkeys(self.model.params, 0.0) | dict.fromkeys(estimates.at_bound, math.nan)
        errors.update(zip(estimates.values, lengths(self.param_cov_factor).tolist(), strict=True))
        return errors | dict.fromkeys(estimates.undetermined, math.inf)

    def covariance(self) -> Array:
        estimates, place = self.estimates, {name: i for i, name in enumerate(self.model.params)}
        factor = np.zeros((len(place), estimates.rank))
        factor[[place[name] for name in estimates.values]] = self.param_cov_factor
        with np.errstate(over="ignore"):  # the variance of a parameter above 1e154 has no float
            cov = factor @ factor.T
        for name in (*estimates.undetermined, *estimates.at_bound):
            cov[place[name]] = cov[:, place[name]] = math.nan
            cov[place[name], place[name]] = math.inf if name in estimates.undetermined else math.nan
        return cov

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The weighted norms of the response about its mean and about zero."""
        return self.estimates.totals or response_totals(self.data)

    def r_squared(self, centred: bool = True) -> float:
        total = self.totals[0 if centred else 1]
        explained = 1 - (self.estimates.loss_norm / total) ** 2 if total > 0 else math.nan
        return 0.0 if abs(explained) < _ROUNDING else explained


def witnessed(problem: Problem, estimates: Estimates) -> Array | None:
    if problem.model.has_formula:
        return None
    rows = problem.data.sample
    rows = rows.take(spread_over(rows.n, _WITNESSES)) if problem.model.traits.row_wise else rows
    return estimates.shape.values(rows.x, estimates.theta, rows.n)
