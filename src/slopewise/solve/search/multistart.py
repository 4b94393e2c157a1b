"""Find the best minima with no start: draw, screen, descend from the best, redraw parts of the leaders, and repeat."""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.solve.local.cancellation import minimise_soundly
from slopewise.solve.local.marquardt import Minima, minimise, rounding
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.search import moves
from slopewise.solve.search.poles import may_have_pole
from slopewise.solve.search.pooling import pooled, thinned
from slopewise.solve.search.rewrites import peeled
from slopewise.solve.search.starts import SamplingContext, sample_starts
from slopewise.solve.search.waves import waves_in

JUDGED_ROWS = 4096
_ROWS_PER_PARAMETER = 50
_DRAWS = 100  # for each stepped parameter and round
_DESCENTS = 6  # likewise
_SMALL_BATCH = 200  # rows: on fewer, more descents at once cost little more time
_MANY_ROWS = 2 * JUDGED_ROWS  # only a fast, faint wave needs more, and its periodogram has all but found it
_STEPS = 16
_LEADERS = 8
_MOST_EQUALS = 16
SAME = 1e-4  # costs this close are one minimum
_AMPLE = 15  # rows for each parameter
_KEPT = 5  # times the least cost: beyond the 95% limit even on one degree of freedom
_ROWS_PER_CYCLE = 12  # means of a twelfth of a cycle keep 99% of its amplitude
_MOST_ROUNDS = 24
_MOST_WORK = 4e8  # rows times parameters times descents' steps: a few seconds
_PATTERN = 3.0  # standard deviations of the correlation of neighbouring residuals


def patterned(r: Array, floor: Array) -> Array:
    """Whether neighbouring residuals are too much alike for noise. `floor` is the cost of an exact fit."""
    root, squares = math.sqrt(r.shape[-1]), np.vecdot(r, r)
    return (squares > 1e6 * floor) & (np.vecdot(r[..., 1:], r[..., :-1]) > _PATTERN * squares / max(root, 8))


def _off_baseline(model: Separable, block: Block) -> Array:
    """The weighted residuals from the terms that have no shape to search for, or else from the median."""
    known = [term for term in model.terms if not term.params]
    if any(term.has_data for term in known):
        terms = block.weigh(np.array([curve_of(term, ()).values(block.x, np.zeros(0), block.n) for term in known])).T
        terms, y = terms / np.abs(terms).max(axis=0), block.weigh(block.y)
        if np.isfinite(terms).all():
            return y - terms @ np.linalg.lstsq(terms, y)[0]
    return block.weigh(block.y - np.median(block.y))


