"""Parameters that all groups share, in time that grows linearly with the groups.

For each trial of the shared values every group solves for its own parameters. What those cannot absorb is added up
into one small system for the shared ones.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.data.block import Block, spread_over
from slopewise.data.dataset import Dataset
from slopewise.data.groups import Part, side_by_side
from slopewise.data.threads import in_parallel
from slopewise.errors import FitError, InputError
from slopewise.problem import Problem
from slopewise.solvers import factor as f
from slopewise.solvers.groups import solve_each
from slopewise.solvers.groups.triangles import inverted, triangles
from slopewise.solvers.nonlinear import canonical
from slopewise.solvers.nonlinear.marquardt import minimise, rounding
from slopewise.solvers.nonlinear.separable import System, moved, separable_of
from slopewise.solvers.solve import solve
from slopewise.solvers.stacked import Box, box_of, grams
from slopewise.table import Array, listed

_CANDIDATES = 5
_MOST_STEPS = 200
_MOST_ROUNDS = 30
_RANK_TOLERANCE = 1e-10  # of a column's length before the groups' own parameters took their share


class Joint(NamedTuple):
    """Parameters are in the order of the free model's, and the last axis is the group."""

    values: Array
    roots: Array
    """For each group, a root of the covariance of its own and the shared parameters, for unit scatter."""
    norms: Array
    undetermined: Array
    at_bound: Array
    scatter: float
    dof: int
    block: Block
    """The rows, with the weights that the fit ended on."""


@np.errstate(all="ignore")
def solve_shared(problem: Problem, shared: Sequence[str], block: Block, sizes: Array) -> Joint:
    """`block` holds the groups end to end, each with at least as many rows as it has parameters of its own."""
    outer = _Outer(problem, tuple(shared), block, sizes)
    for candidate in _candidates(problem, block, sizes):
        outer.set_out_from(candidate)
    if not math.isfinite(outer.cost):
        raise FitError("No values were found at which the model has a value in every group. Give start values.")
    for _ in range(_MOST_ROUNDS):
        outer.descend()
        before = outer.cost
        outer.set_out_from(outer.theta)  # with the shared values right, a group may find a better minimum
        if outer.cost >= before * (1 - 1e-7) and not outer.reweigh():
            return outer.conclude()
    raise FitError(f"The shared fit of {listed(shared, quote=False)} did not settle. Give start values or bounds.")


def _candidates(problem: Problem, block: Block, sizes: Array) -> Iterator[dict[str, Array]]:
    """Values for every group: the fit of all rows as one curve, the median of the separate fits, and a few of those."""
    names = problem.free.params
    if not all(name in problem.start for name in names):
        pooled = replace(problem, data=Dataset.of(block.take(spread_over(block.n, 4096)), problem.data.layout))
        with suppress(FitError, InputError):
            solution = solve(replace(pooled, weighting=None))
            yield {name: np.array(value) for name, value in {**solution.values, **solution.at_bound}.items()}
    if problem.start.keys() >= set(names) or problem.free.design:
        yield {name: np.array(problem.start.get(name, 0.0)) for name in names}
        return
    values = solve_each(problem, block, sizes).values
    found = values[:, ~np.isnan(values[0])]
    if found.size:
        for column in (np.median(found, axis=1), *found[:, spread_over(found.shape[1], _CANDIDATES - 1)].T):
            yield dict(zip(names, column, strict=True))
    else:
        for i in np.argsort(-sizes, kind="stable")[:_CANDIDATES]:
            rows = block.take(slice(sizes[:i].sum(), sizes[: i + 1].sum()))
            with suppress(FitError, InputError):
                solution = solve(replace(problem, data=Dataset.of(rows, problem.data.layout), weighting=None))
                yield {name: np.array(value) for name, value in {**solution.values, **solution.at_bound}.items()}


