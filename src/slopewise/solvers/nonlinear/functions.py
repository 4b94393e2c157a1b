"""The search for a Python function that can only be called."""

import numpy as np

from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.expression import Node
from slopewise.problem import Problem
from slopewise.solvers.domain import row_by_row
from slopewise.solvers.nonlinear.draws import Scene, draw
from slopewise.solvers.nonlinear.marquardt import Minima
from slopewise.solvers.nonlinear.search import Search
from slopewise.solvers.nonlinear.separable import Separable
from slopewise.table import Array

_PROBES = 12
_STRAIGHT = 1e-9


class FunctionSearch(Search):
    @np.errstate(all="ignore")
    def run(self) -> Minima:
        if (opened := self._opened()) is not None:
            return self._judge(self._adopt(opened, self.block))
        return super().run()

    def _opened(self) -> Node | None:
        trials = self._screen(self.rows, self._draws(None))[:, :4]
        if not trials.size:
            return None
        expr = with_linear_parts(self.model.expr, self.model.names, self.rows, trials)
        return None if expr == self.model.expr else expr


def needs_every_row(problem: Problem, model: Separable, block: Block) -> bool:
    """Whether the model is a function that reads its rows as a whole, as one with x[0] or a running sum does."""
    if "call" not in model.curve.operations:
        return False
    given = np.repeat([[problem.start.get(name, np.nan)] for name in model.names], _PROBES, axis=1)
    trials = draw(model, Scene(block, block.y), np.random.default_rng(0), given, problem.bounds)
    if row_by_row(model.curve, block, trials.T):
        return False
    if problem.data.whole is None:
        raise InputError(
            f"The model function's value in one row depends on the others, so it needs them all at once, and these "
            f"{problem.data.census.n:,} are too many. Put constants in place of x[0], x.mean() and the like."
        )
    return True


def with_linear_parts(call: Node, names: tuple[str, ...], block: Block, trials: Array) -> Node:
    """A function that can only be called, rewritten as a sum over the parameters in which it proves to be linear.

    `trials` are parameter sets at which it has values.
    """
    curve = curve_of(call, names)
    linear: list[int] = []

    def at(scaled: list[int], by: float) -> Array:
        theta = trials.T.copy()
        theta[:, scaled] = by * (theta[:, scaled] + 1) if by else 0
        return curve.values(block.x, theta, block.n)

    for i in range(len(names)):
        none, once, more = (at([*linear, i], by) for by in (0, 1, -2.5))
        size = (np.abs(none) + np.abs(once)).max(axis=1)
        bend, change = np.abs(more - none + 2.5 * (once - none)).max(axis=1), np.abs(once - none).max(axis=1)
        alone = np.abs(at([i], -2.5) - at([i], 0) + 2.5 * (at([i], 1) - at([i], 0))).max(axis=1)
        if (np.maximum(bend, alone) <= _STRAIGHT * size).all() and (change > 1e3 * _STRAIGHT * size).any():
            linear.append(i)
    zeros = {names[i]: 0.0 for i in linear}
    rest = e.substitute(call, zeros) if at(linear, 0).any() else e.ZERO
    return e.add(*(e.mul(e.param(name), e.sub(e.substitute(call, zeros | {name: 1.0}), rest)) for name in zeros), rest)
