"""Find the best minima with no start: draw, screen, descend from the best, redraw parts of the leaders, and repeat."""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.data.block import Block, spread_over
from slopewise.models.expression import Node
from slopewise.solvers.nonlinear.draws import Scene, draw
from slopewise.solvers.nonlinear.marquardt import Minima, minimise, rounding
from slopewise.solvers.nonlinear.rewrites import peeled
from slopewise.solvers.nonlinear.separable import Separable, separable_of
from slopewise.solvers.stacked import box_of
from slopewise.table import Array

JUDGED_ROWS = 4096
_ROWS_PER_PARAMETER = 50
_DRAWS = 100  # for each stepped parameter and round
_DESCENTS = 6  # likewise
_STEPS = 16
_LEADERS = 8
SAME = 1e-4  # costs this close are one minimum
_AMPLE = 15  # rows for each parameter
_MOST_ROUNDS = 24
_MOST_WORK = 4e8  # rows times parameters times descents' steps: a few seconds
_PATTERN = 3.0  # standard deviations of the correlation of neighbouring residuals


def in_order(block: Block) -> Block:
    """Sorted along the first input, so that neighbours are near and the order of the file cannot matter."""
    if not len(block.x) or (block.x[0][1:] > block.x[0][:-1]).all():
        return block
    return block.take(
        np.lexsort([block.y, *block.x[::-1]]) if len(block.x) > 1 or block.n < 5000 else block.x[0].argsort()
    )


