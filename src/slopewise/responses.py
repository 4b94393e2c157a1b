"""A solved problem of several responses, and each response's view of it.

Take the basis in which the information at the last weights is the identity, and let S be one response's share of it.
That response has n - tr S degrees of freedom, d. Its residuals give it a variance v, without the bias of the weights,
and the covariance is the sum of v (S + 4 (S - S²)/(d - 2)). The second term pays for weights that were themselves
estimated (Meier, 1953; Kenward and Roger, 1997); their d becomes d - 2, as in the mean of 1/chi-square. Each estimate
takes Satterthwaite's degrees of freedom, from the shares of its variance. So responses that share no parameter get just
the errors and intervals of their separate fits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import short_names
from slopewise.data.rows import Rows
from slopewise.data.stacking import own_layout, response_of
from slopewise.data.summary import RowSummary
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.noise.base import Noise
from slopewise.noise.normal import Normal
from slopewise.noise.residuals import response_totals, weighted_rows
from slopewise.noise.responses import ByResponse, seen_by
from slopewise.noise.scatter.assessment import Assessment, Correction
from slopewise.noise.scatter.single import assess
from slopewise.noise.working import CurrentFit
from slopewise.problem import Problem
from slopewise.solution import Solution

_LEAST_DOF = 1e-3  # of a response that the fit passes through
_LEAST_DIVISOR = 0.5  # for d - 2: it brought the coverage of two responses of four rows from 89% to 92%


class Component(NamedTuple):
    """What the errors and the report need of one response's rows. Its norms are at the weights that were stated."""

    n: int
    size: float
    """The fit divided those weights by this."""
    residual_norm: float
    loss_norm: float
    totals: tuple[float, float]
    loadings: Array
    """B, with S = B B': a column for each direction of the parameters that these rows see."""
    ranges: Array
    """The ends of each of its inputs."""
    assessment: Assessment

    @property
    def dof(self) -> float:
        return max(self.n - float(np.square(self.loadings).sum()), _LEAST_DOF)

    @property
    def scatter(self) -> float:
        return self.residual_norm / math.sqrt(self.dof)

    @property
    def r_squared(self) -> float:
        return 1 - (self.loss_norm / self.totals[0]) ** 2 if self.totals[0] > 0 else math.nan


@dataclass(frozen=True, eq=False)
class OneResponse(Solution):
    """Its own rows and inputs, with the errors of the joint fit. The estimates span only what those rows see."""

    joint_factor: Array | None = None
    own_dof: float = math.nan
    curve_dof: float = math.nan
    reading_dof: float = math.nan
    inputs: Sequence[int] = ()
    """Their places among those of all the responses."""

    @property
    def for_readings(self) -> OneResponse:
        """With the degrees of freedom of a new reading, which rest mostly on this response's own scatter."""
        return replace(self, curve_dof=self.reading_dof)

    @cached_property
    def cov_factor(self) -> Array:
        assert self.joint_factor is not None
        return self.joint_factor

    @property
    def dof(self) -> int:
        return round(self.own_dof)

    @property
    def scatter(self) -> float:
        return self.estimates.residual_norm / math.sqrt(self.own_dof)

    @property
    def error_dof(self) -> float:
        return self.curve_dof


