"""Fits side by side, each taken as linear about its optimum. One fit is a batch of one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.noise.scatter.levels import Levels, gram

RANK_TOLERANCE = 1e-10  # of the largest eigenvalue of a Gram matrix whose columns are nearly orthonormal


class Batch(NamedTuple):
    """The first axis is the fit and the last its rows, which are sorted `along`. Short fits are padded at the end."""

    residuals: Array
    """Whitened by the stated noise, and zero where padded."""
    covariates: Array
    """What the scatter may change with: the fitted value, then x columns. Each is scaled to run from 0 to 1."""
    along: Array | None
    """The x or the time, if the rows have an order."""
    counts: Array
    joint: bool = False
    """Whether these are the groups of one fit, whose evidence adds up and whose noise has one shape."""
    counted: Array | None = None
    """For counts: fits by the three moments that `Counts.moments` gives, by rows."""

    @property
    def used(self) -> Array:
        return np.arange(self.residuals.shape[1]) < self.counts[:, None]

    def total(self, each: Array) -> Array:
        """What each fit has to go on: its own, or that of all the groups."""
        return np.broadcast_to(each.sum(axis=0), each.shape) if self.joint else each

    def pooled(self, variances: Array, dof: Array) -> Array:
        """`variances` is fits by candidates."""
        return ratio(self.total(variances * dof[:, None]), self.total(dof)[:, None]) if self.joint else variances

    def take(self, members: Array) -> Batch:
        return Batch(*(field[members] if isinstance(field, np.ndarray) else field for field in self))  # type: ignore[arg-type]


class Projected(NamedTuple):
    """The rows of a least-squares fit, once its parameters have taken what they can."""

    basis: Array
    """Fits by parameters by rows: orthonormal, with zeros for any direction that the rows do not determine."""
    residuals: Array
    rank: Array
    levels: Levels | None = None
    """Further directions of a single fit, which are not in `basis`."""

    @classmethod
    def of(cls, jacobian: Array, residuals: Array, levels: Levels | None = None) -> Projected:
        """The basis is the orthonormal one that is nearest to `jacobian`, whose rows should be near it already."""
        if levels is not None:
            levels, pivots = levels.orthonormal()
            rest = cls.of(levels.removed_from(jacobian[0])[None], levels.removed_from(residuals))
            return rest._replace(rank=rest.rank + len(pivots), levels=levels)
        sizes, directions = np.linalg.eigh(jacobian @ jacobian.mT)
        kept = sizes > RANK_TOLERANCE * sizes.max(axis=1, keepdims=True, initial=0.0)
        inverse_roots = np.where(kept, sizes, np.inf) ** -0.5
        basis = (directions * inverse_roots[:, None]) @ directions.mT @ jacobian
        explained = (basis @ residuals[:, :, None]).mT @ basis
        return cls(basis, residuals - explained[:, 0], kept.sum(axis=1))

    @property
    def leverage(self) -> Array:
        leverage = np.einsum("bpn,bpn->bn", self.basis, self.basis)
        return leverage if self.levels is None else leverage + (self.levels.values**2).sum(axis=0)

    @property
    def squares(self) -> Array:
        return np.vecdot(self.residuals, self.residuals)

    def take(self, members: Array) -> Projected:
        return Projected(self.basis[members], self.residuals[members], self.rank[members], self.levels)

    def times(self, weights: Array) -> Projected:
        """With each row multiplied, so that the directions are no longer orthonormal."""
        levels = self.levels and self.levels.times(weights)
        return Projected(self.basis * weights[:, None], self.residuals * weights, self.rank, levels)

    def meat(self, variance: Array) -> Array:
        """Q'VQ, for independent rows of this variance."""
        scaled = self.times(np.sqrt(variance))
        return gram(scaled.basis, scaled.levels)

    def whitened(self, variance: Array) -> Projected:
        """Fitted anew, with weights for this variance of each row."""
        basis, residuals, _, levels = self.times(variance**-0.5)
        return Projected.of(basis, residuals, levels)


def in_order(batch: Batch) -> tuple[Batch, Array | None]:
    """Sorted `along`, and the order that it took, if any."""
    if batch.along is None or (batch.along[:, 1:] >= batch.along[:, :-1]).all():
        return batch, None
    order = np.where(batch.used, batch.along, np.inf).argsort(axis=1)
    residuals, covariates, along = (reordered(each, order) for each in (batch.residuals, batch.covariates, batch.along))
    counted = None if batch.counted is None else reordered(batch.counted, order)
    return batch._replace(residuals=residuals, covariates=covariates, along=along, counted=counted), order


def reordered(values: Array, order: Array | None) -> Array:
    """Along the rows."""
    if order is None:
        return values
    return np.take_along_axis(values, order if values.ndim == 2 else order[:, None], axis=-1)


def scaled(covariates: Array, joint: bool = False) -> tuple[Array, Array, Array]:
    """From 0 to 1 over each fit's rows, or over all of a joint fit's; with the lowest values and the spans."""
    axes = (0, 2) if joint else 2
    low = covariates.min(axis=axes, keepdims=True)
    span = covariates.max(axis=axes, keepdims=True) - low
    span[span == 0] = 1.0
    return (covariates - low) / span, low[..., 0], span[..., 0]


def ratio(above: Array | float, below: Array) -> Array:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
