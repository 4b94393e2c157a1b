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
from slopewise.results.saved.schema import SavedBasis, SavedCurve, Tree, require, shaped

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
            case [str() as op, *args] if len(args) == _ARITY.get(op) or (op == "add" and args):
                return Node(op, *(build(arg, depth + 1) for arg in args))
        raise ValidationError(f"{item!r:.40} is no operation of a formula")

    return build(saved, 0)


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