def thinned(block: Block, count: int, residuals: Array) -> Block:
    """About `count` rows: most spread evenly, the rest where the residuals are large, so that narrow peaks stay."""
    if block.n <= 1.5 * count:
        return block
    squares = np.cumsum((residuals / (np.abs(residuals).max() or 1.0)) ** 4)
    striking = np.searchsorted(squares, (np.arange(count // 3) + 0.5) * (squares[-1] / (count // 3)))
    return block.take(np.unique(np.concatenate([spread_over(block.n, count - count // 3), striking, [0, block.n - 1]])))


def patterned(r: Array, floor: Array) -> Array:
    """Whether neighbouring residuals are too much alike for noise. `floor` is the cost of an exact fit."""
    root, squares = math.sqrt(r.shape[-1]), np.vecdot(r, r)
    return (squares > 1e6 * floor) & (np.vecdot(r[..., 1:], r[..., :-1]) > _PATTERN * squares / max(root, 8))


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
    ) -> None:
        """`block` has no errors in x, and stands for `total` rows. It is sorted, unless it must be kept `intact`."""
        self.model, self.block, self.start, self.bounds = model, block, start, bounds
        self.total, self.intact = total or block.n, intact
        self.box, self.rng = box_of(bounds, model.names), np.random.default_rng(0)
        self.given = np.array([start.get(name, np.nan) for name in model.names])
        self.open = np.flatnonzero(np.isnan(self.given[model.stepped])) + model.stepped.start
        self.scene = Scene(block, block.weigh(block.y - np.median(block.y)), self.total)
        counts = (min(_ROWS_PER_PARAMETER * len(model.names), 600), JUDGED_ROWS)
        self.rows, self.judged = (block if intact else thinned(block, n, self.scene.residuals) for n in counts)

    @np.errstate(all="ignore")
    def run(self) -> Minima:
        """The distinct minima on the `judged` rows, best first."""
        inner = peeled(self.model.expr, self.block)
        leaders = self._judge(self._rounds(self.rows, self._adopt(*inner) if inner else None))
        if self.rows.n < self.judged.n and len(leaders.cost) and len(self.open):
            residuals = self.model.residuals(self.judged, leaders.theta[:, :1], self.box)[0]
            total = np.var(self.judged.weigh(self.judged.y)) * self.judged.n
            weak = leaders.cost[0] > total / 2
            if weak or self._patterned(self.judged, leaders):  # the few rows may have missed a faint or narrow feature
                more = self.judged if weak else thinned(self.judged, 4 * self.rows.n, residuals)
                leaders = self._judge(self._rounds(more, leaders.theta, patient=False))
        return leaders

    @np.errstate(all="ignore")
    def rough(self) -> Array | None:
        """The draw that leads to the best minimum of one round."""
        starts = self._screen(self.rows, self._draws(None))
        found = minimise(self.model, self.rows, starts, self.box, 3 * _STEPS, 1e-6) if starts.size else None
        return found and starts[:, np.argmax(found.cost <= found.cost.min() * 1.01 + 1e12 * rounding(self.rows))]

    def _adopt(self, expr: Node, block: Block) -> Array:
        """The minima of a kindred problem, as starts for this one."""
        other = separable_of(expr, self.model.names)
        theta = Search(other, block, self.start, self.bounds, self.total, self.intact).run().theta
        return theta[[other.names.index(name) for name in self.model.names]]

    def _judge(self, starts: Array) -> Minima:
        """Follow to the end those that have a chance on more rows."""
        if not starts.size:
            return Minima(starts, np.zeros(0), np.zeros(0, bool))
        if self.judged.n > self.rows.n and starts.shape[1] > 1:
            costs = self.model.costs(self.judged, starts, self.box)
            starts = starts[:, costs <= 2 * costs.min()]
        return self._distinct(minimise(self.model, self.judged, starts, self.box, 300, 1e-9), self.judged)

    def _rounds(self, rows: Block, seeds: Array | None, patient: bool = True) -> Array:
        model, q = self.model, len(self.open)
        leaders = Minima(np.zeros((len(model.names), 0)), np.zeros(0), np.zeros(0, bool))
        waiting = leaders.theta if seeds is None else seeds
        best, quiet, work = math.inf, 0, 0.0
        for turn in range(_MOST_ROUNDS):
            parents = seeds if not (turn or patient) else leaders.theta
            starts = np.hstack([waiting, self._screen(rows, self._draws(parents if turn or not patient else None))])
            if starts.size:
                found = minimise(model, rows, starts, self.box, _STEPS, 1e-6)
                leaders = self._distinct(leaders.take(leaders.settled).join(found), rows)
            if not len(leaders.cost):
                continue
            waiting, cost = leaders.theta[:, ~leaders.settled], leaders.cost[0]
            quiet, best = quiet + 1 if cost > best * (1 - 10 * SAME) else 0, cost
            agreed = np.count_nonzero(found.cost <= cost * (1 + SAME)) >= max(3, starts.shape[1] / 2)
            patience = (q + 1) // 2 - (agreed and q <= 2)
            if patient and q > 1 and (self._patterned(rows, leaders) or not leaders.settled[0]):
                patience += 1 + q // 2
            elif rows.n >= _AMPLE * len(model.names):  # so many rows would have shown a pattern if one were left
                patience = min(patience, 2)
            work += starts.size * rows.n * _STEPS * (30 if "call" in model.curve.operations else 1)
            if cost <= 1e6 * rounding(rows) or quiet >= patience or work > _MOST_WORK:
                break
        return leaders.theta[:, leaders.cost <= 3 * best + 1e6 * rounding(rows)]

    def _draws(self, parents: Array | None) -> Array:
        """Fresh draws, or the leaders with one term or a parameter or two drawn again."""
        model, rng, q = self.model, self.rng, len(self.open)
        count = _DRAWS * min(q, 8) or 1
        given, scene = np.repeat(self.given[:, None], count, axis=1), self.scene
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
            scene = Scene(self.judged, residuals, self.total) if np.isfinite(residuals).all() else scene
            half = draw(model, self.scene, rng, given[:, : count // 3], self.bounds)
            return np.hstack([half, draw(model, scene, rng, given[:, count // 3 :], self.bounds)])
        return draw(model, scene, rng, given, self.bounds)

    def _screen(self, rows: Block, draws: Array) -> Array:
        """The best draws, and a few from further down, since the best are often all in one valley."""
        costs = self.model.costs(rows, draws, self.box)
        order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        count = _DESCENTS * min(len(self.open), 8) or 1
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
