"""Corrected errors for many curves: each by its own residuals, or all by their joint noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from slopewise.algebra.factor import settle
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.data.groups import Part, side_by_side
from slopewise.data.threads import in_parallel
from slopewise.groups.estimates import KINDS, GroupEstimates
from slopewise.models.curve import Curve, curve_of
from slopewise.noise.residuals import plain_rows
from slopewise.noise.scatter import fits
from slopewise.noise.scatter.assessment import Assessment, Kind
from slopewise.noise.scatter.batch import reordered
from slopewise.noise.scatter.sandwich import FEWEST_DOF, Sandwich, factors, sandwich, suspects
from slopewise.problem import Problem
from slopewise.solve.shared.joint import Joint

_SCREENED_CELLS = 1 << 16
_JUDGED_CELLS = 1 << 12  # rows at a time: a hundred candidate variances of each must fit a cache
_LONGEST = 4  # times the mean: in a joint fit a longer group is cut into pieces, so that the others need less padding
_LEAST_PIECE = 256


def correct_each(problem: Problem, block: Block, by_curve: GroupEstimates, done: Array, scatter: Array) -> None:
    """Of the curves that are `done`, which lie end to end in `block`. The result is that of each one's own fit."""
    sizes = by_curve.counts
    parts = list(_of_one_size(sizes, done & (sizes - len(by_curve.values) >= FEWEST_DOF)))
    for found in in_parallel(partial(_corrected, problem, block, by_curve.values), parts):
        for members, unit_factors, kinds, dofs in found:
            by_curve.set_factors(members, unit_factors * scatter[members, None, None])
            by_curve.kinds[members], by_curve.error_dofs[members] = kinds, dofs


