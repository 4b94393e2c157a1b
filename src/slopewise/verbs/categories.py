"""Tie each `name[column]` of a formula to the levels of its column."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.columns import Column, closest, listed
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.tables import Table
from slopewise.data.written import with_labels
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.categories import indexed_in, replaced, written_out
from slopewise.models.expression import Node
from slopewise.models.model import MAX_COEFFICIENTS, Model
from slopewise.models.parser import Formula, names_of
from slopewise.models.printing import quote


def categories_named(formula: Formula, found: Mapping[str, Column], columns: Sequence[Column]) -> list[Column]:
    """The columns in square brackets. `found` holds the formula's names that are columns."""
    if formula.left is not None and indexed_in(formula.left):
        raise InputError("The left side may hold only columns. Put a parameter for each category on the right.")
    indexed = indexed_in(formula.right)
    if not indexed:
        return []
    pairs = [(node.args[0].value, node.args[1].value) for node in indexed]
    alone = names_of(replaced(formula.right, dict.fromkeys(indexed, e.ZERO)))
    for name, column in pairs:
        if name in found or name in ("x", "y"):
            raise InputError(
                f"{name!r} is a column, so it cannot stand before square brackets. For a parameter that differs "
                "between the levels of a column, write its name and then the column, as in a[group]."
            )
        if column not in found:
            close = closest(column, columns)
            hint = f"Did you mean {quote(close)}?" if close else f"The columns are {listed(c.name for c in columns)}."
            raise InputError(f"In {name}[{column}], the square brackets must hold a column. {hint}")
        if name in alone or len({found.get(other) for same, other in pairs if same == name}) > 1:
            raise InputError(
                f"{name}[{column}] has a value for each level, and {name} is also used another way. "
                f"Write {name}[{column}] each time, or give the other one its own name."
            )
    return list(dict.fromkeys(found[column] for _, column in pairs))


def as_categories(x: Sequence[Column], model: Model, others: Iterable[Node]) -> tuple[Column, ...]:
    """The inputs, with those in square brackets as labels. Neither the model nor the `others` may compute with one."""
    indexed = indexed_in(model.expr)
    if not indexed:
        return tuple(x)
    places = {node.args[1].value for node in indexed}
    rest = [replaced(model.expr, dict.fromkeys(indexed, e.ZERO)), *filter(None, [model.left, *others])]
    if both := [x[i].name for expr in rest for i in e.leaves(expr, "data") if i in places]:
        raise InputError(
            f"Column {both[0]!r} is used both as a category, in square brackets, and as a number. "
            "Add a copy of the column under another name for one of them."
        )
    return tuple(column._replace(kind="text") if i in places else column for i, column in enumerate(x))


def as_written(table: Table, x: Sequence[Column], model: Model) -> Table:
    """With the labels of the categories as the file has them, so that 01 is not 1."""
    return with_labels(table, [x[node.args[1].value].name for node in indexed_in(model.expr)])


def with_levels(model: Model, data: Rows) -> tuple[Model, Rows]:
    """The model with a parameter for each level that some row has."""
    if not indexed_in(model.expr):
        return model, data
    data = without_unused_levels(data)
    layout = data.layout
    levels = {i: layout.codings[column.name].levels for i, column in enumerate(layout.x) if column.kind == "text"}
    expr = written_out(model.expr, levels)
    params = tuple(e.leaves(expr, "param"))
    if len(params) > MAX_COEFFICIENTS:
        raise InputError(
            f"The formula has {len(params):,} parameters over all its levels; the limit is {MAX_COEFFICIENTS:,}. "
            "Let fewer differ between the levels, or use fit_each with shared."
        )
    return replace(model, expr=expr, params=params), data


def without_unused_levels(data: Rows) -> Rows:
    """Labels that occur only in rows left out are struck from the layout."""
    layout, codings = data.layout, dict(data.layout.codings)
    text = {i: column.name for i, column in enumerate(layout.x) if column.kind == "text"}
    if not text:
        return data
    used = data.reduce(partial(_codes_used, list(text)), operator.or_)
    for i, name in text.items():
        kept = tuple(level if (i, code) in used else None for code, level in enumerate(codings[name].levels))
        codings[name] = codings[name]._replace(levels=kept)
    return data.with_layout(layout._replace(codings=codings))


def _codes_used(inputs: Collection[int], block: Block) -> set[tuple[int, int]]:
    return {(i, code) for i in inputs for code in np.flatnonzero(np.bincount(block.x[i].astype(np.intp))).tolist()}
