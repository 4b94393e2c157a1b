"""Saved expressions and fitted shapes. A saved expression is a tree of known operations, never code."""

import math
from collections.abc import Collection
from typing import Any

from msgspec import ValidationError

from slopewise.models import expression as e
from slopewise.models.curve import Shape, curve_of
from slopewise.models.design import Basis, Design
from slopewise.models.expression import Node
from slopewise.models.model import MAX_COEFFICIENTS
from slopewise.models.operators import COMPARISONS, FUNCTIONS
from slopewise.models.parser import MAX_DEPTH
from slopewise.models.rates.state import State, states_in
from slopewise.models.rates.system import MAX_STATES, System
from slopewise.results.saved.schema import Finite, SavedBasis, SavedCurve, Texts, Tree, checked, require, shaped

_ARITY = {
    "neg": 1,
    "mul": 2,
    "div": 2,
    "pow": 2,
    **{name: row.arity for name, row in (FUNCTIONS | COMPARISONS).items()},
}
_DEEPEST = 3 * MAX_DEPTH  # splitting a formula into its linear terms can deepen it
_MOST_NODES = 8 * MAX_COEFFICIENTS


def node_from(saved: Tree, columns: int, params: Collection[str] = ()) -> Node:
    """The inverse of `tree`, for an expression of so many data columns and of these parameters."""
    known, size = frozenset(params), 0

    def build(item: Any, depth: int) -> Node:
        nonlocal size
        size += 1
        require(depth <= _DEEPEST and size <= _MOST_NODES, "an expression is too large")
        match item:
            case [*_, bool()]:  # it would pass for an int below
                pass
            case ["number", float() | int() as value] if math.isfinite(value):
                return e.number(float(value))
            case ["param", name]:
                require(name in known, "an expression names an unknown parameter")
                return e.param(name)
            case ["data", int() as index]:
                require(0 <= index < columns, "an expression reads a column that is not there")
                return e.data(index)
            case ["is", ["data", _] as column, float() | int() as code]:
                return Node("is", build(column, depth + 1), value=float(code))
            case ["select", ["data", _] as index, *branches] if branches:
                return Node("select", *(build(arg, depth + 1) for arg in (index, *branches)))
            case ["state", [["data", 0], *_] as args, int() as place, system]:
                state = State(_system_from(system, len(args)), place)
                require(0 <= place < len(state.system.states), "an expression names a state that is not there")
                return Node("state", *(build(arg, depth + 1) for arg in args), value=state)
            case [str() as op, *args] if len(args) == _ARITY.get(op) or (op == "add" and args):
                return Node(op, *(build(arg, depth + 1) for arg in args))
        raise ValidationError(f"{item!r:.40} is no operation of a formula")

    return build(saved, 0)


def _system_from(saved: Any, arguments: int) -> System:
    """Its states' nodes have so many arguments."""
    states, rates, start, time = checked(saved, tuple[Texts, list[Tree], Finite, str])
    require(len(rates) == len(states) <= min(MAX_STATES, arguments - 1), "the states do not match their rates")
    nodes = tuple(node_from(rate, arguments) for rate in rates)
    require(not states_in(*nodes), "a rate holds a system of its own")
    return System(states, nodes, arguments - 1 - len(states), start, time)


def shape_from(saved: SavedCurve | SavedBasis, inputs: int) -> Shape:
    if isinstance(saved, SavedCurve):
        return curve_of(node_from(saved.expression, inputs, saved.names), saved.names)
    bases = tuple(node_from(base, inputs) for base in saved.bases)
    rows = sorted(row for chain in saved.chains for row in chain)
    firsts = [*range(1, len(bases) + 1), len(rows)]
    require(
        len(rows) <= MAX_COEFFICIENTS + 1
        and rows == list(range(1, len(rows) + 1))
        and [chain[0] for chain in saved.chains] == firsts,
        "the basis does not match its terms",
    )
    design = Design(bases, saved.chains, saved.intercept, node_from(saved.offset, inputs))
    return Basis(design, shaped(saved.centre, len(firsts)).tolist(), shaped(saved.scale, len(firsts)).tolist())