@dataclass(frozen=True, eq=False)
class JointSolution(Solution):
    measured: tuple[Component, ...] | None = None
    """If they were worked out before saving."""

    @classmethod
    def of(cls, problem: Problem, estimates: Estimates) -> JointSolution:
        return cls(problem, estimates)

    @cached_property
    def components(self) -> tuple[Component, ...]:
        return self.measured or tuple(_component(_Branch(self.problem, i), self.estimates) for i in self._indices)

    @property
    def names(self) -> list[str]:
        return short_names([*self.layout.responses, *self.layout.x])[: len(self.layout.responses)]

    @property
    def _indices(self) -> range:
        return range(len(self.layout.responses))

    @cached_property
    def parts(self) -> dict[str, OneResponse]:
        return {name: self._part(i) for i, name in enumerate(self.names)}

    def _part(self, index: int) -> OneResponse:
        component, branch = self.components[index], _Branch(self.problem, index)
        # A typical point of the curve has these shares of its variance.
        shares = np.array([np.square(component.loadings.T @ root).sum() for root in self._roots]) / component.n
        with_reading = shares + np.eye(len(shares))[index] * self._variance(component)
        return OneResponse(
            branch.problem(component.size, component),
            branch.estimates(self.estimates, component),
            assessed=component.assessment,
            joint_factor=self.cov_factor,
            own_dof=component.dof,
            curve_dof=self._satterthwaite(shares),
            reading_dof=self._satterthwaite(with_reading),
            inputs=branch.inputs,
        )

    @cached_property
    def assessment(self) -> Assessment:
        found = [each.assessment.correction for each in self.components if each.assessment.correction]
        if not (found and self.problem.corrects):
            return Assessment()
        gravest = max(found, key=lambda each: each.kind == "serial")
        textbook = _combined([self._root(each, None) for each in self.components])
        factor = np.linalg.lstsq(textbook, self.inflation)[0]
        return Assessment(correction=Correction(gravest.kind, factor, min(self._dofs), gravest.variance))

    @property
    def textbook(self) -> Solution:
        return replace(super().textbook, measured=self.components) if self.correction else self  # type: ignore[call-arg]

    @property
    def at_weights(self) -> Solution:
        if self.noise.dispersion_known:
            return self.textbook
        estimates = self.estimates._replace(error_scatter=(1.0, self.error_dof))
        return Solution(replace(self.problem, errors="textbook"), estimates)

    @property
    def error_scale(self) -> float:
        return 1.0

    @property
    def error_dof(self) -> float:
        return min(self._dofs)

    def dof_of(self, gradient: Array) -> float:
        loading = gradient @ self.estimates.param_cov_factor
        loading = loading / (np.abs(loading).max(initial=0.0) or 1.0)
        return self._satterthwaite(np.array([np.square(loading @ root).sum() for root in self._roots]))

    @cached_property
    def error_dofs(self) -> dict[str, float]:
        free = zip(self.estimates.values, np.eye(len(self.estimates.values)), strict=True)
        return dict.fromkeys(self.model.params, self.error_dof) | {name: self.dof_of(unit) for name, unit in free}

    @cached_property
    def totals(self) -> tuple[float, float]:
        """Each response is taken about its own mean."""
        about_means, about_zero = lengths(np.transpose([np.divide(c.totals, c.size) for c in self.components]))
        return float(about_means), float(about_zero)

    @cached_property
    def inflation(self) -> Array:
        return _combined(self._roots)

    def _correction(self, component: Component) -> Correction | None:
        return component.assessment.correction if self.problem.corrects else None

    def _variance(self, component: Component) -> float:
        return 1.0 if self.noise.dispersion_known else (component.scatter / component.size) ** 2

    def _root(self, component: Component, correction: Correction | None) -> Array:
        """A factor of one response's part of the covariance."""
        loadings = component.loadings
        root = loadings @ correction.factor if correction else loadings
        if not self.noise.dispersion_known:
            left_to_others = np.maximum(1 - lengths(loadings.T) ** 2, 0.0)
            root = np.hstack([root, loadings * np.sqrt(4 * left_to_others / max(component.dof - 2, _LEAST_DIVISOR))])
        return root * math.sqrt(self._variance(component))

    @cached_property
    def _roots(self) -> list[Array]:
        return [self._root(each, self._correction(each)) for each in self.components]

    @cached_property
    def _dofs(self) -> list[float]:
        stated = [math.inf if self.noise.dispersion_known else each.dof for each in self.components]
        corrections = map(self._correction, self.components)
        return [found.dof if found else dof for found, dof in zip(corrections, stated, strict=True)]

    def _satterthwaite(self, variances: Array) -> float:
        if not variances.sum() > 0:
            return self.error_dof
        uncertainty = float(((variances / variances.sum()) ** 2 / self._dofs).sum())
        return 1 / uncertainty if uncertainty else math.inf


def _combined(roots: Sequence[Array]) -> Array:
    """A square factor of the sum of their covariances."""
    wide = np.hstack([*roots, np.zeros((len(roots[0]),) * 2)])
    return np.transpose(np.linalg.qr(wide.T, mode="r"))


