"""The search for a Python function that can only be called."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import Minima, minimise
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.search.multistart import Search
from slopewise.solve.search.pooling import in_order
from slopewise.solve.search.starts import sample_starts

if TYPE_CHECKING:
    from slopewise.solve.search.slow import SlowSearch

_DRAWS = 100  # for each parameter
_PROBES = 4  # the best draws, at which the function is tested for linear parameters
_STRAIGHT = 1e-9
_STEPS = 300
_TOLERANCE = 1e-9


class FunctionSearch(Search):
    @np.errstate(all="ignore")
    def run(self) -> Minima:
        if self.model.expr.value.slow:
            return self._slow().run()
        opened = self._opened()
        if opened == self.model.expr:
            return super().run()
        other = separable_of(opened, self.model.names)
        found = Search(other, self.block, self.start, self.bounds, self.total, self.intact).run()
        theta = found.theta[[other.names.index(name) for name in self.model.names]]
        if not theta.size:
            return super().run()
        found = minimise(self.model, self.judged, theta, self.box, _STEPS, _TOLERANCE)
        return found.take(np.argsort(found.cost, kind="stable")[: np.isfinite(found.cost).sum()])

    @np.errstate(all="ignore")
    def rough(self) -> Array | None:
        return self._slow().rough() if self.model.expr.value.slow else super().rough()

    def _slow(self) -> "SlowSearch":
        from slopewise.solve.search.slow import SlowSearch

        return SlowSearch(self.model, self.judged, self.start, self.bounds)

    def _opened(self) -> Node:
        model = self.model
        given = np.repeat([[self.start.get(name, np.nan)] for name in model.names], _DRAWS * len(model.names), axis=1)
        draws = sample_starts(model, self.context, np.random.default_rng(0), given, self.bounds)
        costs = model.costs(self.rows, draws, self.box)
        best = np.argsort(costs, kind="stable")[: min(_PROBES, np.isfinite(costs).sum())]
        return with_linear_parts(model.expr, model.names, self.rows, draws[:, best]) if len(best) else model.expr


def needs_every_row(problem: Problem, model: Separable, block: Block) -> bool:
    """Whether the model is a function that reads its rows as a whole, as one with x[0] or a running sum does."""
    return not problem.model.traits.row_wise


def searched_values(problem: Problem) -> dict[str, float]:
    """The best that a search finds, unfinished. Empty if it finds nothing."""
    free, intact, block = (
        problem.free,
        not problem.model.traits.row_wise,
        problem.data.sample_and_extremes.unadjusted(),
    )
    model, rows = separable_of(free.expr, free.params), block if intact else in_order(block)
    minima = FunctionSearch(model, rows, problem.start, problem.bounds, problem.data.summary.n, intact).run()
    return dict(zip(model.names, minima.theta[:, 0].tolist(), strict=True)) if len(minima.cost) else {}


def with_linear_parts(
    call: Node, names: tuple[str, ...], block: Block, trials: Array, held: Collection[str] = ()
) -> Node:
    """A function that can only be called, rewritten as a sum over the parameters in which it proves to be linear.

    `trials` are parameter sets at which it has values.
    """
    curve = curve_of(call, names)
    linear: list[int] = []

    def at(scaled: list[int], by: float) -> Array:
        theta = trials.T.copy()
        theta[:, scaled] = by * (theta[:, scaled] + 1) if by else 0
        return curve.values(block.x, theta, block.n)

    for i in (i for i, name in enumerate(names) if name not in held):
        none, once, more = (at([*linear, i], by) for by in (0, 1, -2.5))
        size = (np.abs(none) + np.abs(once)).max(axis=1)
        bend, change = np.abs(more - none + 2.5 * (once - none)).max(axis=1), np.abs(once - none).max(axis=1)
        alone = np.abs(at([i], -2.5) - at([i], 0) + 2.5 * (at([i], 1) - at([i], 0))).max(axis=1)
        if (np.maximum(bend, alone) <= _STRAIGHT * size).all() and (change > 1e3 * _STRAIGHT * size).any():
            linear.append(i)
    if not linear:
        return call
    zeros = {names[i]: 0.0 for i in linear}
    rest = e.substitute(call, zeros) if at(linear, 0).any() else e.ZERO
    return e.add(*(e.mul(e.param(name), e.sub(e.substitute(call, zeros | {name: 1.0}), rest)) for name in zeros), rest)
