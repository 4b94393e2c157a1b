"""Find the least-squares minima with no start, by multistart with partial restarts.

The linear parameters are projected out, so only the nonlinear ones are searched. Each round samples candidate starts,
screens them by their cost on a few rows, and runs Levenberg-Marquardt briefly from the best. Later rounds resample
parts of the best minima so far. The search ends after some rounds with no improvement, and the survivors are followed
to the end on more rows.
"""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models.expression import Node
from slopewise.solve.local.cancellation import minimise_soundly
from slopewise.solve.local.marquardt import Minima, minimise, rounding
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.search import moves
from slopewise.solve.search.poles import may_have_pole
from slopewise.solve.search.pooling import pooled, thinned
from slopewise.solve.search.rewrites import known_values, peeled
from slopewise.solve.search.starts import SamplingContext, sample_starts
from slopewise.solve.search.waves import waves_in

JUDGED_ROWS = 4096  # on which minima are followed to the end and compared
_ROWS_PER_PARAMETER = 50  # in a round
_MOST_ROWS = 600  # likewise
_CANDIDATES = 100  # for each nonlinear parameter and round
_DESCENTS = 6  # likewise
_MOST_COUNTED = 8  # parameters: more do not enlarge a round
_SMALL_BATCH = 200  # rows: on fewer, more descents at once cost little more time
_MANY_ROWS = 2 * JUDGED_ROWS  # only a fast, faint wave needs more, and its periodogram has all but found it
_STEPS = 16  # in a round: a descent that has not settled goes on in the next
_TOLERANCE = 1e-6  # of the cost, in a round: well below `SAME`
FINAL_STEPS = 300
FINAL_TOLERANCE = 1e-9
_BEST_MINIMA = 8
_MOST_EQUALS = 16
SAME = 1e-4  # costs this close are one minimum
_ROUGHLY_SAME = 0.01  # likewise, for descents that were cut short
_IMPROVED = 10 * SAME  # of the cost: a smaller fall is no progress
EXACT = 1e6  # times `rounding`: residuals of a thousand rounding errors still count as none
_AGREEING = 3  # descents: fewer may end together by chance
_FEW_UNKNOWNS = 3  # with more, many descents may agree on a false minimum
_AMPLE = 15  # rows for each parameter
_KEPT = 5  # times the least cost: beyond the 95% limit even on one degree of freedom
_ROWS_PER_CYCLE = 12  # means of a twelfth of a cycle keep 99% of its amplitude
_MOST_ROUNDS = 24
_MOST_WORK = 4e8  # rows times parameters times descents' steps: a few seconds
_CALL_WORK = 30  # times the work of a formula, for a function that is called once for each start and derivative
_PATTERN = 3.0  # standard deviations of the correlation of neighbouring residuals
_LEAST_ROWS = 64  # fewer are tested as if they were so many, or a pattern could never show in them


def ranked(costs: Array) -> Array:
    """The positions of the finite costs, least first."""
    return np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]


def no_minima(parameters: int) -> Minima:
    return Minima(np.zeros((parameters, 0)), np.zeros(0), np.zeros(0, bool))


def patterned(r: Array, floor: Array) -> Array:
    """Whether neighbouring residuals are too much alike for noise. `floor` is the cost of an exact fit."""
    squares, lagged = np.vecdot(r, r), np.vecdot(r[..., 1:], r[..., :-1])
    return (squares > EXACT * floor) & (lagged > _PATTERN * squares / math.sqrt(max(r.shape[-1], _LEAST_ROWS)))


