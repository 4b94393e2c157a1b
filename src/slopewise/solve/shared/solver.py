"""Parameters that all groups share, in time that grows linearly with the groups.

For each trial of the shared values every group solves for its own parameters. Eliminating those leaves the Schur
complement, one small system for the shared ones, on which Levenberg-Marquardt steps: variable projection, nested.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.algebra import factor as f
from slopewise.algebra.batched import Box, box_of, grams, on_bounds
from slopewise.columns import Array, Columns, listed
from slopewise.data.block import Block, spread_over
from slopewise.data.groups import Part, side_by_side
from slopewise.data.rows import Rows
from slopewise.data.threads import in_parallel
from slopewise.errors import FitError, InputError
from slopewise.models.model import Model
from slopewise.noise.normal import EQUAL_SCATTER
from slopewise.noise.residuals import plain_rows
from slopewise.noise.weights import least_size
from slopewise.problem import Problem
from slopewise.solution import Solution
from slopewise.solve.irls import Turn, until_settled
from slopewise.solve.local.cancellation import minimise_soundly
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.polish import VAST_ERROR, runaways
from slopewise.solve.local.separable import System, moved, separable_of
from slopewise.solve.nonlinear.conclude import canonical_columns
from slopewise.solve.nonlinear.twins import same_curves
from slopewise.solve.search.multistart import JUDGED_ROWS, SAME, Search
from slopewise.solve.search.poles import may_have_pole
from slopewise.solve.search.pooling import in_order
from slopewise.solve.shared.joint import Joint, shifted_basis
from slopewise.solve.shared.qr import r_factors, row_lengths, schur_factor, solve_block_arrow
from slopewise.solve.shared.separate import solve_each

Solver = Callable[[Problem], Solution]
"""Fits one curve."""

_CANDIDATES = 4
_AGREED = 3  # descents in a row that end at the lowest minimum, after which no more are tried
_MOST_EQUIVALENTS = 6
_FEW_ROWS = 5000  # up to here a descent from each candidate takes no longer than finding them
_MOST_STEPS = 200
_MOST_ROUNDS = 30
_INNER_TOLERANCE = 1e-10  # of a group's cost
_OUTER_TOLERANCE = 1e-13  # of the whole cost
_BETTER = 1e-7  # of the cost: well above what the inner descents leave
_ROUNDING = 1e-14  # of the response
_SAME_VALUE = 1e-3
_LAST_STEP = 1e-2  # of the residuals: a Gauss-Newton step this small leaves the covariance as it is


@np.errstate(all="ignore")
def solve_shared(
    problem: Problem,
    shared: Sequence[str],
    block: Block,
    sizes: Array,
    x: Columns,
    solve: Solver,
    known: Array | None = None,
) -> Joint:
    """`block` holds the groups end to end, each with at least as many rows as it has parameters of its own.

    `x` is what the model reads in place of the block's own inputs. Values that are `known` to be the answer spare
    the search.
    """
    problem.refuse_jumps("shared")
    basis = shifted_basis(problem, shared, block)
    if basis is None and known is not None:
        outer = _Outer(problem, tuple(shared), block._replace(x=x), sizes, solve)
        outer.values = known[[problem.free.params.index(name) for name in outer.inner.names]]
        if problem.noise.reweights:
            until_settled(partial(outer.reweigh, block), problem.noise)
        return outer.conclude(block)
    if basis is None:
        return _solve(problem, shared, block, sizes, x, solve)
    rows = dict(zip(basis.design.names, basis.design.rows, strict=True))
    working = replace(problem, model=Model("", basis.expr, basis.names), start={}, fixed={})
    return _solve(working, [basis.names[rows[name]] for name in shared], block, sizes, x, solve).from_basis(basis)


@np.errstate(all="ignore")
def descend_shared(
    problem: Problem, shared: Sequence[str], block: Block, sizes: Array, start: Array, solve: Solver
) -> Joint:
    """The minimum below a start, which has a row for each free parameter and a column for each group."""
    outer = _Outer(problem, tuple(shared), block, sizes, solve)
    outer.values = start[[problem.free.params.index(name) for name in outer.inner.names]]
    outer.resume(block)
    return outer.conclude(block)


def _solve(problem: Problem, shared: Sequence[str], real: Block, sizes: Array, x: Columns, solve: Solver) -> Joint:
    """Counts are fitted by least squares first, and by their likelihood from there."""
    block = real._replace(x=x)
    if not problem.noise.adjust:
        return _least_squares(problem, shared, real, sizes, x, solve).conclude(real)
    first = _least_squares(replace(problem, noise=EQUAL_SCATTER), shared, real.unadjusted(), sizes, x, solve).theta
    outer = _Outer(problem, tuple(shared), block, sizes, solve)
    outer.values = np.array([first[name] for name in outer.inner.names])
    for adjust in (*problem.noise.adjust.easier, problem.noise.adjust):
        outer.resume(block._replace(adjust=adjust))
    return outer.conclude(real)


def _least_squares(
    problem: Problem, shared: Sequence[str], real: Block, sizes: Array, x: Columns, solve: Solver
) -> "_Outer":
    block = real._replace(x=x)
    outer = _Outer(problem, tuple(shared), block, sizes, solve)
    few = block.n <= _FEW_ROWS
    ends = []
    for candidate in _candidates(problem, shared, block, sizes, solve):
        outer.set_out_from(candidate)
        if few and math.isfinite(outer.cost):  # the best place to set out from need not lead to the best minimum
            outer.descend()
            ends.append((outer.values, outer.cost))
            outer.cost = math.inf
            least = min(cost for _, cost in ends)
            if all(cost <= least * (1 + SAME) for _, cost in ends[-_AGREED:]) and len(ends) >= _AGREED:
                break
    if ends:
        outer.values, outer.cost = min(ends, key=lambda end: end[1])
    if not math.isfinite(outer.cost):
        raise FitError("No values were found at which the model has a value in every group. Give start values.")
    reweighted = not problem.noise.reweights
    for _ in range(_MOST_ROUNDS):
        outer.settle()
        before = outer.cost
        outer.set_out_from(outer.theta, True)  # with the shared values right, a group may find a better minimum
        if outer.cost < before * (1 - _BETTER):
            reweighted = not problem.noise.reweights
        elif reweighted:
            return outer
        else:
            until_settled(partial(outer.reweigh, real), problem.noise)
            reweighted = True
    raise FitError(f"The shared fit of {listed(shared, quote=False)} did not settle. Give start values or bounds.")


def _candidates(
    problem: Problem, shared: Sequence[str], block: Block, sizes: Array, solve: Solver
) -> Iterator[Mapping[str, Any]]:
    """Values to set out from: the fit of all rows as one curve, and the median and a few of the separate fits."""
    names = problem.free.params
    if problem.free.design or problem.start.keys() >= set(names):
        yield {name: problem.start.get(name, 0.0) for name in names}
        return
    values = _separately(problem, block, sizes, _CANDIDATES, solve)
    if (found := values[:, ~np.isnan(values[0])]).size:
        first = int(np.isnan(values[0]).argmin())
        rows = block.take(slice(sizes[:first].sum(), sizes[: first + 1].sum()))
        yield from _equivalents(problem, shared, rows, dict(zip(names, found[:, 0], strict=True)))
    yield from _alone(problem, block.take(spread_over(block.n, JUDGED_ROWS)), solve)
    if found.size:
        for column in (np.median(found, axis=1), *found[:, spread_over(found.shape[1], _CANDIDATES)].T):
            yield dict(zip(names, column, strict=True))


def _equivalents(
    problem: Problem, shared: Sequence[str], rows: Block, values: Mapping[str, float]
) -> Iterator[Mapping[str, float]]:
    """Other shared values with which one group has the same curve: it cannot tell which of two rates is shared."""
    model = separable_of(problem.free.expr, problem.free.params)
    if model.nonlinear.stop - model.nonlinear.start < 2 or not model.curve.has_formula or model.curve.is_integrated:
        return
    seen = [[values[name] for name in shared]]
    for theta in same_curves(problem, model, rows, np.array([values[name] for name in model.names])).T:
        other = dict(zip(model.names, theta.tolist(), strict=True))
        common = [other[name] for name in shared]
        if (
            len(seen) <= _MOST_EQUIVALENTS
            and not np.isclose(np.abs(seen), np.abs(common), _SAME_VALUE, 0).all(axis=1).any()
        ):
            seen.append(common)
            yield other


def _separately(problem: Problem, block: Block, sizes: Array, in_full: int, solve: Solver) -> Array:
    """Each group's own answer, or NaN. Up to `in_full` of those in doubt, the longest first, get the full search."""
    values, ends = solve_each(problem, block, sizes).values, np.cumsum(sizes)
    doubtful = np.flatnonzero(np.isnan(values[0]))
    for i in doubtful[np.argsort(-sizes[doubtful], kind="stable")][:in_full]:
        for found in _alone(problem, block.take(slice(ends[i] - sizes[i], ends[i])), solve):
            values[:, i] = [found[name] for name in problem.free.params]
    return values