@dataclass(frozen=True)
class _Branch:
    """Takes one response out of a stacked problem."""

    whole: Problem
    index: int

    @cached_property
    def inputs(self) -> list[int]:
        """Those that it reads. A constant is drawn against the first."""
        noise, count = self.whole.noise, len(self.whole.data.layout.x) - 1
        nodes = [self.whole.model.expr, *_expressions(noise).values(), *([noise.weights.expr] if noise.weights else [])]
        read = {i for node in nodes for i in e.leaves(e.branch(node, self.index), "data")}
        return [i for i in range(count) if i in read] or [0][:count]

    def expression(self, node: Node) -> Node:
        layout = self.whole.data.layout
        kept = [*self.inputs, *range(len(layout.x), len(layout.columns))]
        return e.rewrite(e.branch(node, self.index), lambda n: e.data(kept.index(n.value)) if n.op == "data" else n)

    @cached_property
    def noise(self) -> Noise:
        noise = self.whole.noise
        weights = noise.weights
        weights = weights and replace(weights, expr=self.expression(weights.expr), response=len(self.inputs))
        if isinstance(noise, ByResponse):
            return OneOfSeveral(weights)
        own: dict[str, Any] = {name: self.expression(node) for name, node in _expressions(noise).items()}
        return replace(noise, weights=weights, **own)

    def block(self, stacked: Block, size: float | None) -> Block:
        """At the weights that were stated, or with no `size` at those that it has."""
        block = stacked.take(response_of(stacked) == self.index)
        block = block._replace(x=[block.x[i] for i in self.inputs])
        if not self.noise.weighs_rows:
            return block._replace(w=None)
        return block if size is None or block.w is None else block._replace(w=block.w * size)

    def problem(self, size: float, component: Component | None = None) -> Problem:
        """The `component` stands in for rows that are gone."""
        whole, data = self.whole, self.whole.data
        x = tuple(data.layout.x[i] for i in self.inputs)
        layout = own_layout(data.layout, self.index, whole.model.left is not None)._replace(x=x)
        if data.has_values:
            block, left_out = self.block(data.sample, size), data.summary.left_out
            left_out = left_out and self.block(left_out, None)
            summary = RowSummary(block.n, block.n, left_out=left_out if left_out and left_out.n else None)
            rows = Rows.of(block, layout, summary, data.provenance)
        else:
            assert component is not None
            rows = Rows.of_ranges(
                component.ranges, layout, RowSummary(component.n, component.n), data.provenance, False
            )
        expr = self.expression(whole.model.expr)
        params = tuple(name for name in whole.model.params if name in expr.params)
        left = whole.model.left and self.expression(whole.model.left)
        model = replace(whole.model, expr=expr, params=params, left=left if left and left.args else None)
        return replace(whole, model=model, data=rows, noise=self.noise)

    def jump_loadings(self, joint: Estimates) -> Array:
        """The last columns of the covariance are the jumps', which no slope shows. Responses share those they hold."""
        expr, jumps = self.whole.model.expr, joint.jumps
        held = [e.branch(expr, i).params for i in range(len(self.whole.data.layout.responses))]
        shares = np.array([(name in held[self.index]) / sum(name in each for each in held) for name in jumps])
        size = joint.cov_factor.shape[1]
        return (np.eye(size)[:, size - len(jumps) :] * np.sqrt(shares))[:, shares > 0]

    def estimates(self, joint: Estimates, component: Component) -> Estimates:
        own_basis = component.loadings / lengths(component.loadings.T) ** 2 / component.size
        return joint._replace(
            shape=curve_of(self.expression(joint.shape.expr), joint.shape.names),
            cov_factor=joint.cov_factor @ own_basis,
            param_cov_factor=joint.param_cov_factor @ own_basis,
            residual_norm=component.residual_norm,
            deviance=component.loss_norm**2 if self.noise.counts else None,
            totals=component.totals,
            other_minima=(),
        )


@dataclass(frozen=True)
class OneOfSeveral(Normal):
    outlier_remedy = ""


def _expressions(noise: Noise) -> dict[str, Node]:
    return {field.name: value for field in fields(noise) if isinstance(value := getattr(noise, field.name), Node)}


@np.errstate(all="ignore")
def _component(branch: _Branch, joint: Estimates) -> Component:
    stacked = branch.whole.data.sample
    block = stacked.take(response_of(stacked) == branch.index)
    whitened = weighted_rows(joint, block)
    size = _size(branch.whole, joint, block)
    problem = branch.problem(size)
    rows, norm = problem.data, float(lengths(whitened[-1])) * size
    loadings = seen_by(joint.cov_factor.T @ whitened[:-1]).loadings
    loadings = np.hstack([loadings, branch.jump_loadings(joint)])
    ranges = np.array([(x.min(), x.max()) for x in rows.sample.x]).reshape(-1, 2)
    component = Component(block.n, size, norm, norm, response_totals(rows), loadings, ranges, Assessment())
    own = problem.noise.with_likelihood(branch.estimates(joint, component), rows)
    return component._replace(
        loss_norm=own.loss_norm,
        totals=own.totals or component.totals,
        assessment=assess(problem.noise, own, rows, problem.corrects),
    )


def _size(problem: Problem, estimates: Estimates, block: Block) -> float:
    noise = problem.noise
    if not isinstance(noise, ByResponse):
        return 1.0
    fitted = CurrentFit(estimates.shape, estimates.theta, problem.model.left).response(block)
    stated = noise.weights.stated([*block.x, fitted, *block.extra], block.n) if noise.weights else 1.0
    return float(np.nanmedian(np.sqrt(np.abs(stated)) / block.weigh(np.ones(block.n))))
