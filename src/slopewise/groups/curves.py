"""Settle what makes one curve in `fit_each`: a group of rows, a column, or both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Column, find, free_name, listed, matches
from slopewise.data.block import row_numbers
from slopewise.data.frames import columns_of, has_named_columns
from slopewise.data.opening import require_local, with_arrays
from slopewise.data.pairing import check_pairing
from slopewise.data.tables import Piece, Table
from slopewise.data.values import as_matrix, as_values, to_numbers
from slopewise.data.written import with_labels
from slopewise.errors import InputError
from slopewise.noise.kinds import PER_ROW
from slopewise.verbs.roles import mentioned_by, names_in
from slopewise.verbs.spec import Spec

CURVE = "curve"
"""The column that says which y a curve is."""
_MAY_BE_ARRAYS = ("x", *PER_ROW)


class Curves(NamedTuple):
    spec: Spec
    """With one table as its data, and x, y and the uncertainties to suit."""
    keys: list[str]
    """The columns whose values name a curve."""
    responses: Sequence[Any] = ()
    """With several y: their names, or their positions in an array. The last key counts through them."""
    stacked: bool = True
    """False if several y were too large to stack, and are still columns of their own."""


def curves_in(spec: Spec, by: Any, named: Sequence[str]) -> Curves:
    """`named` holds the names in the formula and in the options' expressions. The table may have no columns yet."""
    table, y = spec.data, spec.y
    if not table.columns and y is None:
        raise InputError("There is no data. Give a file or a frame first, or arrays as x= and y=.")
    check_pairing({"y": y, "by": by, "x": spec.x, **spec.per_row}, table.indexes)
    keys = names_in(by) or []
    if by is not None and not keys:
        table, keys = with_arrays(table, {"group": by}), ["group"]
    keys = list(dict.fromkeys(find(table.columns, key).name for key in keys))
    table = with_labels(table, keys)
    responses: Sequence[Any] = ()
    if has_named_columns(y):
        columns = columns_of(y)
        table = with_arrays(table, columns)
        responses = list(map(str, columns))
    elif names_in(y) is None and np.ndim(y[:1] if isinstance(y, list | tuple) else y) == 2:
        return _of_matrix(table, keys, spec, named)
    elif table.columns and (names_in(y) or (y is None and not keys)):
        responses = _responses(table.columns, spec, named)
    if keys and len(responses) < 2:
        return Curves(spec._replace(data=table, y=responses[0] if responses else y), keys)
    if not responses:
        raise InputError("There is one curve here. Give by= to name the groups, or several y; or use fit.")
    return _of_columns(table, keys, spec, responses, named)


def _responses(columns: Sequence[Column], spec: Spec, named: Sequence[str]) -> list[str]:
    """The y columns. `A1..H12` is a run of them. Given none, they are all that follow x."""
    if (names := names_in(spec.y)) is None:
        return _all_but_x(columns, spec, named)
    chosen = []
    for name in names:
        if ".." not in name or matches(columns, name):
            chosen.append(find(columns, name))
            continue
        first, last = sorted(columns.index(find(columns, end)) for end in name.split("..", 1))
        chosen += columns[first : last + 1]
    return list(dict.fromkeys(column.name for column in chosen))


def _all_but_x(columns: Sequence[Column], spec: Spec, named: Sequence[str]) -> list[str]:
    """Unless it is chosen, named x or named in the formula, x is the first column. The weights cannot choose it."""
    x_names = ["x"] if spec.x is None else names_in(spec.x) or []
    inputs = {column.name for name in (*x_names, *spec.mentioned) for column in matches(columns, name)}
    uncertainties, in_doubt = mentioned_by(spec.per_row, columns)
    numeric = [column.name for column in columns if column.kind != "text" and column.name not in uncertainties]
    if spec.x is None and not inputs:
        inputs = set(numeric[:1])
        if unclear := [name for name in in_doubt if name not in inputs]:
            raise InputError(
                f"The uncertainties or weights use {listed(unclear)}, which may be x, a curve or neither. Name x and y."
            )
    taken = inputs | {column.name for name in named for column in matches(columns, name)}
    return [name for name in numeric if name not in taken]


