"""The fitted equation, with as few digits as keep it right."""

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.inference import prediction
from slopewise.models import expression as e
from slopewise.models.categories import as_typed
from slopewise.models.curve import Shape, curve_of
from slopewise.models.expression import Node
from slopewise.models.printing import Notation, quote
from slopewise.models.rates import language
from slopewise.models.rates.state import states_in
from slopewise.models.units import parameter_units
from slopewise.problem import Problem
from slopewise.solution import Solution

_DIGITS = range(4, 18)
_DIGITS_OF_RATES = 5  # always, so that every response writes the equations that they share alike
_OF_SCATTER = 0.005  # rounding may move the curve by this share of the residual scatter
_OF_SCALE = 2e-10  # or, on exact data, by this share of the response
_ROWS = 500
_MOST_TRIMMED = 8


def notation_for(layout: Layout) -> Notation:
    levels = {i: layout.codings[c.name].levels for i, c in enumerate(layout.x) if c.name in layout.codings}
    return Notation(layout.short_names, levels)


def left_side(problem: Problem) -> Node:
    return problem.model.left or problem.noise.response(e.data(len(problem.data.layout.x)))


def written(problem: Problem, right: Node) -> str:
    notation = notation_for(problem.data.layout)
    left = notation.write(left_side(problem))
    if states := states_in(right):
        measured = [] if notation.write(right) == left else [f"{left} = {notation.write(right)}"]
        return "; ".join([*language.written(states[0], notation), *measured])
    return f"{left} = {notation.write(right)}"


def as_formula(problem: Problem) -> str:
    """With its parameters' names, and `name[column]` for those of each category."""
    return written(problem, as_typed(problem.model.expr, list(map(quote, problem.data.layout.short_names))))


def as_text(solution: Solution) -> str:
    return written(solution.problem, rounded(solution))


@np.errstate(all="ignore")
def rounded(solution: Solution) -> Node:
    """The right side with numbers in it. A polynomial that no digits can carry is written about the data's centre."""
    if solution.model.curve.is_integrated:
        curve, theta = forms(solution)[0]
        return _filled(curve, _shortened(theta, _DIGITS_OF_RATES))
    block = probe(solution)
    exact = prediction.drawn(solution, block.x, block.n)
    allowed = max(
        _OF_SCATTER * float(lengths(block.y - exact)) / block.n**0.5,
        _OF_SCALE * float(np.ptp(exact) or np.abs(exact).max()),
    )
    for shape, theta in (each := forms(solution)):
        for digits in _DIGITS:
            if largest_change(shape, theta, digits, block, exact) <= allowed:
                return _filled(shape, _trimmed(shape, _shortened(theta, digits), digits, block, exact, allowed))
    return _filled(*each[-1])


def _trimmed(shape: Shape, theta: Array, digits: int, block: Block, exact: Array, allowed: float) -> Array:
    """A peak's centre may need seven digits while its height needs four."""
    for i in range(len(theta)) if len(theta) <= _MOST_TRIMMED else ():
        for fewer in range(_DIGITS.start, digits):
            trial = np.r_[theta[:i], _shortened(theta[i : i + 1], fewer), theta[i + 1 :]]
            if largest_change(shape, trial, digits, block, exact) <= allowed:
                theta = trial
                break
    return theta


def probe(solution: Solution) -> Block:
    """A few rows from across the data, on which to try a way of writing the fit."""
    block = solution.data.sample_and_extremes
    if block.n <= _ROWS or not solution.model.curve.has_formula:
        return block
    order = np.argsort(block.x[0] if len(block.x) else block.y)
    return block.take(order[np.linspace(0, block.n - 1, _ROWS).astype(int)])


def forms(solution: Solution) -> list[tuple[Shape, Array]]:
    """The model with its own parameters and then, if it was solved about a centre, with those of that basis."""
    shape = solution.estimates.shape
    found: list[tuple[Shape, Array]] = [(solution.model.curve, np.array(list(solution.params.values())))]
    if shape.names != tuple(solution.estimates.values):
        found.append((curve_of(shape.expr, shape.names), solution.estimates.theta))
    return found


def largest_change(shape: Shape, theta: Array, digits: int, block: Block, exact: Array) -> float:
    """How far the curve strays from `exact` when its parameters keep only so many digits."""
    return float(np.abs(shape.values(block.x, _shortened(theta, digits), block.n) - exact).max())


def _shortened(theta: Array, digits: int) -> Array:
    return np.array([float(f"{value:.{digits}g}") for value in theta])


def _filled(shape: Shape, theta: Array) -> Node:
    return e.substitute(shape.expr, dict(zip(shape.names, theta.tolist(), strict=True)))


def _of_column(side: Node, old: int, new: int) -> Node:
    return e.rewrite(side, lambda n: e.data(new) if n == e.data(old) else n)


def units_of(problem: Problem) -> dict[str, str]:
    layout = problem.data.layout
    units = ["d" if column.kind == "date" else layout.unit(column) for column in layout.columns]
    if layout.responses:  # each right side over its left side is a pure number
        each = range(len(layout.responses))
        lefts = (_of_column(e.branch(left_side(problem), i), len(layout.x), len(units) + i) for i in each)
        right = Node("add", *map(e.div, (e.branch(problem.model.expr, i) for i in each), lefts))
        return parameter_units(e.ONE, right, problem.model.params, [*units, *map(layout.unit, layout.responses)])
    return parameter_units(left_side(problem), problem.model.expr, problem.model.params, units)