class Search:
    """The same input always gives the same answer."""

    def __init__(
        self,
        model: Separable,
        block: Block,
        start: Mapping[str, float],
        bounds: Mapping[str, tuple[float, float]],
        total: int = 0,
        intact: bool = False,
        pool: bool = False,
    ) -> None:
        """`block` has no errors in x, and stands for `total` rows. It is sorted, unless it must be kept `intact`.

        Many rows are sampled or, with `pool`, merged with their neighbours.
        """
        self.model, self.block, self.start, self.bounds = model, block, start, bounds
        self.total, self.intact, self.pool = total or block.n, intact, pool
        self.box, self.rng = box_of(bounds, model.names), np.random.default_rng(0)
        self.given = np.array([start.get(name, np.nan) for name in model.names])
        self.open = np.flatnonzero(np.isnan(self.given[model.nonlinear])) + model.nonlinear.start
        self.context = SamplingContext(block, _off_baseline(model, block), self.total)
        self.without_poles = False
        self.equals = np.zeros((len(model.names), 0))
        """Values that descents ended on with the least cost, which may differ though their curves do not."""
        self.agreement = 0.0
        """The share of the first round's descents that ended at the best minimum."""
        counts = (min(_ROWS_PER_PARAMETER * len(model.names), 600), JUDGED_ROWS)
        if pool:
            fewest = self._rows_for_waves()
            self.rows, self.judged = (pooled(block, max(n, fewest)) for n in counts)
            if self.rows is not block:
                self.context = SamplingContext(self.rows, _off_baseline(model, self.rows))
        else:
            self.rows, self.judged = (block if intact else thinned(block, n, self.context.residuals) for n in counts)

    @np.errstate(all="ignore")
    def run(self) -> Minima:
        """The distinct minima on the `judged` rows, best first."""
        inner = peeled(self.model.expr, self.block)
        leaders = self._judge(self._rounds(self.rows, self._adopt(*inner) if inner else None))
        if self.rows.n < self.judged.n and len(leaders.cost) and len(self.open):
            residuals = self.model.residuals(self.judged, leaders.theta[:, :1], self.box)[0]
            weak = not self.pool and leaders.cost[0] > np.var(self.judged.weigh(self.judged.y)) * self.judged.n / 2
            if weak or self._patterned(self.judged, leaders):  # the few rows may have missed a faint or narrow feature
                count = 4 * self.rows.n
                more = pooled(self.block, count) if self.pool else thinned(self.judged, count, residuals)
                leaders = self._judge(self._rounds(self.judged if weak else more, leaders.theta, patient=False))
        return leaders

    @np.errstate(all="ignore")
    def further(self, seeds: Array, without_poles: bool = False) -> Minima:
        """As `run`, for when its answer is in doubt: longer, and from these seeds and their neighbours too."""
        self.without_poles = without_poles
        inside = seeds if self.box is None else np.clip(seeds.T, *self.box).T
        return self._judge(self._rounds(self.rows, inside, thorough=True))

    def _rows_for_waves(self) -> int:
        """How many means it takes to keep every wave that stands clear of the noise."""
        if not waves_in(self.model.expr):
            return 0
        (spectrum,) = self.context.spectra(0)
        return round(_ROWS_PER_CYCLE * spectrum.highest / spectrum.width)

    @np.errstate(all="ignore")
    def rough(self) -> Array | None:
        """The draw that leads to the best minimum of one round."""
        starts = self._screen(self.rows, self._draws(None))
        found = minimise(self.model, self.rows, starts, self.box, 3 * _STEPS, 1e-6) if starts.size else None
        return found and starts[:, np.argmax(found.cost <= found.cost.min() * 1.01 + 1e12 * rounding(self.rows))]

    def _adopt(self, expr: Node, block: Block) -> Array:
        """The minima of a kindred problem, as starts for this one."""
        other = separable_of(expr, self.model.names)
        theta = Search(other, block, self.start, self.bounds, self.total, self.intact, self.pool).run().theta
        return theta[[other.names.index(name) for name in self.model.names]]

    def _judge(self, starts: Array) -> Minima:
        """Follow to the end those that have a chance on more rows."""
        if not starts.size:
            return Minima(starts, np.zeros(0), np.zeros(0, bool))
        if self.judged.n > self.rows.n and starts.shape[1] > 1:
            costs = self.model.costs(self.judged, starts, self.box)
            starts = starts[:, costs <= 2 * costs.min()]
        return self._distinct(self._descend(self.judged, starts, 300, 1e-9), self.judged)

    def _rounds(self, rows: Block, seeds: Array | None, patient: bool = True, thorough: bool = False) -> Array:
        model, q = self.model, len(self.open)
        leaders = Minima(np.zeros((len(model.names), 0)), np.zeros(0), np.zeros(0, bool))
        waiting = leaders.theta if seeds is None else seeds
        breadth = min(max(_SMALL_BATCH // rows.n, 1), 4) if thorough else 1
        first: Array | None = None
        ends: Minima | None = None
        best, quiet, work, explored = math.inf, 0, 0.0, math.inf
        for turn in range(_MOST_ROUNDS):
            parents = seeds if not (turn or patient) else leaders.theta
            draws = self._draws(parents if turn or not patient else None)
            starts = np.hstack([waiting, self._screen(rows, draws, breadth)])
            if rows.n > _MANY_ROWS and starts.size:
                starts = starts[:, model.costs(rows, starts, self.box).argsort()[:_DESCENTS]]
            if starts.size:
                found = self._descend(rows, starts, _STEPS * (1 + thorough), 1e-6)
                leaders = self._distinct(leaders.take(leaders.settled).join(found), rows)
            if not len(leaders.cost):
                if self.without_poles and turn > q:
                    break
                continue
            waiting, cost = leaders.theta[:, ~leaders.settled], leaders.cost[0]
            quiet, best = quiet + 1 if cost > best * (1 - 10 * SAME) else 0, cost
            ends = found if ends is None else ends.take(ends.cost <= cost * (1 + SAME)).join(found)
            self.equals = ends.theta[:, ends.settled & (ends.cost <= cost * (1 + SAME))][:, :_MOST_EQUALS]
            first = found.cost if first is None else first
            self.agreement = float(np.mean(first <= cost * (1 + SAME)))
            agreed = np.count_nonzero(found.cost <= cost * (1 + SAME)) >= max(3, starts.shape[1] / 2)
            patience = (q + 1) // 2 - (agreed and q <= 3)
            if thorough:
                patience = q
            elif patient and q > 1 and (self._patterned(rows, leaders) or not leaders.settled[0]):
                patience += 1 + q // 2
            elif rows.n >= _AMPLE * len(model.names):  # so many rows would have shown a pattern if one were left
                patience = min(patience, 2)
            work += starts.size * rows.n * _STEPS * (30 if not model.curve.has_formula else 1)
            if cost <= 1e6 * rounding(rows) or quiet >= patience or work > _MOST_WORK:
                break
            if cost < explored * (1 - 10 * SAME) and (quiet or thorough):
                waiting, explored = np.hstack([waiting, self._neighbours(rows, leaders.theta[:, 0], thorough)]), cost
        return leaders.theta[:, leaders.cost <= _KEPT * best + 1e6 * rounding(rows)]

    def _neighbours(self, rows: Block, theta: Array, thorough: bool) -> Array:
        starts = [moves.exchanged(self.model, rows, theta, self.bounds, self.rng)]
        if thorough:
            starts += [moves.mirrored(self.model, theta), moves.hopped(self.model, rows, theta, self.box)]
        every = np.hstack(starts)
        return every if self.box is None else np.clip(every.T, *self.box).T

    def _descend(self, rows: Block, starts: Array, steps: int, tolerance: float) -> Minima:
        found = minimise_soundly(self.model, rows, starts, self.box, steps, tolerance)
        return found._replace(cost=self._allowed(rows, found.theta, found.cost))

    def _allowed(self, rows: Block, theta: Array, costs: Array) -> Array:
        return np.where(may_have_pole(self.model.curve, rows.x, theta), np.inf, costs) if self.without_poles else costs

    def _draws(self, parents: Array | None) -> Array:
        """Fresh draws, or the leaders with one term or a parameter or two drawn again."""
        model, rng, q = self.model, self.rng, len(self.open)
        count = _DRAWS * min(q, 8) or 1
        given, context = np.repeat(self.given[:, None], count, axis=1), self.context
        if parents is not None and parents.size and q > 1:
            parts = [np.isin(model.names, list(term.params)) for term in model.terms]
            masks = np.array([part for part in parts if part[self.open].any()] or np.zeros((1, len(given)), bool))
            again = rng.random(given.shape) < 1.5 / q
            again[rng.choice(self.open, count), np.arange(count)] = True
            if len(np.unique(masks, axis=0)) > 1:
                by_term = masks[rng.integers(len(masks), size=(2, count))]
                by_term = by_term[0] | (by_term[1] & (rng.random((count, 1)) < 0.25))
                again = np.where(rng.random(count) < 0.7, by_term.T, again)
            again |= rng.random(count) < 0.15
            chosen = (parents.shape[1] * rng.random(count) ** 3).astype(np.intp)
            given[self.open] = np.where(again, np.nan, parents[:, chosen])[self.open]
            residuals = model.residuals(self.judged, parents[:, :1].copy(), self.box)[0]
            context = SamplingContext(self.judged, residuals, self.total) if np.isfinite(residuals).all() else context
            half = sample_starts(model, self.context, rng, given[:, : count // 3], self.bounds)
            return np.hstack([half, sample_starts(model, context, rng, given[:, count // 3 :], self.bounds)])
        return sample_starts(model, context, rng, given, self.bounds)

    def _screen(self, rows: Block, draws: Array, breadth: int = 1) -> Array:
        """The best draws, and a few from further down, since the best are often all in one valley."""
        costs = self._allowed(rows, draws, self.model.costs(rows, draws, self.box))
        order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        count = breadth * _DESCENTS * min(len(self.open), 8) or 1
        if len(order) > count:
            ranks = np.arange(count)
            order = order[ranks + (max(len(order) // 2 - count, 0) * (ranks / count) ** 4).astype(np.intp)]
        return draws[:, order]

    @staticmethod
    def _distinct(found: Minima, rows: Block) -> Minima:
        """The best few. Of those with one cost the earliest stands, as it needed no leap to an alias."""
        cost = found.cost + 1e6 * rounding(rows) + 1e-300
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        if not len(order):
            return found.take(order)
        ordered = cost[order]
        first = np.flatnonzero(np.r_[True, ordered[1:] > ordered[:-1] * (1 + SAME / 10)])
        return found.take(np.minimum.reduceat(order, first)[:_LEADERS])

    def _patterned(self, rows: Block, leaders: Minima) -> bool:
        r = self.model.residuals(rows, leaders.theta[:, :1].copy(), self.box)[0]
        return bool(patterned(r, rounding(rows)))