def _of_one_size(sizes: Array, wanted: Array) -> Iterator[Part]:
    firsts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[wanted]).tolist():
        for members in _runs(np.flatnonzero(wanted & (sizes == size)), _SCREENED_CELLS // size):
            yield Part(members, firsts[members], sizes[members])


def _runs(members: Array, count: int) -> Iterator[Array]:
    return (members[i : i + max(count, 1)] for i in range(0, len(members), max(count, 1)))


@np.errstate(all="ignore")
def _corrected(problem: Problem, block: Block, values: Array, part: Part) -> list[tuple[Array, ...]]:
    """Some members, their covariance factors for unit scatter, and the kind and freedom of their errors."""
    curve, noise, rows, theta = problem.free.curve, problem.noise, part.rows(block), values[:, part.members]
    n = rows.y.shape[1]
    fitted = curve.values(rows.x, theta.T, n)
    batch, order, *_ = fits.gathered(noise, problem.data.layout, rows, fitted, part.sizes)
    doubtful = np.flatnonzero(suspects(batch, len(theta)))
    doubtful = doubtful[fits.is_measured(noise, pick(rows, doubtful), fitted[doubtful])]
    corrected: list[tuple[Array, ...]] = []
    for members in _runs(doubtful, _JUDGED_CELLS // n):
        own = pick(rows, members)
        q, r = np.linalg.qr(own.weigh(curve.gradient(own.x, theta[:, members].T, n)).transpose(1, 2, 0))
        found = sandwich(batch.take(members), reordered(q.mT, None if order is None else order[members]))
        matters, factor = factors(found.excess)
        unit_factors = np.linalg.inv(r[matters]) @ factor[matters]
        kinds = [KINDS.index(fits.kind_of(noise, is_serial)) for is_serial in found.serial[matters]]
        corrected.append((part.members[members[matters]], unit_factors, np.array(kinds), found.dof[matters]))
    return corrected


@dataclass(frozen=True, eq=False)
class JointNoise:
    """The noise of all the curves of a shared fit. Its shape is judged on them all, and its size between them."""

    problem: Problem
    joint: Joint

    @cached_property
    @np.errstate(all="ignore")
    def _judged(self) -> tuple[fits.Gathered, Sandwich, Array] | None:
        """With each group's first piece in the batch."""
        joint, noise, layout = self.joint, self.problem.noise, self.problem.data.layout
        curve = curve_of(joint.basis.expr, joint.basis.names) if joint.basis else self.problem.free.curve
        block, sizes = joint.block._replace(x=joint.x), np.diff(joint.edges)
        *jacobian, fitted = _columns(curve, joint, block, sizes)
        as_one = Part(np.arange(1), joint.edges[:1], joint.edges[-1:]).rows(block)
        if joint.scatter[1] < FEWEST_DOF or not fits.is_measured(noise, as_one, fitted[None])[0]:
            return None
        pieces, order = _pieces(block, sizes, layout.ordering)
        columns = pieces.rows(Block(jacobian, fitted, block.rows).take(order))
        rows = fits.gathered(noise, layout, pieces.rows(block.take(order)), columns.y, pieces.sizes, joint=True)
        found = sandwich(rows.batch, reordered(np.stack([*columns.x], axis=1) * rows.batch.used[:, None], rows.order))
        return rows, found, pieces.members.searchsorted(np.arange(len(sizes)))

    @cached_property
    def factors(self) -> Array | None:
        """For each group, if the errors are corrected. The shared parameters feel the noise of all."""
        if not self.problem.corrects or self._judged is None:
            return None
        _, found, firsts = self._judged
        excess, shared = np.add.reduceat(found.excess, firsts), slice(self.joint.own, None)
        excess[:, shared, shared] = excess[:, shared, shared].sum(axis=0)
        matters, factor = factors(excess)
        return factor if matters.any() else None

    @property
    def dof(self) -> float:
        """Of the errors."""
        if self.factors is not None and self._judged:
            return float(self._judged[1].dof[0])
        return math.inf if self.problem.noise.dispersion_known else self.joint.scatter[1]

    @property
    def kind(self) -> Kind:
        return fits.kind_of(self.problem.noise, bool(self._judged and self._judged[1].serial[0]))

    def of(self, i: int, used: Array) -> Assessment:
        """For group i, whose covariance factor keeps the `used` columns."""
        if self._judged is None:
            return Assessment()
        rows, found, firsts = self._judged
        factor = None if self.factors is None else self.factors[i][np.ix_(used, used)]
        return fits.assessment_of(self.problem.noise, rows, found, firsts[i], factor)


def _columns(curve: Curve, joint: Joint, block: Block, sizes: Array) -> Array:
    """The whitened Jacobian of all the rows, in the basis of each group's covariance factor; then fitted values."""
    columns = np.empty((len(joint.theta) + 1, block.n))
    for part in side_by_side(sizes, sizes > 0):
        rows, theta = part.rows(block), joint.theta[:, part.members]
        z = plain_rows(curve, rows.x, 0.0, None, list(theta[:, :, None]), rows.y.shape)
        z[:-1] = np.einsum("ijb,ibn->jbn", joint.cov_factors[..., part.members], rows.weigh(settle(z[:-1])))
        z[-1] *= -1
        within = np.arange(rows.y.shape[1])
        used = within < part.sizes[:, None]
        columns[:, (part.firsts[:, None] + within)[used]] = z[:, used]
    return columns


def _pieces(block: Block, sizes: Array, along: int | None) -> tuple[Part, Array | slice]:
    """Their `members` are their groups. With the order of the rows that makes those of a piece neighbours."""
    longest, firsts = max(_LONGEST * block.n // len(sizes), _LEAST_PIECE), np.cumsum(sizes) - sizes
    counts = -(-sizes // longest)
    owners = np.arange(len(sizes)).repeat(counts)
    starts = firsts[owners] + longest * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    order: Array | slice = slice(None)
    if len(owners) > len(sizes) and len(block.x):
        order = np.lexsort((block.x[along or 0], np.arange(len(sizes)).repeat(sizes)))
    return Part(owners, starts, np.diff(starts, append=block.n)), order
