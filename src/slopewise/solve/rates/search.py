"""The search for rate constants. Many candidates descend at once on rough integrations, and the best few are finished.

They descend in the logarithms of the parameters, which keeps each sign and makes every step a ratio. Half of them see
the early rows first, since an oscillation that is out of step over a long time gives no hint of the right period.
"""

import itertools
from collections.abc import Mapping

import numpy as np

from slopewise.algebra.batched import Box, box_of, grams
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.rates.state import roughly, states_in
from slopewise.solve.local.marquardt import Minima, minimise
from slopewise.solve.local.separable import Separable, System, separable_of
from slopewise.solve.rates.matching import with_first_readings, with_slopes_matched
from slopewise.solve.rates.scales import Response, balanced
from slopewise.solve.search.multistart import ranked

_MOST_TIMES = 120  # more are merged with their neighbours
_ROUGH_STEPS = 40  # at least, in the first round; each later one adds as many, up to the next
_MOST_ROUGH_STEPS = 160
_DRAWS, _PER_DRAW = 8, 128  # of candidates in a round; those of one draw share their exponents
_MATCHED = 8  # of each draw
_DESCENTS = 48
_WINDOWS = (0.25, 0.5)  # of the times
_WINDOW_STEPS, _STEPS = 5, 20
_TOLERANCE = 1e-4  # of the cost
_DIFFERENCE = 1e-6  # in a logarithm
_RIDGE = 0.01  # of the cost, for a step of one in a logarithm: it keeps a step within a factor of e^5
_NEGATIVE = 0.25  # the share of signs that are turned, in a round that tries them
_MOST_SWAPS = 28


class _InLogarithms:
    """A rough model for `minimise`. Its values are the nonlinear parameters' logarithms, and then their signs."""

    def __init__(self, model: Separable, box: Box | None) -> None:
        self.model, self.box = model, box
        self.count = model.nonlinear.stop - model.nonlinear.start
        self.nonlinear, self.amplitudes = slice(0, self.count), np.zeros(2 * self.count, bool)

    def packed(self, theta: Array) -> Array:
        own = theta[self.model.nonlinear]
        return np.vstack([np.log(np.abs(own)), np.sign(own)])

    def unpacked(self, values: Array) -> Array:
        theta = np.zeros((len(self.model.names), values.shape[1]))
        theta[self.model.nonlinear] = np.exp(values[: self.count]) * values[self.count :]
        return theta if self.box is None else np.clip(theta.T, *self.box).T

    def system(self, block: Block, values: Array, _: Box | None) -> System:
        """By differences, since more members cost a batch little."""
        q = self.count
        nudged = values[:, None] + _DIFFERENCE * np.eye(2 * q, q + 1)[:, :, None] * (np.arange(q + 1) < q)[:, None]
        z = self.model.residuals(block, self.unpacked(nudged.reshape(2 * q, -1)), self.box).reshape(q + 1, -1, block.n)
        z[:-1] = (z[-1] - z[:-1]) / _DIFFERENCE
        gram, size = grams(z)
        gram[range(q), range(q)] += _RIDGE * gram[-1, -1] / size[:-1] ** 2
        return System(gram, size[:-1])

    def descend(self, block: Block, theta: Array, steps: int) -> Minima:
        found = minimise(self, block, self.packed(theta), None, steps, _TOLERANCE)  # type: ignore[arg-type]
        return found._replace(theta=self.unpacked(found.theta))