def _off_baseline(model: Separable, block: Block) -> Array:
    """The weighted residuals from the terms that have no shape to search for, or else from the median."""
    known = [term for term in model.terms if not term.params]
    if any(term.has_data for term in known):
        terms = block.weigh(np.array([known_values(term, block) for term in known])).T
        terms = terms / np.abs(terms).max(axis=0)
        y = block.weigh(block.y)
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
        self.box = box_of(bounds, model.names)
        self.rng = np.random.default_rng(0)
        self.given = np.array([start.get(name, np.nan) for name in model.names])
        self.open = np.flatnonzero(np.isnan(self.given[model.nonlinear])) + model.nonlinear.start
        self.context = SamplingContext(block, _off_baseline(model, block), self.total)
        self.without_poles = False
        self.equals = np.zeros((len(model.names), 0))
        """Values that descents ended on with the least cost, which may differ though their curves do not."""
        self.agreement = 0.0
        """The share of the first round's descents that ended at the best minimum."""
        counts = (min(_ROWS_PER_PARAMETER * len(model.names), _MOST_ROWS), JUDGED_ROWS)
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
        best = self._judge(self._rounds(self.rows, self._minima_of(*inner) if inner else None))
        if self.rows.n < self.judged.n and len(best.cost) and len(self.open):
            residuals = self.model.residuals(self.judged, best.theta[:, :1], self.box)[0]
            weak = not self.pool and best.cost[0] > np.var(self.judged.weigh(self.judged.y)) * self.judged.n / 2
            if weak or self._patterned(self.judged, best):  # the few rows may have missed a faint or narrow feature
                count = 4 * self.rows.n
                more = pooled(self.block, count) if self.pool else thinned(self.judged, count, residuals)
                best = self._judge(self._rounds(self.judged if weak else more, best.theta, patient=False))
        return best

    @np.errstate(all="ignore")
    def further(self, seeds: Array, without_poles: bool = False) -> Minima:
        """As `run`, for when its answer is in doubt: longer, and from these seeds and their neighbours too."""
        self.without_poles = without_poles
        return self._judge(self._rounds(self.rows, self._inside(seeds), thorough=True))

    def _rows_for_waves(self) -> int:
        """How many means it takes to keep every wave that stands clear of the noise."""
        if not waves_in(self.model.expr):
            return 0
        (spectrum,) = self.context.spectra(0)
        return round(_ROWS_PER_CYCLE * spectrum.highest / spectrum.width)

    @np.errstate(all="ignore")
    def rough(self) -> Array | None:
        """The candidate that leads to the best minimum of one round."""
        starts = self._screen(self.rows, self._candidates(None))
        if not starts.size:
            return None
        costs = minimise(self.model, self.rows, starts, self.box, 3 * _STEPS, _TOLERANCE).cost
        return starts[:, np.argmax(costs <= costs.min() * (1 + _ROUGHLY_SAME) + EXACT**2 * rounding(self.rows))]

    def _minima_of(self, expr: Node, block: Block) -> Array:
        """The minima of a kindred problem, as starts for this one."""
        other = separable_of(expr, self.model.names)
        theta = Search(other, block, self.start, self.bounds, self.total, self.intact, self.pool).run().theta
        return theta[[other.names.index(name) for name in self.model.names]]

    def _judge(self, starts: Array) -> Minima:
        """Follow to the end those that have a chance on more rows."""
        if not starts.size:
            return no_minima(len(starts))
        if self.judged.n > self.rows.n and starts.shape[1] > 1:
            costs = self.model.costs(self.judged, starts, self.box)
            starts = starts[:, costs <= 2 * costs.min()]
        return self._distinct(self._descend(self.judged, starts, FINAL_STEPS, FINAL_TOLERANCE), self.judged)

    def _rounds(self, rows: Block, seeds: Array | None, patient: bool = True, thorough: bool = False) -> Array:
        """The values at the best minima. Unless `patient`, the first round already resamples parts of the seeds."""
        best = ends = no_minima(len(self.model.names))
        waiting = best.theta if seeds is None else seeds
        breadth = min(max(_SMALL_BATCH // rows.n, 1), 4) if thorough else 1
        steps = 2 * _STEPS if thorough else _STEPS
        first_costs: Array | None = None
        least = explored = math.inf
        quiet = work = 0
        for turn in range(_MOST_ROUNDS):
            parents = best.theta if turn or patient else seeds
            starts = np.hstack([waiting, self._screen(rows, self._candidates(parents), breadth)])
            if rows.n > _MANY_ROWS and starts.size:
                starts = starts[:, self.model.costs(rows, starts, self.box).argsort()[:_DESCENTS]]
            if starts.size:
                found = self._descend(rows, starts, steps, _TOLERANCE)
                best = self._distinct(best.take(best.settled).join(found), rows)
            if not len(best.cost):
                if self.without_poles and turn > len(self.open):
                    break
                continue
            waiting = best.theta[:, ~best.settled]
            quiet = quiet + 1 if best.cost[0] > least * (1 - _IMPROVED) else 0
            least = best.cost[0]
            tied = least * (1 + SAME)
            ends = ends.take(ends.cost <= tied).join(found)
            self.equals = ends.theta[:, ends.settled & (ends.cost <= tied)][:, :_MOST_EQUALS]
            first_costs = found.cost if first_costs is None else first_costs
            self.agreement = float(np.mean(first_costs <= tied))
            agreed = bool(np.count_nonzero(found.cost <= tied) >= max(_AGREEING, starts.shape[1] / 2))
            patience = len(self.open) if thorough else self._patience(rows, best, agreed, patient)
            work += starts.size * rows.n * _STEPS * (1 if self.model.curve.has_formula else _CALL_WORK)
            if least <= EXACT * rounding(rows) or quiet >= patience or work > _MOST_WORK:
                break
            if least < explored * (1 - _IMPROVED) and (quiet or thorough):
                waiting = np.hstack([waiting, self._neighbours(rows, best.theta[:, 0], thorough)])
                explored = least
        return best.theta[:, best.cost <= _KEPT * least + EXACT * rounding(rows)]

    def _patience(self, rows: Block, best: Minima, agreed: bool, patient: bool) -> int:
        """How many rounds with no improvement end the search. If `agreed`, most of the last one found the best."""
        unknowns = len(self.open)
        rounds = (unknowns + 1) // 2
        if agreed and unknowns <= _FEW_UNKNOWNS:
            rounds -= 1
        if patient and unknowns > 1 and (self._patterned(rows, best) or not best.settled[0]):
            return rounds + 1 + unknowns // 2
        if rows.n >= _AMPLE * len(self.model.names):  # so many rows would have shown a pattern if one were left
            return min(rounds, 2)
        return rounds

    def _neighbours(self, rows: Block, theta: Array, thorough: bool) -> Array:
        starts = [moves.exchanged(self.model, rows, theta, self.bounds, self.rng)]
        if thorough:
            starts += [moves.mirrored(self.model, theta), moves.hopped(self.model, rows, theta, self.box)]
        return self._inside(np.hstack(starts))

    def _inside(self, starts: Array) -> Array:
        return starts if self.box is None else np.clip(starts.T, *self.box).T

    def _descend(self, rows: Block, starts: Array, steps: int, tolerance: float) -> Minima:
        found = minimise_soundly(self.model, rows, starts, self.box, steps, tolerance)
        return found._replace(cost=self._allowed(rows, found.theta, found.cost))

    def _allowed(self, rows: Block, theta: Array, costs: Array) -> Array:
        return np.where(may_have_pole(self.model.curve, rows.x, theta), np.inf, costs) if self.without_poles else costs

    def _candidates(self, parents: Array | None) -> Array:
        """Fresh starts, or the parents with some of their parameters sampled again."""
        model, rng = self.model, self.rng
        count = _CANDIDATES * min(len(self.open), _MOST_COUNTED) or 1
        given = np.repeat(self.given[:, None], count, axis=1)
        if parents is None or not parents.size or len(self.open) <= 1:
            return sample_starts(model, self.context, rng, given, self.bounds)
        again = self._to_resample(count)
        chosen = (parents.shape[1] * rng.random(count) ** 3).astype(np.intp)  # mostly the best
        given[self.open] = np.where(again, np.nan, parents[:, chosen])[self.open]
        # A third look at the data, and the rest at what the best curve leaves of them.
        residuals = model.residuals(self.judged, parents[:, :1].copy(), self.box)[0]
        misfit = SamplingContext(self.judged, residuals, self.total) if np.isfinite(residuals).all() else self.context
        from_data = sample_starts(model, self.context, rng, given[:, : count // 3], self.bounds)
        return np.hstack([from_data, sample_starts(model, misfit, rng, given[:, count // 3 :], self.bounds)])

    def _to_resample(self, count: int) -> Array:
        """A mask, parameters by candidates: mostly a term or two, else a few parameters, and sometimes all."""
        names, rng = self.model.names, self.rng
        again = rng.random((len(names), count)) < 1.5 / len(self.open)
        again[rng.choice(self.open, count), np.arange(count)] = True
        in_terms = (np.isin(names, list(term.params)) for term in self.model.terms)
        masks = np.array([mask for mask in in_terms if mask[self.open].any()] or np.zeros((1, len(names)), bool))
        if len(np.unique(masks, axis=0)) > 1:
            first, second = masks[rng.integers(len(masks), size=(2, count))]
            by_term = first | (second & (rng.random((count, 1)) < 0.25))
            again = np.where(rng.random(count) < 0.7, by_term.T, again)
        return again | (rng.random(count) < 0.15)

    def _screen(self, rows: Block, candidates: Array, breadth: int = 1) -> Array:
        """The best candidates, and a few from further down, since the best are often all in one valley."""
        order = ranked(self._allowed(rows, candidates, self.model.costs(rows, candidates, self.box)))
        count = breadth * _DESCENTS * min(len(self.open), _MOST_COUNTED) or 1
        if len(order) > count:
            ranks = np.arange(count)
            order = order[ranks + (max(len(order) // 2 - count, 0) * (ranks / count) ** 4).astype(np.intp)]
        return candidates[:, order]

    @staticmethod
    def _distinct(found: Minima, rows: Block) -> Minima:
        """The best few. Of those with one cost the earliest stands, as it needed no leap to an alias."""
        cost = found.cost + EXACT * rounding(rows) + 1e-300
        order = ranked(cost)
        if not len(order):
            return found.take(order)
        ordered = cost[order]
        first = np.flatnonzero(np.r_[True, ordered[1:] > ordered[:-1] * (1 + SAME / 10)])
        return found.take(np.minimum.reduceat(order, first)[:_BEST_MINIMA])

    def _patterned(self, rows: Block, best: Minima) -> bool:
        r = self.model.residuals(rows, best.theta[:, :1].copy(), self.box)[0]
        return bool(patterned(r, rounding(rows)))
