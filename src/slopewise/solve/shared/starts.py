"""The best minimum of each of many curves, with no start.

All go downhill from the answer for one of them. Any whose fit then looks poor gets candidate starts of its own, and
any still in doubt is left for the full search.
"""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of, on_bounds
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import Minima, minimise, rounding
from slopewise.solve.local.separable import Separable
from slopewise.solve.nonlinear.candidates import CHI_SQUARE_95, SWING, swings
from slopewise.solve.nonlinear.doubts import worse_than_line
from slopewise.solve.search.moves import exchangeable
from slopewise.solve.search.multistart import SAME, Search, patterned
from slopewise.solve.search.poles import may_have_pole
from slopewise.solve.search.pooling import in_order
from slopewise.solve.search.starts import SamplingContext, sample_starts

_CANDIDATES = 40  # for each nonlinear parameter and group
_DESCENTS = 4  # likewise
_CANDIDATE_CELLS = 1 << 20
_STEPS = 40
_TOLERANCE = 1e-6  # of the cost, where minima are to be told apart
_ROUGH = 1e-3  # where Gauss-Newton steps follow
_FOR_MANY_MINIMA = 3  # further descents that must agree
_CONSENSUS = 2 / 3  # of the descents that settle: with fewer at the best, there are many minima
_EXACT = 1e6  # times the rounding: costs below this are all the same
_WEAK = 0.25  # a fit that leaves this share of the variance may have missed the feature altogether


