"""The fitted equation, with as few digits as keep it right."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.data.layout import Layout
from slopewise.models import expression as e
from slopewise.models.curve import Shape, curve_of
from slopewise.models.expression import Node
from slopewise.models.printing import Notation
from slopewise.models.units import parameter_units
from slopewise.problem import Problem
from slopewise.table import Array

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

_DIGITS = range(4, 18)
_OF_SCATTER = 0.005  # rounding may move the curve by this share of the residual scatter
_OF_SCALE = 2e-10  # or, on exact data, by this share of the response
_ROWS = 500


def notation_for(layout: Layout, kind: type[Notation] = Notation) -> Notation:
    levels = {i: layout.codings[c.name].levels for i, c in enumerate(layout.x) if c.name in layout.codings}
    return kind(layout.short_names, levels)


def left_side(problem: Problem) -> Node:
    return problem.model.left or e.data(len(problem.data.layout.x))


def as_text(fit: Fit) -> str:
    notation = notation_for(fit.layout)
    return f"{notation.write(left_side(fit.problem))} = {notation.write(rounded(fit))}"


def rounded(fit: Fit) -> Node:
    """The right side with numbers in it. A polynomial that no digits can carry is written about the data's centre."""
    block = fit.data.outline
    if block.n > _ROWS:
        block = block.take(
            np.argsort(block.x[0] if len(block.x) else block.y)[np.linspace(0, block.n - 1, _ROWS).astype(int)]
        )
    exact = fit.values_at(block.x, block.n)
    allowed = max(
        _OF_SCATTER * float(np.sqrt(np.mean((block.y - exact) ** 2))),
        _OF_SCALE * float(np.ptp(exact) or np.abs(exact).max()),
    )
    model, solution = fit.problem.model, fit.solution
    forms: list[tuple[Shape, Array]] = [(model.curve, np.array(list(fit.params.values())))]
    if solution.shape.names != tuple(solution.values):
        forms.append((curve_of(solution.shape.expr, solution.shape.names), solution.theta))
    for shape, theta in forms:
        for digits in _DIGITS:
            short = np.array([float(f"{value:.{digits}g}") for value in theta])
            if np.abs(shape.values(block.x, short, block.n) - exact).max() <= allowed:
                return _filled(shape, short)
    return _filled(*forms[-1])


def _filled(shape: Shape, theta: Array) -> Node:
    return e.substitute(shape.expr, dict(zip(shape.names, theta.tolist(), strict=True)))


def units_of(problem: Problem) -> dict[str, str]:
    layout = problem.data.layout
    units = ["d" if column.kind == "date" else layout.unit(column) for column in layout.columns]
    return parameter_units(left_side(problem), problem.model.expr, problem.model.params, units)
