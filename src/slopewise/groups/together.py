"""All the curves as one fit, whatever they share: its loss, and the covariance of every curve's parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.groups import Grouped
from slopewise.data.rows import Rows
from slopewise.groups.errors import JointNoise
from slopewise.groups.estimates import GroupEstimates
from slopewise.noise.normal import EQUAL_SCATTER
from slopewise.problem import Problem
from slopewise.solve.driver import solve
from slopewise.solve.shared.joint import Joint
from slopewise.solve.shared.solver import solve_shared


class Spread(NamedTuple):
    """Some parameters of some curves, which are the first axis. Their covariance is diag(A A') + U K U'.

    A is each curve's `own` factor. The `coupling` U and the `kernel` K come from the parameters that the curves share.
    """

    values: Array
    own: Array
    coupling: Array
    kernel: Array
    dof: Array
    """Of each curve's errors."""
    pooled: bool = True
    """Whether those are the same estimate for all."""

    def take(self, curves: Array | list[int]) -> Spread:
        return self._replace(
            values=self.values[curves], own=self.own[curves], coupling=self.coupling[curves], dof=self.dof[curves]
        )

    def error_of(self, gradient: Array) -> tuple[float, float]:
        """Of a sum of the values with these coefficients, and its degrees of freedom, as Satterthwaite's."""
        parts = lengths(np.einsum("gq,gqk->gk", gradient, self.own)) ** 2
        shared = np.einsum("gq,gqs->s", gradient, self.coupling)
        variance = max(float(parts.sum() + shared @ self.kernel @ shared), 0.0)
        doubt = float(((parts / parts.sum()) ** 2 / self.dof).sum()) if parts.any() else 0.0
        return math.sqrt(variance), float(self.dof[0]) if self.pooled or not doubt else 1 / doubt

    def distance_from_equal(self) -> float:
        """Wald's chi-square for the curves having the same values, by Woodbury's identity."""
        count, q = self.values.shape
        r = np.asarray(np.linalg.qr(self.own.mT, mode="r")).mT
        columns = np.broadcast_to(np.eye(q), (count, q, q)), (self.values - self.values[0])[:, :, None], self.coupling
        common, values, coupling = (np.linalg.solve(r, each).reshape(count * q, -1) for each in columns)
        common = np.linalg.qr(common)[0]
        z = np.hstack([common, values - common @ (common.T @ values)])
        inner = np.eye(len(self.kernel)) + self.kernel @ coupling.T @ coupling
        gram = z.T @ z - z.T @ coupling @ np.linalg.solve(inner, self.kernel @ coupling.T @ z)
        return max(float(gram[-1, -1] - gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])), 0.0)


def apart(by_curve: GroupEstimates, rows: Sequence[int]) -> Spread:
    """Of curves that were fitted separately, each with its own errors."""
    own = by_curve.cov_factors[rows].transpose(2, 0, 1)
    return Spread(by_curve.values[rows].T, own, own[:, :, :0], np.zeros((0, 0)), by_curve.error_dofs, pooled=False)


class Together(NamedTuple):
    problem: Problem
    shared: Sequence[str]
    block: Block
    joint: Joint
    noise: JointNoise
    places: Array
    """Each curve's position in the joint fit, which leaves out those that failed."""

    @classmethod
    def of(cls, problem: Problem, grouped: Grouped, by_curve: GroupEstimates, shared: Sequence[str]) -> Together:
        block, sizes, _ = grouped.cleaned()
        usable = ~np.isnan(by_curve.values[0])
        block, sizes = block.take(usable.repeat(sizes)), sizes[usable]
        noise, rows = problem.noise.recognised(Rows.of(block, problem.data.layout), problem.model.left)
        problem, block = replace(problem, noise=noise), rows.sample
        shifts = by_curve.origins[usable] - problem.model.origin
        x = [block.x[0] - shifts.repeat(sizes)] if shifts.any() else block.x
        joint = solve_shared(problem, shared, block, sizes, x, solve, by_curve.values[:, usable])
        return cls(problem, shared, block, joint, JointNoise(problem, joint), np.cumsum(usable) - 1)

    def sharing(self, names: Sequence[str]) -> Joint:
        """Fitted again with these shared too. Weights that follow the fit stay as they are."""
        problem, block, joint = self.problem, self.block, self.joint
        if not problem.noise.counts:
            problem, block = replace(problem, noise=EQUAL_SCATTER), joint.block
        return solve_shared(problem, [*self.shared, *names], block, np.diff(joint.edges), joint.x, solve)

    def spread(self, rows: Sequence[int]) -> Spread:
        """For every curve. One that failed has the values of another."""
        joint, k = self.joint, self.joint.own
        scale = 1.0 if self.problem.noise.dispersion_known else joint.scatter[0]
        factors, p = joint.param_cov_factors[rows].transpose(2, 0, 1) * scale, len(joint.values)
        roots = np.broadcast_to(np.eye(p), (len(factors), p, p)) if self.noise.factors is None else self.noise.factors
        meats, own, one = roots @ roots.mT, factors[:, :, :k], np.eye(p - k)
        coupling = np.concatenate([own @ meats[:, :k, k:], factors[:, :, k:]], axis=2)
        kernel = np.block([[0 * one, one], [one, meats[0, k:, k:]]])
        spread = Spread(
            joint.values[rows].T, own @ roots[:, :k], coupling, kernel, np.full(len(factors), self.noise.dof)
        )
        return spread.take(self.places)