class _Outer:
    """The problem in the shared parameters alone, in the form that `minimise` takes. It keeps its best point."""

    def __init__(self, problem: Problem, shared: tuple[str, ...], block: Block, sizes: Array) -> None:
        self.problem, self.shared, self.sizes = problem, shared, sizes
        self.inner = separable_of(problem.free.expr, problem.free.params, held=shared)
        self.own = len(self.inner.names) - len(shared)
        self.stepped, self.cofactors = slice(0, len(shared)), self.inner.cofactors[self.own :]
        self.box = box_of(problem.bounds, self.inner.names)
        self.values, self.r = np.zeros((len(self.inner.names), len(sizes))), np.zeros(0)
        self.cost = math.inf
        self._use(block)

    def _use(self, block: Block) -> None:
        self.block = block
        self.parts = [(part, part.rows(block)) for part in side_by_side(self.sizes, self.sizes > 0)]

    @property
    def theta(self) -> dict[str, Array]:
        return dict(zip(self.inner.names, self.values, strict=True))

    def set_out_from(self, candidate: dict[str, Array]) -> None:
        """Hold the shared parameters at a candidate's values, and let each group search for its own."""
        problem = self.problem
        start = np.array([np.broadcast_to(candidate[name], len(self.sizes)) for name in self.inner.names])
        starts = [start]
        if self.inner.stepped.start < self.own:
            held = dict(zip(self.shared, start[self.own :, 0].tolist(), strict=True))
            alone = replace(problem, fixed={**problem.fixed, **held})
            found = dict(zip(alone.free.params, solve_each(alone, self.block, self.sizes).values, strict=True))
            searched = np.array([found.get(name, row) for name, row in zip(self.inner.names, start, strict=True)])
            starts.append(np.where(np.isnan(searched), start, searched))
        solved = [self._solve(each) for each in starts]
        better = solved[-1][2] < solved[0][2] * (1 - 1e-7)
        self._keep(*(np.where(better, b, a) for a, b in zip(solved[0], solved[-1], strict=True)))

    def _solve(self, start: Array) -> tuple[Array, Array, Array]:
        """Each group's best values, its triangle, and its residual sum."""

        @np.errstate(all="ignore")
        def one(pair: tuple[Part, Block]) -> tuple[Array, Array, Array]:
            found = minimise(self.inner, pair[1], start[:, pair[0].members], self.box, _MOST_STEPS, 1e-10)
            frozen = self._on_bounds(found.theta)
            frozen[self.own :] = False
            return found.theta, triangles(self.inner.curve, pair[1], found.theta, frozen), found.cost

        order = np.concatenate([part.members for part, _ in self.parts]).argsort()
        values, r, costs = (
            np.concatenate(each, -1)[..., order] for each in zip(*in_parallel(one, self.parts), strict=True)
        )
        return values, r, costs

    def _on_bounds(self, values: Array) -> Array:
        return (
            np.zeros(values.shape, bool)
            if self.box is None
            else ((values.T <= self.box[0]) | (values.T >= self.box[1])).T
        )

    def _keep(self, values: Array, r: Array, costs: Array) -> None:
        if costs.sum() < self.cost:
            self.values, self.r, self.cost = values, r, float(costs.sum())

    def _rest(self, r: Array) -> Array:
        """What the groups' own parameters leave of the shared ones' derivatives and of the residuals, as rows."""
        return r[self.own :, self.own :].swapaxes(0, 1).reshape(len(self.shared) + 1, -1)

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        start = self.values.copy()
        start[self.own :] = theta
        values, r, costs = self._solve(start)
        self._keep(values, r, costs)
        gram, size = grams(self._rest(r)[:, None].copy())
        gram[-1, -1] = costs.sum()
        return System(gram, size[:-1])

    def descend(self) -> None:
        box = box_of(self.problem.bounds, self.shared)
        found = minimise(self, self.block, self.values[self.own :, :1], box, _MOST_STEPS, 1e-13)  # type: ignore[arg-type]
        if not found.settled[0]:
            raise FitError(
                f"The shared fit did not converge: {listed(self.shared, quote=False)} kept drifting. "
                "Share fewer parameters, or give start values or bounds."
            )

    def reweigh(self) -> bool:
        """Take new weights from the fitted values, if they follow them. Returns whether they changed."""
        weighting, block = self.problem.weighting, self.block
        if weighting is None or not weighting.follows_fit:
            return False
        fitted = self.inner.curve.tape(block.x, list(self.values.repeat(self.sizes, axis=1)))[0]
        w = weighting.factors(block, fitted)
        if np.allclose(w, block.w, rtol=1e-7, atol=0):  # type: ignore[arg-type]
            return False
        self._use(block._replace(w=w))
        self.cost = math.inf
        self._keep(*self._solve(self.values))
        return True

    def conclude(self) -> Joint:
        names, own, problem = self.inner.names, self.own, self.problem
        each = [canonical(problem, dict(zip(names, column, strict=True))) for column in self.values.T.tolist()]
        tidied = np.array([list(values.values()) for values in each]).T
        values, r, _ = self._solve(tidied if (tidied[own:].T == tidied[own:, 0]).all() else self.values)
        at_bound = self._on_bounds(values)
        pooled = f.triangle([self._rest(r) * np.r_[~at_bound[own:, 0], True][:, None]])
        whole = f.lengths(r[:, own:-1].swapaxes(0, 1).reshape(len(self.shared), -1))
        factor = f.by_svd(pooled[:, :-1], _RANK_TOLERANCE, _RANK_TOLERANCE * whole)
        lost = f.lengths(pooled[:, :-1].T) <= _RANK_TOLERANCE * whole
        if factor.null is not None:
            lost |= f.moved_by(factor.null, 1 / factor.norms)
        shared_root = np.zeros((len(self.shared),) * 2)
        shared_root[:, : factor.root.shape[1]] = factor.root * ~lost[:, None]
        # A group's own parameters follow the shared ones along `pull`, which carries their uncertainty over.
        own_root = inverted(r[:own, :own])
        pull = -np.einsum("ikb,kjb->ijb", own_root, r[:own, own:])
        roots = np.zeros((len(names), *values.shape))
        roots[:own, :own], roots[own:, own:] = own_root, shared_root[:, :, None]
        roots[:own, own:] = np.einsum("ikb,kj->ijb", pull[:, :-1], shared_root)
        step = factor.root @ (factor.left @ pooled[:, -1]) * ~lost
        steps = np.vstack([np.einsum("ikb,k->ib", pull, np.r_[step, -1]), np.tile(step[:, None], len(self.sizes))])
        flat = (r.diagonal().T[:own] == 0) & ~at_bound[:own]
        undetermined = np.vstack([flat | flat.any(axis=0) | lost.any(), np.tile(lost[:, None], len(self.sizes))])
        rank = int((r.diagonal().T[:own] > 0).sum()) + int(np.count_nonzero(shared_root.any(axis=0)))
        norms, dof = f.lengths(r[:, -1].T), self.block.n - rank
        small = (
            np.abs(steps) <= 1e-2 * f.lengths(roots.swapaxes(1, 2)) * (f.lengths(norms) + rounding(self.block) ** 0.5)
        ).all(axis=0)
        values = moved(values, steps * small.all(), np.zeros(len(names), bool), self.box)
        order = [names.index(name) for name in problem.free.params]
        scatter = float(f.lengths(norms)) / math.sqrt(dof) if dof > 0 else math.nan
        return Joint(
            values[order],
            roots[order],
            norms,
            (undetermined & ~at_bound)[order],
            at_bound[order],
            scatter,
            dof,
            self.block,
        )