class RateSearch:
    """The same input always gives the same answer."""

    def __init__(
        self, model: Separable, block: Block, start: Mapping[str, float], bounds: Mapping[str, tuple[float, float]]
    ) -> None:
        self.model, self.start, self.box = model, start, box_of(bounds, model.names)
        self.rows = _merged(block)
        self.rng = np.random.default_rng(0)
        self.rounds = 0
        index = self.rows.x[1] if len(self.rows.x) > 1 else np.zeros(self.rows.n)
        self.responses = [
            Response(e.branch(model.expr, int(i)), self.rows.x[0][index == i], self.rows.y[index == i])
            for i in np.unique(index)
        ]
        system = states_in(model.expr)[0].value.system
        self.elapsed = np.abs(self.rows.x[0] - system.start)
        self.sees_every_state = sum(each.expr.op == "state" for each in self.responses) == len(system.states)

    def round(self, best: Array | None, any_sign: bool = False) -> Minima:
        """Rough minima, lowest first, from fresh candidates and from the `best` values with two of them swapped."""
        self.rounds += 1
        steps = min(self.rounds * _ROUGH_STEPS, _MOST_ROUGH_STEPS)
        rough = _InLogarithms(separable_of(roughly(self.model.expr, steps), self.model.names), self.box)
        drawn, matched = self._candidates(any_sign)
        matched = self._screened(rough.model, self.rows, matched, _DESCENTS // 8)
        early = np.hstack([matched, self._screened(rough.model, self._window(_WINDOWS[0]), drawn, _DESCENTS // 3)])
        for share in _WINDOWS if early.size else ():
            early = rough.descend(self._window(share), early, _WINDOW_STEPS).theta
        starts = [matched, early, self._screened(rough.model, self.rows, drawn, _DESCENTS // 2)]
        theta = np.hstack(starts if best is None else [*starts, self._swapped(best)])
        if not theta.size:
            return Minima(theta, np.zeros(0), np.zeros(0, bool))
        found = rough.descend(self.rows, theta, _STEPS)
        return found.take(ranked(found.cost))

    def _window(self, share: float) -> Block:
        return self.rows.take(self.elapsed <= np.quantile(self.elapsed, share))

    def _candidates(self, any_sign: bool) -> tuple[Array, Array]:
        """Those that were drawn, and a few of them after gradient matching."""
        names, responses = self.model.names, self.responses
        theta = np.stack([balanced(responses, names, self.rng, _PER_DRAW) for _ in range(_DRAWS)], axis=2)
        theta = theta.reshape(len(names), -1)
        if any_sign:
            theta[self.rng.random(theta.shape) < _NEGATIVE] *= -1
        trusting = np.arange(theta.shape[1]) % 4 > 0  # the first reading may be long after the start, or mostly noise
        theta = np.where(trusting, with_first_readings(responses, names, theta), theta)
        return self._allowed(theta), self._allowed(with_slopes_matched(responses, names, theta[:, : _DRAWS * _MATCHED]))

    def _allowed(self, theta: Array) -> Array:
        """At the starts that were given, and within the bounds."""
        for name in self.start.keys() & set(self.model.names):
            theta[self.model.names.index(name)] = self.start[name] or theta[self.model.names.index(name)]
        if self.box is None:
            return theta
        low, high = (end[:, None] for end in self.box)
        theta = np.where(
            (theta < low) & (low >= 0) | (theta > high) & (high <= 0), np.copysign(theta, low + high), theta
        )
        within = low + (high - low) * self.rng.random(theta.shape)
        return np.where(((theta < low) | (theta > high)) & np.isfinite(within), within, np.clip(theta, low, high))

    def _screened(self, rough: Separable, rows: Block, theta: Array, count: int) -> Array:
        """The best, and a few from further down, since the best are often all in one valley."""
        order = ranked(rough.costs(rows, theta, self.box))
        ranks = np.arange(min(count, len(order)))
        return theta[:, order[ranks + (max(len(order) // 3 - count, 0) * (ranks / count) ** 3).astype(np.intp)]]

    def _swapped(self, theta: Array) -> Array:
        pairs = list(itertools.combinations(range(len(theta))[self.model.nonlinear], 2))[:_MOST_SWAPS]
        swapped = np.repeat(theta[:, None], len(pairs), axis=1)
        for member, (i, j) in enumerate(pairs):
            swapped[[i, j], member] = theta[[j, i]]
        return swapped


def _merged(block: Block) -> Block:
    """One weighted mean for each response and time, or for each run of neighbouring times if they are many."""
    times, cell = np.unique(block.x[0], return_inverse=True)
    if len(times) > _MOST_TIMES:
        cell = cell * _MOST_TIMES // len(times)
        times = np.bincount(cell, block.x[0]) / np.bincount(cell)
    response = block.x[1].astype(np.intp) if len(block.x) > 1 else 0
    cells, row = np.unique(response * len(times) + cell, return_inverse=True)
    weights = block.weigh(np.ones(block.n))
    largest = weights.max()
    weights = (weights / largest) ** 2
    totals = np.bincount(row, weights)
    x = [times[cells % len(times)], (cells // len(times)).astype(float)][: len(block.x)]
    merged = Block(x, np.bincount(row, weights * block.y) / totals, range(len(cells)), w=largest * np.sqrt(totals))
    return merged.take(totals > 0)
