"""Settle what makes one curve in `fit_each`: a group of rows, a column, or both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.block import row_numbers
from slopewise.data.tables import Piece, Table, columns_of, from_columns, has_named_columns
from slopewise.data.values import as_values, to_numbers
from slopewise.errors import InputError
from slopewise.table import Column, find, free_name, matches
from slopewise.verbs.roles import names_in

CURVE = "curve"
"""The column that says which y a curve is."""
PER_ROW = ("x", "sigma", "sigma_x", "weights")
"""The options that may be arrays."""


class Curves(NamedTuple):
    table: Table
    keys: list[str]
    """The columns whose values name a curve."""
    options: dict[str, Any]
    """`x`, `y` and the uncertainties, for this table."""
    responses: Sequence[Any] = ()
    """With several y: their names, or their positions in an array. The last key counts through them."""
    stacked: bool = True
    """False if several y were too large to stack, and are still columns of their own."""


def curves_in(table: Table | None, by: Any, options: dict[str, Any], named: Sequence[str]) -> Curves:
    """`named` holds the names in the formula and in the options' expressions."""
    y = options["y"]
    if table is None and y is None:
        raise InputError("There is no data. Give a file or a frame first, or arrays as x= and y=.")
    keys = names_in(by) or []
    if by is not None and not keys:
        table, keys = table.with_arrays({"group": by}) if table else from_columns({"group": by}), ["group"]
    keys = list(dict.fromkeys(find(table.columns if table else [], key).name for key in keys))
    responses: Sequence[Any] = ()
    if has_named_columns(y):
        columns = columns_of(y)
        table = table.with_arrays(columns) if table else from_columns(columns)
        responses = list(map(str, columns))
    elif names_in(y) is None and np.ndim(y[:1] if isinstance(y, list | tuple) else y) == 2:
        return _of_matrix(table, keys, options)
    elif table and (names_in(y) or (y is None and not keys)):
        responses = _responses(table.columns, names_in(y), [*(names_in(options["x"]) or ()), *named], options["x"])
    if keys and len(responses) < 2:
        assert table is not None
        return Curves(table, keys, options | {"y": responses[0] if responses else y})
    if table is None or not responses:
        raise InputError("There is one curve here. Give by= to name the groups, or several y; or use fit.")
    return _of_columns(table, keys, options, responses, named)


def _responses(columns: Sequence[Column], names: list[str] | None, taken: Sequence[str], x: Any) -> list[str]:
    """The y columns. `A1..H12` is a run of them. Given none, they are all that follow x."""
    if names is None:
        inputs = [column for name in (*taken, *["x"] * (x is None)) for column in matches(columns, name)]
        usable = [column.name for column in columns if column.kind != "text" and column not in inputs]
        return usable if inputs or x is not None else usable[1:]
    chosen = []
    for name in names:
        if ".." not in name or matches(columns, name):
            chosen.append(find(columns, name))
            continue
        first, last = sorted(columns.index(find(columns, end)) for end in name.split("..", 1))
        chosen += columns[first : last + 1]
    return list(dict.fromkeys(column.name for column in chosen))


def _of_columns(
    table: Table, keys: list[str], options: dict[str, Any], responses: Sequence[str], named: Sequence[str]
) -> Curves:
    x = [find(table.columns, name) for name in names_in(options["x"]) or ()]
    if twice := [name for name in responses if name in (*keys, *(column.name for column in x))]:
        raise InputError(f"Column {twice[0]!r} is chosen as y and for another role. Give each column one role.")
    if own := [
        c.name for name in named for c in matches(table.columns, name, ignore_case=False) if c.name in responses
    ]:
        raise InputError(f"{own[0]!r} is one of several y. Write y for each curve's own values, or leave it out of y.")
    others = [column for column in table.columns if column.name not in responses]
    if options["x"] is not None:
        used = {*x, *(column for name in named for column in matches(others, name))}
        others = [column for column in others if column in used or column.name in keys]
    piece = table.load([*responses, *(column.name for column in others)])
    if piece is None:
        if keys:
            raise InputError(f"by cannot be combined with several y when the data is {table.streams_as}. Give one y.")
        return Curves(table, [CURVE], options, responses, stacked=False)
    ignore = options["exclude"]
    y = np.concatenate([to_numbers(piece.values[name], name, None, piece.rows, ignore) for name in responses])
    units = {find(table.columns, name).unit for name in responses}
    unit = units.pop() if len(units) == 1 else ""
    return _stacked(table, piece, others, keys, options, y, responses, f" ({unit})" if unit else "")


def _of_matrix(table: Table | None, keys: list[str], options: dict[str, Any]) -> Curves:
    if type(options["y"]).__module__.startswith("dask") or (table and table.streams_as == "on a cluster"):
        raise InputError("A 2-D y cannot be used on a cluster. Give a Dask frame, and name its y columns.")
    try:
        y: Any = np.ma.filled(np.ma.asarray(options["y"], dtype=float), np.nan)
    except (TypeError, ValueError):
        raise InputError("A 2-D y must hold numbers, in rows of equal length. Fill short curves with NaN.") from None
    table = table.with_arrays({}) if table else Table(Piece({}, range(len(y))), [])
    piece = table.load([column.name for column in table.columns])
    assert piece is not None
    if len(piece.rows) != len(y) or not y.size:
        raise InputError(f"y has shape {y.shape}, and the data has {len(piece.rows):,} rows. Give one column a curve.")
    return _stacked(table, piece, table.columns, keys, options, y.ravel("F"), range(y.shape[1]), "")


def _stacked(
    table: Table,
    piece: Piece,
    others: Sequence[Column],
    keys: list[str],
    options: dict[str, Any],
    y: Any,
    responses: Sequence[Any],
    unit: str,
) -> Curves:
    """One long table, with the curves end to end."""
    n, count = len(piece.rows), len(responses)
    index = np.tile(np.arange(n), count)
    bare = [column.bare for column in others]
    curve, response = free_name(CURVE, bare), free_name("y", bare) + unit
    values = {column.name: piece.values[column.name][index] for column in others}
    values |= {response: y, curve: np.arange(count).repeat(n)}
    options = options | {"y": response}
    for option in PER_ROW:
        value = options[option]
        if value is None or names_in(value) or isinstance(value, float) or getattr(value, "ndim", 1) == 0:
            continue
        if len(value) != n:
            hint = " Transpose y." if len(value) == count else ""
            raise InputError(
                f"{option} has {len(value):,} values, and each of the {count:,} curves in y has {n:,}. "
                f"y takes one column a curve.{hint}"
            )
        if np.ndim(value) == 1:
            options[option] = as_values(value, option)[index]
        else:
            options[option] = np.ravel(value, "F") if np.shape(value) == (n, count) else np.asarray(value)[index]
    long = table.holding(Piece(values, row_numbers(piece.rows)[index]), [*others, Column(response), Column(curve)])
    return Curves(long, [*keys, curve], options, responses)
