"""The answer of a fit with shared parameters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns
from slopewise.data.block import Block
from slopewise.estimates import Estimates
from slopewise.models.design import Basis
from slopewise.problem import Problem


class Joint(NamedTuple):
    """As `Estimates`, with the group as a last axis. A group's factor covers its own and the shared parameters."""

    theta: Array
    cov_factors: Array
    values: Array
    param_cov_factors: Array
    residual_norms: Array
    undetermined: Array
    at_bound: Array
    runaway: Array
    may_have_pole: Array
    scatter: tuple[float, int]
    block: Block
    edges: Array
    """Of the groups in the block."""
    x: Columns
    """What the model reads in place of the block's own inputs."""
    own: int
    """How many of a factor's first columns are the group's own."""
    deviance: float | None = None
    basis: Basis | None = None

    @property
    def loss_norm(self) -> float:
        return float(lengths(self.residual_norms)) if self.deviance is None else self.deviance**0.5

    def from_basis(self, basis: Basis) -> "Joint":
        undetermined = np.broadcast_to(self.undetermined.any(axis=0), self.undetermined.shape)
        values, cov_factors = basis.to_params(self.theta), basis.to_params(self.cov_factors)
        return self._replace(values=values, param_cov_factors=cov_factors, undetermined=undetermined, basis=basis)

    def rows(self, i: int) -> Block:
        return self.block.take(slice(self.edges[i], self.edges[i + 1]))

    def used(self, i: int) -> Array:
        """A mask of the columns of group i's factor that are not empty."""
        return np.asarray(self.cov_factors[:, :, i].any(axis=0))

    def estimates(self, problem: Problem, i: int) -> Estimates:
        """For the problem of group i."""
        names, values, held = np.array(problem.free.params), self.values[:, i], self.at_bound[:, i]
        used = self.used(i)
        return Estimates(
            self.basis or problem.free.curve,
            self.theta[:, i],
            self.cov_factors[:, used, i],
            dict(zip(names[~held].tolist(), values[~held].tolist(), strict=True)),
            self.param_cov_factors[:, used, i][~held],
            float(self.residual_norms[i]),
            undetermined=tuple(names[self.undetermined[:, i]].tolist()),
            at_bound=dict(zip(names[held].tolist(), values[held].tolist(), strict=True)),
            error_scatter=self.scatter,
            joint_dof=self.scatter[1],
            runaway=tuple(names[self.runaway[:, i]].tolist()),
        )


def shifted_basis(problem: Problem, shared: Sequence[str], block: Block) -> Basis | None:
    """A centred basis for a linear model, unless a shift would mix a group's own parameters into the shared ones."""
    design = problem.free.design
    if design is None or not design.intercept or problem.bounds:
        return None
    rows = {row for name, row in zip(design.names, design.rows, strict=True) if name in shared}
    mixes = any(a in rows and b not in rows for chain in design.chains[:-1] for a, b in pairwise((0, *chain)))
    return None if mixes else design.basis_for(block.x, block.y)