def _of_columns(table: Table, keys: list[str], spec: Spec, responses: Sequence[str], named: Sequence[str]) -> Curves:
    x = [find(table.columns, name) for name in names_in(spec.x) or ()]
    if twice := [name for name in responses if name in (*keys, *(column.name for column in x))]:
        raise InputError(f"Column {twice[0]!r} is chosen as y and for another role. Give each column one role.")
    if own := [
        c.name for name in named for c in matches(table.columns, name, ignore_case=False) if c.name in responses
    ]:
        raise InputError(f"{own[0]!r} is one of several y. Write y for each curve's own values, or leave it out of y.")
    others = [column for column in _needed(table, keys, spec.x, named) if column.name not in responses]
    piece = table.load([*responses, *(column.name for column in others)])
    if piece is None:
        if keys:
            raise table.refusal("by cannot be combined with several y", "Give one y.")
        return Curves(spec._replace(data=table), [CURVE], responses, stacked=False)
    ignore = spec.exclude
    y = np.concatenate([to_numbers(piece.values[name], name, None, piece.rows, ignore) for name in responses])
    units = {find(table.columns, name).unit for name in responses}
    unit = units.pop() if len(units) == 1 else ""
    return _stacked(table, piece, others, keys, spec, y, responses, f" ({unit})" if unit else "")


def _needed(table: Table, keys: Sequence[str], x: Any, named: Sequence[str]) -> Sequence[Column]:
    """The columns that each curve may use: all of them, while x is still to be chosen."""
    if x is None:
        return table.columns
    used = {find(table.columns, name) for name in names_in(x) or ()}
    used |= {column for name in named for column in matches(table.columns, name)}
    return [column for column in table.columns if column in used or column.name in keys]


def _of_matrix(table: Table, keys: list[str], spec: Spec, named: Sequence[str]) -> Curves:
    require_local(table, spec.y, "A 2-D y", "Give a Dask frame, and name its y columns.")
    try:
        y = as_matrix(spec.y)
    except ValueError:
        raise InputError("A 2-D y must hold numbers, in rows of equal length. Fill short curves with NaN.") from None
    others = _needed(table, keys, spec.x, named)
    piece = Piece({}, range(len(y)))
    if table.columns:
        table = with_arrays(table, {})
        piece = table.head([column.name for column in others])
    if len(piece.rows) != len(y) or not y.size:
        raise InputError(f"y has shape {y.shape}, and the data has {len(piece.rows):,} rows. Give one column a curve.")
    return _stacked(table, piece, others, keys, spec, y.ravel("F"), range(y.shape[1]), "")


def _stacked(
    table: Table,
    piece: Piece,
    others: Sequence[Column],
    keys: list[str],
    spec: Spec,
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
    values[curve] = np.arange(count).repeat(n)
    repeated: dict[str, Any] = {}
    for option in _MAY_BE_ARRAYS:
        value = getattr(spec, option)
        if value is None or names_in(value) or isinstance(value, float) or getattr(value, "ndim", 1) == 0:
            continue
        if has_named_columns(value) and option == "x":
            repeated[option] = {k: _repeated(v, str(k), index, count) for k, v in columns_of(value).items()}
        else:
            repeated[option] = _repeated(value, option, index, count)
    long = table.holding(Piece(values, row_numbers(piece.rows)[index]), [*others, Column(curve)])
    return Curves(
        spec._replace(data=with_arrays(long, {response: y}), y=response, **repeated), [*keys, curve], responses
    )


def _repeated(values: Any, name: str, index: Array, count: int) -> Any:
    """A value for each row of the long table, from one for each row of y or for each of its cells."""
    n = len(index) // count
    if len(values) != n:
        hint = " Transpose y." if len(values) == count else ""
        raise InputError(
            f"{name} has {len(values):,} values, and each of the {count:,} curves in y has {n:,}. "
            f"y takes one column a curve.{hint}"
        )
    if np.ndim(values) == 1:
        return as_values(values, name)[index]
    matrix = as_matrix(values)
    return matrix.ravel("F") if matrix.shape == (n, count) else matrix[index]
