"""Expressions and fitted shapes as plain values. A saved expression is a tree of known operations, never code."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from slopewise.models import expression as e
from slopewise.models.curve import Shape, curve_of
from slopewise.models.design import Basis, Design
from slopewise.models.expression import Node
from slopewise.models.model import MAX_COEFFICIENTS
from slopewise.models.operators import FUNCTIONS
from slopewise.models.parser import MAX_DEPTH
from slopewise.results.saved.values import count, number, numbers, require, texts, typed

_ARITY = {"neg": 1, "mul": 2, "div": 2, "pow": 2, **dict.fromkeys(FUNCTIONS, 1)}
_DEEPEST = 3 * MAX_DEPTH  # splitting a formula into its linear terms can deepen it
_MOST_NODES = 8 * MAX_COEFFICIENTS


def tree(node: Node | None) -> list[Any] | None:
    """`slope*x` is `["mul", ["param", "slope"], ["data", 0]]`."""
    if node is None:
        return None
    return [node.op, *map(tree, node.args), *([] if node.value is None else [node.value])]


def node_from(saved: Any, columns: int, params: Collection[str] = ()) -> Node:
    """The inverse of `tree`, for an expression of so many data columns and of these parameters."""
    known, size = frozenset(params), 0

    def build(item: Any, depth: int) -> Node:
        nonlocal size
        size += 1
        require(depth <= _DEEPEST and size <= _MOST_NODES, "an expression is too large")
        op, *rest = typed(item, list)
        if op == "number":
            require(math.isfinite(value := number(*rest)), "an expression holds no number where it should")
            return e.number(value)
        if op == "param":
            require(len(rest) == 1 and rest[0] in known, "an expression names an unknown parameter")
            return e.param(rest[0])
        if op == "data":
            require(count(*rest) < columns, "an expression reads a column that is not there")
            return e.data(rest[0])
        if op == "is":
            column, code = rest
            require(column[0] == "data", "a category belongs to no column")
            return Node("is", build(column, depth + 1), value=number(code))
        sound = len(rest) >= 1 if op == "add" else len(rest) == _ARITY.get(op)
        require(sound, f"{repr(op)[:40]} is no operation of a formula")
        return Node(op, *(build(arg, depth + 1) for arg in rest))

    return build(saved, 0)


def shape_state(shape: Shape) -> dict[str, Any]:
    """A linear model keeps its shifted, scaled basis: the plain coefficients of a polynomial may not carry it."""
    if not isinstance(shape, Basis):
        return {"kind": "curve", "expression": tree(shape.expr), "names": shape.names}
    design = shape.design
    return {
        "kind": "basis",
        "bases": list(map(tree, design.bases)),
        "chains": design.chains,
        "intercept": design.intercept,
        "offset": tree(design.offset),
        "centre": shape.centre,
        "scale": shape.scale,
    }


def shape_from(state: Any, inputs: int) -> Shape:
    if state["kind"] == "curve":
        names = texts(state["names"])
        return curve_of(node_from(state["expression"], inputs, names), names)
    require(state["kind"] == "basis", "the fitted shape is of no known kind")
    bases = tuple(node_from(base, inputs) for base in typed(state["bases"], list))
    chains = tuple(tuple(map(count, chain)) for chain in typed(state["chains"], list))
    rows = sorted(row for chain in chains for row in chain)
    firsts = [*range(1, len(bases) + 1), len(rows)]
    require(
        len(rows) <= MAX_COEFFICIENTS + 1
        and rows == list(range(1, len(rows) + 1))
        and [chain[0] for chain in chains] == firsts,
        "the basis does not match its terms",
    )
    design = Design(bases, chains, typed(state["intercept"], bool), node_from(state["offset"], inputs))
    return Basis(design, *(numbers(state[key], (len(chains),)).tolist() for key in ("centre", "scale")))