class Starts(NamedTuple):
    problem: Problem
    model: Separable
    first: Array
    """Where every group sets out from."""
    searching: bool
    """False if the caller gave the start, so that each group only goes downhill."""
    thorough: bool
    """Whether every group gets its own candidates: when that is cheap, or the model has many minima."""

    @classmethod
    def of(cls, problem: Problem, model: Separable, pilot: Block, rows: int) -> "Starts":
        given = np.array([problem.start.get(name, np.nan) for name in model.names])
        q = int(np.isnan(given[model.nonlinear]).sum())
        if q:
            found = Search(model, in_order(pilot), problem.start, problem.bounds).run().theta
            given = found[:, 0] if found.size else given
        cheap = rows * q * _CANDIDATES <= _CANDIDATE_CELLS
        return cls(
            problem, model, np.nan_to_num(given), searching=q > 0, thorough=cheap or q > 2 or not model.curve.is_smooth
        )

    def minima(self, block: Block, counts: Array) -> Minima:
        """A group that is not `settled` is in doubt."""
        found = self._descended(block, np.repeat(self.first[:, None], len(counts), axis=1), rough=True)
        block = _sorted(block)
        if not self.searching:
            return found._replace(settled=found.settled & ~self._improper(block, found))
        weak, poor = self._doubts(block, found)
        pole = may_have_pole(self.model.curve, block.x, found.theta)
        again = np.flatnonzero(weak | poor | pole | self._on_bound(found) | ~found.settled | self.thorough)
        size = max(1, _CANDIDATE_CELLS // (self._q * _CANDIDATES * block.y.shape[1]))
        for members in (again[i : i + size] for i in range(0, len(again), size)):
            better = self._from_own_starts(pick(block, members), found.theta[:, members], counts[members])
            found.theta[:, members], found.cost[members], found.settled[members] = better
        return found

    @property
    def _q(self) -> int:
        return self.model.nonlinear.stop - self.model.nonlinear.start

    def _descended(self, block: Block, start: Array, rough: bool = False) -> Minima:
        box = box_of(self.problem.bounds, self.model.names)
        found = minimise(self.model, block, start, box, _STEPS, _ROUGH if rough else _TOLERANCE, leap=rough)
        return found._replace(settled=found.settled & np.isfinite(found.cost))

    def _improper(self, block: Block, found: Minima) -> Array:
        return may_have_pole(self.model.curve, block.x, found.theta) | worse_than_line(block, found.cost)

    def _on_bound(self, found: Minima) -> Array:
        return np.logical_or.reduce(on_bounds(found.theta, box_of(self.problem.bounds, self.model.names)))

    def _doubts(self, block: Block, found: Minima) -> tuple[Array, Array]:
        """Which fits explain little, and which leave a pattern."""
        r = block.weigh(block.y - self.model.curve.values(block.x, found.theta.T, block.y.shape[1]))
        return ~(found.cost <= _WEAK * _spread(block)[1]), patterned(r, rounding(block))

    def _from_own_starts(self, block: Block, old: Array, counts: Array) -> Minima:
        """The best of each group's old minimum and those from its own candidate starts."""
        model, problem, groups = self.model, self.problem, np.arange(len(counts))
        candidates, descents = self._q * _CANDIDATES, self._q * _DESCENTS
        given = np.repeat([[problem.start.get(name, np.nan)] for name in model.names], len(groups) * candidates, axis=1)
        drawn = sample_starts(
            model, SamplingContext(block, _spread(block)[0]), np.random.default_rng(0), given, problem.bounds
        )
        costs = model.costs(pick(block, groups.repeat(candidates)), drawn, box_of(problem.bounds, model.names))
        ranks = np.arange(descents)
        ranks += ((candidates // 2 - descents) * (ranks / descents) ** 4).astype(np.intp)
        chosen = costs.reshape(-1, candidates).argsort(axis=1)[:, ranks] + candidates * groups[:, None]
        starts = np.dstack([old, drawn[:, chosen]]).reshape(len(old), -1)
        every = self._descended(pick(block, groups.repeat(descents + 1)), starts)
        every = every.take(np.arange(starts.shape[1]).reshape(len(groups), -1))
        cost = every.cost + _EXACT * rounding(block)[:, None]
        least = cost.min(axis=1, keepdims=True)
        same = cost <= least * (1 + SAME / 10)
        best = Minima(*(each[..., groups, (same & every.settled).argmax(axis=1)] for each in every))

        # The more that speaks against a minimum, or the more minima the model has, the more descents must reach it.
        weak, poor = self._doubts(block, best)
        suspect = weak | poor | self._on_bound(best) | worse_than_line(block, best.cost)
        needed = np.where(suspect, 2, 1) + (_FOR_MANY_MINIMA if _many_minima(model) else 0)
        agreeing = (same & every.settled).sum(axis=1)
        sure = agreeing >= needed

        # A pattern is the model's own only if the descents agree. Where they scatter, a better minimum may be unfound.
        sure &= ~poor | (agreeing > _CONSENSUS * every.settled.sum(axis=1))

        # Another minimum that the data cannot reject must be named, which only a fit of its own does.
        variance = least / np.maximum(counts - len(model.names), 1)[:, None]
        sure &= ~(~same & every.settled & (cost <= least + 2 * CHI_SQUARE_95 * variance)).any(axis=1)

        # With several nonlinear parameters these few starts can all miss a feature.
        sure &= ~(weak & (self._q > 1)) & ~(poor & (self._q > 2))

        # A pole or an alias is accepted only after the full search has found nothing better.
        sure &= ~may_have_pole(model.curve, block.x, best.theta)
        if len(block.x) == 1:
            at_points, between = swings(model, block.x[0], best.theta)
            sure &= between <= SWING * at_points
        return best._replace(settled=sure)


def _many_minima(model: Separable) -> bool:
    """Unlike parts can settle on each other's features, and a corner has a minimum between every two rows."""
    nonlinear = model.nonlinear.stop - model.nonlinear.start
    return nonlinear > 2 or bool(exchangeable(model)) or not model.curve.is_smooth


def _spread(block: Block) -> tuple[Array, Array]:
    """Each group's weighted deviations from its mean, and their sum of squares."""
    weights = None if block.w is None else block.w**2
    deviations = block.weigh(block.y - np.average(block.y, axis=1, weights=weights, keepdims=True))
    return deviations, np.vecdot(deviations, deviations)


def _sorted(block: Block) -> Block:
    """Each group along its first input."""
    if not len(block.x) or (block.x[0][:, 1:] >= block.x[0][:, :-1]).all():
        return block
    order = block.x[0].argsort(axis=1) + block.y.shape[1] * np.arange(len(block.y))[:, None]
    *x, y = (column.take(order) for column in (*block.x, block.y))
    return block._replace(x=x, y=y, w=None if block.w is None else block.w.take(order))