def _alone(problem: Problem, rows: Block, solve: Solver) -> Iterator[Mapping[str, float]]:
    """The fit of these rows. If that drifts, the lowest point that the search reaches is still worth a start."""
    try:
        estimates = solve(replace(problem, data=Rows.of(rows, problem.data.layout), noise=EQUAL_SCATTER)).estimates
        yield estimates.with_bounded
    except InputError:
        return
    except FitError:
        model = separable_of(problem.free.expr, problem.free.params)
        if model.curve.has_formula:
            lowest = Search(model, in_order(rows.unadjusted()), problem.start, problem.bounds).run().theta[:, :1]
            yield from (dict(zip(model.names, theta.tolist(), strict=True)) for theta in lowest.T)


class _Outer:
    """The problem in the shared parameters alone, in the form that `minimise` takes. It keeps its best point."""

    def __init__(self, problem: Problem, shared: tuple[str, ...], block: Block, sizes: Array, solve: Solver) -> None:
        self.problem, self.shared, self.sizes, self.solve_one = problem, shared, sizes, solve
        self.inner = separable_of(problem.free.expr, problem.free.params, block.adjust is None, shared)
        self.own = len(self.inner.names) - len(shared)
        self.nonlinear, self.amplitudes = slice(0, len(shared)), self.inner.amplitudes[self.own :]
        self.box = box_of(problem.bounds, self.inner.names)
        self.values = np.zeros((len(self.inner.names), len(sizes)))
        self.cost = math.inf
        self._use(block)

    def _use(self, block: Block) -> None:
        self.block = block
        self.parts = [(part, part.rows(block)) for part in side_by_side(self.sizes, self.sizes > 0)]

    @property
    def theta(self) -> dict[str, Array]:
        return dict(zip(self.inner.names, self.values, strict=True))

    def set_out_from(self, candidate: Mapping[str, Any], thorough: bool = False) -> None:
        """Hold the shared parameters at a candidate's values, and let each group search for its own.

        If `thorough`, a group that is left in doubt gets the full search.
        """
        problem = self.problem
        start = np.array([np.broadcast_to(candidate[name], len(self.sizes)) for name in self.inner.names])
        starts = [start]
        if self.inner.nonlinear.start < self.own:
            held = dict(zip(self.shared, start[self.own :, 0].tolist(), strict=True))
            alone = replace(problem, fixed={**problem.fixed, **held})
            in_full = len(self.sizes) if thorough else _CANDIDATES
            separate = _separately(alone, self.block, self.sizes, in_full, self.solve_one)
            found = dict(zip(alone.free.params, separate, strict=True))
            searched = np.array([found.get(name, row) for name, row in zip(self.inner.names, start, strict=True)])
            starts.append(np.where(np.isnan(searched), start, searched))
        solved = [self._solve(each) for each in starts]
        better = solved[-1][2] < solved[0][2] * (1 - _BETTER)
        self._keep(*(np.where(better, solved[-1][i], solved[0][i]) for i in (0, 2)))

    def _solve(self, start: Array) -> tuple[Array, Array, Array]:
        """Each group's best values, its R factor, and its residual sum."""

        @np.errstate(all="ignore")
        def one(pair: tuple[Part, Block]) -> tuple[Array, Array, Array]:
            found = minimise_soundly(
                self.inner, pair[1], start[:, pair[0].members], self.box, _MOST_STEPS, _INNER_TOLERANCE
            )
            return found.theta, self._r_factors(pair[1], found.theta), found.cost

        values, r, costs = map(self._in_order, zip(*in_parallel(one, self.parts), strict=True))
        return values, r, costs

    def _in_order(self, of_parts: Sequence[Array]) -> Array:
        return np.concatenate(of_parts, -1)[..., np.concatenate([part.members for part, _ in self.parts]).argsort()]

    def _r_factors(self, rows: Block, values: Array) -> Array:
        frozen = on_bounds(values, self.box)
        frozen[self.own :] = False
        return r_factors(self.inner.curve, rows, values, frozen)

    def _at(self, values: Array) -> Array:
        return self._in_order([self._r_factors(rows, values[:, part.members]) for part, rows in self.parts])

    def _keep(self, values: Array, costs: Array) -> None:
        if costs.sum() < self.cost:
            self.values, self.cost = values, float(costs.sum())

    def system(self, block: Block, theta: Array, box: Box | None) -> System:
        start = self.values.copy()
        start[self.own :] = theta
        values, r, costs = self._solve(start)
        self._keep(values, costs)
        gram, size = grams(schur_factor(r, self.own)[:, None].copy())
        gram[-1, -1] = costs.sum()
        return System(gram, size[:-1])

    def descend(self) -> bool:
        """Returns whether the shared values settled."""
        if not self.shared:
            return True
        box = box_of(self.problem.bounds, self.shared)
        found = minimise(self, self.block, self.values[self.own :, :1], box, _MOST_STEPS, _OUTER_TOLERANCE)  # type: ignore[arg-type]
        return bool(found.settled[0])

    def settle(self) -> None:
        if not self.descend():
            raise FitError(
                f"The shared fit did not converge: {listed(self.shared, quote=False)} kept drifting. "
                "Share fewer parameters, or give start values or bounds."
            )

    def resume(self, block: Block) -> None:
        """From the present values, under other weights or another loss."""
        self._use(block)
        self.cost = math.inf
        values, _, costs = self._solve(self.values)
        self._keep(values, costs)
        self.settle()

    def reweigh(self, real: Block) -> Turn:
        """Solve again, with the weights that the fitted values give."""
        before = self._fitted()
        w = self.problem.noise.whitening(real, before, least_size(real.y), strict=True, left=None)
        self.resume(self.block._replace(w=w))
        return Turn(self.block, before, self.block.y - self._fitted())

    def _fitted(self) -> Array:
        return self.inner.curve.tape(self.block.x, list(self.values.repeat(self.sizes, axis=1)))[0]

    def _if_no_worse(self, new: Array, old: Array) -> Array:
        """A step that is small against vast errors can still leave a curved valley."""
        rounding = _ROUNDING * f.lengths(self.block.weigh(self.block.y))
        no_worse = self._residual_norm(new) <= self._residual_norm(old) * (1 + _INNER_TOLERANCE) + rounding
        return new if no_worse else old

    def _residual_norm(self, values: Array) -> float:
        if self.block.adjust:
            return float(f.lengths(self._at(values)[:, -1].ravel()))
        norms = []
        for part, rows in self.parts:
            fitted = self.inner.curve.values(rows.x, values[:, part.members].T, rows.y.shape[1])
            norms.append(float(f.lengths(rows.weigh(rows.y - fitted).ravel())))
        return math.hypot(*norms)

    def conclude(self, real: Block) -> Joint:
        names, problem = self.inner.names, self.problem
        tidied = canonical_columns(problem, names, self.values)
        still_shared = (tidied[self.own :].T == tidied[self.own :, 0]).all()
        values, r, _ = self._solve(tidied if still_shared else self.values)
        if not np.isfinite(r).all():
            raise FitError(
                "The shared fit did not converge: a parameter kept drifting to the limit of floating point. "
                "Try a simpler model, or give bounds."
            )
        at_bound = on_bounds(values, self.box)
        cov_factors, steps, undetermined = solve_block_arrow(r, self.own, at_bound)
        if (np.abs(steps) <= _LAST_STEP * row_lengths(cov_factors) * f.lengths(r[:, -1].ravel())).all():
            values = self._if_no_worse(moved(values, steps, np.zeros(len(names), bool), self.box), values)
        deviance = None
        if self.block.adjust:
            deviance, r = self._residual_norm(values) ** 2, self._informed(values)
            cov_factors = solve_block_arrow(r, self.own, at_bound)[0]
        own_rank = cov_factors[: self.own, : self.own].any(axis=0).sum()
        shared_rank = cov_factors[self.own :, self.own :, 0].any(axis=0).sum()
        dof = self.block.n - own_rank - shared_rank
        residual_norms = f.lengths(r[:, -1].T)
        norm = float(f.lengths(residual_norms))
        order = [names.index(name) for name in problem.free.params]
        values, cov_factors = values[order], cov_factors[order]
        scatter = (norm / math.sqrt(dof) if dof > 0 else math.nan, int(dof))
        edges, rows = np.r_[0, np.cumsum(self.sizes)], real._replace(w=self.block.w, adjust=None)
        runaway, pole = self._last_check(values, cov_factors * scatter[0], edges)
        flags = undetermined[order] | runaway, at_bound[order], runaway, pole
        return Joint(
            values,
            cov_factors,
            values,
            cov_factors,
            residual_norms,
            *flags,
            scatter,
            rows,
            edges,
            self.block.x,
            self.own,
            deviance,
        )

    def _informed(self, values: Array) -> Array:
        """Change to the weights of the covariance, and return their R factors."""
        theta = list(values.repeat(self.sizes, axis=1))
        z = plain_rows(self.inner.curve, self.block.x, 0.0, None, theta, (self.block.n,))
        self._use(self.problem.noise.informed(self.block, -z[-1], f.settle(z[:-1]), len(self.sizes)))
        return self._at(values)

    def _last_check(self, values: Array, cov_factors: Array, edges: Array) -> tuple[Array, Array]:
        """Which parameters of each group run away, and which groups may have a pole."""
        free, runaway, pole = self.problem.free, np.zeros(values.shape, bool), np.zeros(len(self.sizes), bool)
        if free.design:
            return runaway, pole
        for i in np.flatnonzero((row_lengths(cov_factors) > VAST_ERROR * np.abs(values)).any(axis=0)):
            rows = self.block.take(slice(edges[i], edges[i + 1]))
            noise = f.EPS * float(f.lengths(rows.weigh(rows.y)))
            runaway[:, i] = np.isin(free.params, runaways(free.curve, rows, values[:, i], cov_factors[..., i], noise))
        for part, rows in self.parts:
            pole[part.members] = may_have_pole(free.curve, rows.x, values[:, part.members])
        return runaway, pole
