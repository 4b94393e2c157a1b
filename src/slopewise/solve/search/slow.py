"""The search for a function that costs too much to call thousands of times, such as an integrator.

A few dozen modest, positive starts are screened. From the best, descents go in the logarithms of the parameters, a
limited factor at a time, so that no trial is absurd. They end once the residuals look like noise, or several agree.
If the first round fails, later ones fit the early rows first: an oscillation that drifts out of phase has false minima.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import FitError
from slopewise.models import expression as e
from slopewise.models.calls import Memory
from slopewise.models.expression import Node
from slopewise.models.opaque import Traits, opaque_in
from slopewise.solve.local.marquardt import Minima, minimise, rounding
from slopewise.solve.local.separable import Separable
from slopewise.solve.search.multistart import no_minima
from slopewise.solve.search.starts import SamplingContext, sample_starts

_CALLS = 150  # for each parameter and one more: no descent begins after so many
_WORK = 30  # times the work limit of one call: nor after so much work, some seconds
_ROUNDS = 4
_CANDIDATES = 14  # for each open parameter and round
_DESCENTS = 3  # in a round
_EARLY = (0.3, 0.6)  # shares of the rows, fitted in turn before all of them
_LONGEST_LEG = 3.0  # in the logarithm: one leg of a descent moves a parameter twentyfold at most
_LEGS = 4
_STEPS = 8  # in a leg
_TOLERANCE = 1e-3  # of the cost
_AGREED = 0.02  # of the cost: descents that end this close have found one minimum
_PROGRESS = 0.1  # of the cost: a leg that lowers it less is the last
_WORK_SHARE = 0.15  # of the work limit: a trial that needs more is stiff
_NOISE_LIKE = 2.0  # a cost under this many times that of the differences between neighbours leaves no shape unfitted
_EXPLAINED = 0.5  # of the variation about the mean
_EXACT = 1e-8  # likewise


class _Found(NamedTuple):
    cost: float
    theta: Array


class SlowSearch:
    def __init__(
        self, model: Separable, rows: Block, start: Mapping[str, float], bounds: Mapping[str, tuple[float, float]]
    ) -> None:
        """The model is one call, so none of its parameters is linear."""
        self.model, self.rows, self.bounds = model, rows, bounds
        self.given = np.array([start.get(name, np.nan) for name in model.names])
        self.low, self.high = np.array([bounds.get(name, (-np.inf, np.inf)) for name in model.names]).T
        self.rng = np.random.default_rng(0)
        self.order = np.argsort(rows.x[0], kind="stable")
        ordered = rows.take(self.order)
        self.context = SamplingContext(ordered, ordered.weigh(ordered.y - np.median(ordered.y)))
        self.variation = float(np.sum(rows.weigh(rows.y - rows.y.mean()) ** 2))
        opaque = opaque_in(model.expr)
        assert opaque is not None
        self.traits = opaque.traits or Traits()
        hasty = self.traits._replace(work_limit=_WORK_SHARE * self.traits.work_limit)
        self.opaque = replace(opaque, traits=hasty, rough=True, memory=Memory())

    def run(self) -> Minima:
        """The distinct minima, best first."""
        found: list[_Found] = []
        for start, early in self._starts():
            for share in early:
                start = self._descend(self._first_rows(share), start, 1).theta
            checking = bool(found) and self._is_noise_like(found[0])
            found.append(self._descend(self.rows, start, 1 if checking else _LEGS))
            found.sort(key=lambda each: each.cost)
            settled = self._is_noise_like(found[0]) or self._agreeing(found) >= _DESCENTS
            if len(found) > 1 and settled and found[0].cost <= _EXPLAINED * self.variation:
                break
            if self._is_spent():
                break
        return self._minima([each for each in found if np.isfinite(each.cost)])

    def rough(self) -> Array | None:
        return next((start for start, _ in self._starts()), None)

    def _minima(self, found: list[_Found]) -> Minima:
        if not found:
            return no_minima(len(self.given))
        # The best may have to change a sign, which its logarithm cannot.
        whole = self._separable({}, traits=self.traits)
        box = box_of(self.bounds, self.model.names)
        best = minimise(whole, self.rows, found[0].theta[:, None], box, 3 * _STEPS, _TOLERANCE / 10)
        if self._agreeing(found) == 1 and not self._is_noise_like(_Found(best.cost[0], best.theta[:, 0])):
            raise FitError(
                f"The search did not settle in {self.opaque.memory.calls:,} calls of the model function: each start "
                "led somewhere else, and none fits well. Give start values or bounds, or check the function."
            )
        for before, each in pairwise(found):
            if each.cost > before.cost * (1 + _AGREED):
                best = best.join(Minima(each.theta[:, None], np.array([each.cost]), np.ones(1, bool)))
        return best

    def _is_spent(self) -> bool:
        memory, limit = self.opaque.memory, self.traits.work_limit
        return bool(memory.calls > _CALLS * (len(self.given) + 1) or memory.work > _WORK * limit)

    def _agreeing(self, found: list[_Found]) -> int:
        limit = found[0].cost * (1 + _AGREED) + float(rounding(self.rows))
        return sum(each.cost <= limit for each in found)

    def _is_noise_like(self, found: _Found) -> bool:
        rows = self.rows
        r = rows.weigh(rows.y - self.model.curve.values(rows.x, found.theta, rows.n))[self.order]
        return bool(found.cost <= max(_NOISE_LIKE * np.sum(np.diff(r) ** 2) / 2, _EXACT * self.variation))

    def _first_rows(self, share: float) -> Block:
        """The others stay, with no weight, since the function may need them."""
        count = max(share * self.rows.n, 2 * len(self.given))
        return self.rows._replace(w=self.rows.weigh(np.where(self.order.argsort() < count, 1.0, 0.0)))

    def _starts(self) -> Iterator[tuple[Array, tuple[float, ...]]]:
        """Each with the shares of the rows to fit first."""
        count = _CANDIDATES * int(np.isnan(self.given).sum()) or 1
        for turn in range(_ROUNDS):
            candidates = self._modest(count)
            early = _EARLY if turn % 2 else ()
            if turn == 2:  # any sign, and any scale that the data suggest
                candidates = sample_starts(
                    self.model, self.context, self.rng, np.repeat(self.given[:, None], count, 1), self.bounds
                )
            for start in self._best_of(candidates, self._first_rows(early[0]) if early else self.rows):
                yield start, early

    def _modest(self, count: int) -> Array:
        """Rates that act within the data, numbers near 1, and values like those of x and y. The smallest come first."""
        rng, shape = self.rng, (len(self.given), count)
        y = np.abs(self.rows.y[self.order])
        span, top = float(np.ptp(self.rows.x[0])) or 1.0, float(y.max()) or 1.0
        frequency = self.context.frequencies(0, rng, count)
        rate, near = 10 ** rng.uniform(0, 1.7, shape) / span, 10 ** rng.uniform(-0.4, 0.4, shape)
        kinds = [rate, near**2, top * near, (y[0] or top) * near, 1 / rate, rate / top, frequency + 0 * near]
        shares = [0.42, 0.14, 0.14, 0.08, 0.08, 0.06, 0.08]
        candidates = np.choose(rng.choice(len(kinds), shape, p=shares), kinds)
        candidates[:, : count // 5] = rate[:, : count // 5]
        defaults = self.opaque.function.defaults
        candidates[:, 0] = [
            defaults.get(name, value) for name, value in zip(self.model.names, candidates[:, 0], strict=True)
        ]
        low, high = self.low[:, None], self.high[:, None]
        within = np.where(np.isfinite(high - low), low + (high - low) * rng.random(shape) ** 2, low + candidates)
        within = np.where(np.isfinite(low), within, high - candidates)
        candidates = np.where((low <= candidates) & (candidates <= high), candidates, within)
        return np.where(np.isnan(self.given)[:, None], candidates, self.given[:, None])

    def _best_of(self, candidates: Array, rows: Block) -> Iterator[Array]:
        """In turn the closest to the data, and the most like it in shape, whose scale a descent soon mends."""
        curves = self._separable({}).curve.values(rows.x, candidates.T, rows.n)
        costs = np.sum(rows.weigh(curves - rows.y) ** 2, axis=1)
        weights = rows.weigh(np.ones(rows.n)) ** 2
        shapes, y = (rows.weigh(v - np.average(v, -1, weights, keepdims=True)) for v in (curves, rows.y))
        likeness = np.nan_to_num(shapes @ y / np.sqrt(np.vecdot(shapes, shapes)), nan=-np.inf)
        ranked = np.column_stack([np.argsort(costs, kind="stable"), np.argsort(-likeness, kind="stable")]).ravel()
        usable = [i for i in dict.fromkeys(ranked.tolist()) if np.isfinite(costs[i])]
        return (candidates[:, i] for i in usable[:_DESCENTS])

    def _descend(self, rows: Block, theta: Array, legs: int) -> _Found:
        names, cost = self.model.names, np.inf
        for _ in range(legs):
            model = self._separable({name: _scaled(name, value) for name, value in zip(names, theta, strict=True)})
            ratios = np.sort([self.low / theta, self.high / theta], axis=0)
            low, high = np.clip(np.nan_to_num(np.log(np.maximum(ratios, 0))), -_LONGEST_LEG, _LONGEST_LEG)
            found = minimise(model, rows, np.zeros((len(names), 1)), (low, high), _STEPS, _TOLERANCE)
            before, cost = cost, float(found.cost[0])
            u = found.theta[:, 0]
            theta = np.clip(theta * np.exp(u), self.low, self.high)
            cut_short = not found.settled[0] or np.abs(u).max() >= _LONGEST_LEG * (1 - _TOLERANCE)
            if not cut_short or cost > before * (1 - _PROGRESS) or self._is_spent():
                break
        return _Found(cost, theta)

    def _separable(self, replaced: Mapping[str, Node], **changes: Any) -> Separable:
        args = [replaced.get(arg.value, arg) if arg.op == "param" else arg for arg in self.model.expr.args]
        return Separable(Node("call", *args, value=replace(self.opaque, **changes)), [], self.model.names, [])


def _scaled(name: str, value: float) -> Node:
    return e.mul(e.number(value), Node("exp", e.param(name)))
