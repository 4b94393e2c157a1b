"""A solved problem, and the statistics that follow from it directly."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.estimates import Estimates
from slopewise.models.model import Model
from slopewise.noise.base import Noise
from slopewise.noise.residuals import response_totals
from slopewise.problem import Problem

_WITNESSES = 64


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    """As solving left it: with the rows' last weights, the noise's own estimates, and the model's traits."""
    estimates: Estimates
    witness: Array | None = None
    """Some fitted values of a model that is called as it is, by which a later change of it shows."""

    @classmethod
    def of(cls, problem: Problem, estimates: Estimates) -> "Solution":
        """What needs every row is worked out now, unless every row is kept."""
        if estimates.totals is None and problem.data.is_sampled:
            estimates = estimates._replace(totals=response_totals(problem.data))
        return cls(problem, estimates, witnessed(problem, estimates))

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
        return self.n - self.estimates.rank

    @property
    def rss(self) -> float:
        return self.estimates.residual_norm * self.estimates.residual_norm

    @property
    def scatter(self) -> float:
        return self.estimates.residual_norm / math.sqrt(self.dof) if self.dof > 0 else math.nan

    @property
    def error_scale(self) -> float:
        """The root of the dispersion, which standard errors assume."""
        if self.noise.dispersion_known:
            return 1.0
        return self.estimates.error_scatter[0] if self.estimates.error_scatter else self.scatter

    @property
    def error_dof(self) -> float:
        """The degrees of freedom of the dispersion: infinite when it is known."""
        if self.noise.dispersion_known:
            return math.inf
        return self.estimates.error_scatter[1] if self.estimates.error_scatter else self.dof

    @property
    def params(self) -> dict[str, float]:
        known = {**self.problem.fixed, **self.estimates.with_bounded}
        return {name: known[name] for name in self.model.params}

    @property
    def stderr(self) -> dict[str, float]:
        estimates = self.estimates
        errors = dict.fromkeys(self.model.params, 0.0) | dict.fromkeys(estimates.at_bound, math.nan)
        errors.update(
            zip(estimates.values, (lengths(estimates.param_cov_factor) * self.error_scale).tolist(), strict=True)
        )
        return errors | dict.fromkeys(estimates.undetermined, math.inf)

    def covariance(self) -> Array:
        estimates, place = self.estimates, {name: i for i, name in enumerate(self.model.params)}
        factor = np.zeros((len(place), estimates.rank))
        factor[[place[name] for name in estimates.values]] = estimates.param_cov_factor * self.error_scale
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
        return 1 - (self.estimates.residual_norm / total) ** 2 if total > 0 else math.nan


def witnessed(problem: Problem, estimates: Estimates) -> Array | None:
    if problem.model.has_formula:
        return None
    rows = problem.data.sample
    rows = rows.take(spread_over(rows.n, _WITNESSES)) if problem.model.traits.row_wise else rows
    return estimates.shape.values(rows.x, estimates.theta, rows.n)
