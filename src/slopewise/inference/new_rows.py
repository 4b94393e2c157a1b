"""Another table's rows, read as a fit read its own."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.columns import Array, Column, Columns, find, matches
from slopewise.data.layout import Layout
from slopewise.data.tables import Piece, Table
from slopewise.data.values import to_numbers
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.solution import Solution


@contextmanager
def naming_file(data: Any) -> Iterator[None]:
    """If `data` is a file, an error names it, lest it be taken for the fitted one."""
    try:
        yield
    except InputError as error:
        if isinstance(data, str | PathLike) and (name := Path(data).name) not in str(error):
            error.args = (f"{name}: {error}",)
        raise


def name_of(column: Column) -> str:
    """An option that was given as an array is looked for under the option's name."""
    return column.bare.removeprefix("<").removesuffix(">") if column.bare.startswith("<") else column.bare


def has(table: Table, column: Column) -> bool:
    return bool(matches(table.columns, column.name) or matches(table.columns, name_of(column)))


def counterpart(table: Table, column: Column) -> str:
    """The table's column that is named like a fitted one."""
    other = find(table.columns, column.name if matches(table.columns, column.name) else name_of(column))
    check_unit(column, other)
    return other.name


def check_unit(fitted: Column, other: Column) -> None:
    if other.unit and fitted.unit and other.unit != fitted.unit:
        raise InputError(f"The fit read {fitted.name!r}, and these values are {other.name!r}. Convert them.")


def loaded(table: Table, names: Sequence[str]) -> Piece:
    piece = table.load(list(dict.fromkeys(names)), most_bytes=sys.maxsize)
    if piece is None:
        raise InputError("New rows cannot lie on a cluster. Compute them first.")
    return piece


def with_inputs(layout: Layout, table: Table, others: Sequence[str]) -> tuple[Columns, Piece]:
    """The values of each x, and the rows with these other columns."""
    names = layout.counterparts(table)
    piece = loaded(layout.as_fitted(table, names), [*names, *others])
    own = Piece({column.name: piece.values[name] for column, name in zip(layout.x, names, strict=True)}, piece.rows)
    return (layout.inputs(Table(own, layout.x))[0] if names else []), piece


def numbers(layout: Layout, column: Column, piece: Piece, name: str) -> Array:
    return np.asarray(to_numbers(piece.values[name], name, layout.codings.get(column.name), piece.rows), dtype=float)


def response(solution: Solution) -> Node:
    """What the curve is the mean of: y, a left side, or a share of trials."""
    return solution.model.left or solution.noise.response(e.data(len(solution.layout.x)))


def beyond_x(layout: Layout, expressions: Collection[Node]) -> dict[int, Column]:
    """The columns other than x that these read, by their place in the layout."""
    places = {place for expr in expressions for place in e.leaves(expr, "data")}
    return {place: layout.columns[place] for place in sorted(places) if place >= len(layout.x)}
