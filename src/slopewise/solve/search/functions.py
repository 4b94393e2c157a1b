"""The search for a Python function that can only be called, with its linear parameters found by trial."""

from collections.abc import Collection

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.models.opaque import opaque_in
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import Minima, minimise
from slopewise.solve.local.separable import separable_of
from slopewise.solve.search.multistart import FINAL_STEPS, FINAL_TOLERANCE, Search, ranked
from slopewise.solve.search.pooling import in_order
from slopewise.solve.search.slow import SlowSearch
from slopewise.solve.search.starts import sample_starts

_CANDIDATES = 100  # for each parameter
_PROBES = 4  # the best candidates, at which the function is tested for linear parameters
_STRAIGHT = 1e-9  # of the function's size: a smaller departure from a line is rounding
_FELT = 1e3 * _STRAIGHT  # likewise: a parameter that changes less looks straight only because it does nothing
_FAR = -2.5  # the third point of the test for a line, after 0 and 1: of the other sign, and no whole number


class FunctionSearch(Search):
    @np.errstate(all="ignore")
    def run(self) -> Minima:
        if slow := self._slow():
            return slow.run()
        opened = self._opened()
        if opened == self.model.expr:
            return super().run()
        theta = self._minima_of(opened, self.block)
        if not theta.size:
            return super().run()
        found = minimise(self.model, self.judged, theta, self.box, FINAL_STEPS, FINAL_TOLERANCE)
        return found.take(ranked(found.cost))

    @np.errstate(all="ignore")
    def rough(self) -> Array | None:
        return slow.rough() if (slow := self._slow()) else super().rough()

    def _slow(self) -> SlowSearch | None:
        opaque = opaque_in(self.model.expr)
        return SlowSearch(self.model, self.judged, self.start, self.bounds) if opaque and opaque.slow else None

    def _opened(self) -> Node:
        model = self.model
        given = np.repeat(self.given[:, None], _CANDIDATES * len(model.names), axis=1)
        candidates = sample_starts(model, self.context, np.random.default_rng(0), given, self.bounds)
        best = ranked(model.costs(self.rows, candidates, self.box))[:_PROBES]
        return with_linear_parts(model.expr, model.names, self.rows, candidates[:, best]) if len(best) else model.expr


def searched_values(problem: Problem) -> dict[str, float]:
    """The best that a search finds, unfinished. Empty if it finds nothing."""
    model = separable_of(problem.free.expr, problem.free.params)
    intact = not problem.model.traits.row_wise
    block = problem.data.sample_and_extremes.unadjusted()
    rows = block if intact else in_order(block)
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
        none, once, far = (at([*linear, i], by) for by in (0, 1, _FAR))
        size = (np.abs(none) + np.abs(once)).max(axis=1)
        change = np.abs(once - none).max(axis=1)
        off_line = np.maximum(_off_line(none, once, far), _off_line(*(at([i], by) for by in (0, 1, _FAR))))
        if (off_line <= _STRAIGHT * size).all() and (change > _FELT * size).any():
            linear.append(i)
    if not linear:
        return call
    zeros = {names[i]: 0.0 for i in linear}
    rest = e.substitute(call, zeros) if at(linear, 0).any() else e.ZERO
    return e.add(*(e.mul(e.param(name), e.sub(e.substitute(call, zeros | {name: 1.0}), rest)) for name in zeros), rest)


def _off_line(none: Array, once: Array, far: Array) -> Array:
    return np.abs(far - none - _FAR * (once - none)).max(axis=1)
