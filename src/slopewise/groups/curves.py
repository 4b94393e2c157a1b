"""Settle what makes one curve in `fit_each`: a group of rows, a column, or both."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Column, find, free_name, listed, matches
from slopewise.data.block import EVERY_ROW, row_numbers
from slopewise.data.cells import tolerating
from slopewise.data.frames import columns_of, has_named_columns, is_dask
from slopewise.data.labels import labels_of
from slopewise.data.opening import require_local, with_arrays
from slopewise.data.pairing import check_pairing
from slopewise.data.tables import Piece, Table
from slopewise.data.values import as_matrix, as_values, is_text, to_numbers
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
    wide: Table | None = None
    """The table in which the responses are columns, if there is one."""
    passed_over: tuple[str, ...] = ()
    """Columns of text that were not taken as curves."""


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
    labels: tuple[str, ...] = ()
    if has_named_columns(y):
        columns = columns_of(y)
        table = with_arrays(table, columns)
        responses = list(map(str, columns))
    elif names_in(y) is None and np.ndim(y[:1] if isinstance(y, list | tuple) else y) == 2:
        return _of_matrix(table, keys, spec, named)
    elif table.columns and (names := names_in(y)):
        responses = _named(table.columns, names)
    elif y is None and not keys:
        responses, labels = _all_but_x(table, spec, named)
    elif keys and not (y is None or names_in(y) or is_dask(y)) and is_text(as_values(y, "y")):
        responses = [free_name("y", [column.name for column in table.columns])]
        table = with_arrays(table, {responses[0]: y})
    if keys and len(responses) < 2:
        table = tolerating(table, _of_one_group(table.columns, keys, spec, responses))
        return Curves(spec._replace(data=table, y=responses[0] if responses else y), keys)
    if not responses:
        raise InputError("There is one curve here. Give by= to name the groups, or several y; or use fit.")
    readings = [c.name for c in table.columns if c.name in responses and c.kind in ("number", "text")]
    table = tolerating(table, readings)
    return _of_columns(table, keys, spec, responses, named)._replace(wide=table, passed_over=labels)


def _of_one_group(columns: Sequence[Column], keys: Sequence[str], spec: Spec, y: Sequence[str]) -> list[str]:
    """The columns of a long table in which a bad cell spoils its own group.

    Under `x_range` these do not include x, whose bad cell would pass for a row out of range.
    """
    own = [c.name for c in columns if c.name not in keys and (c.kind == "number" or (c.kind == "text" and c.name in y))]
    if spec.x_range is None:
        return own
    x = [find(columns, name).name for name in names_in(spec.x) or ()]
    return [name for name in own if name in y or (x and name not in x)]


def _named(columns: Sequence[Column], names: Sequence[str]) -> list[str]:
    """The y columns. `A1..H12` is a run of them."""
    chosen = []
    for name in names:
        if ".." not in name or matches(columns, name):
            chosen.append(find(columns, name))
            continue
        first, last = sorted(columns.index(find(columns, end)) for end in name.split("..", 1))
        chosen += columns[first : last + 1]
    return list(dict.fromkeys(column.name for column in chosen))


def _all_but_x(table: Table, spec: Spec, named: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """The columns that are curves, and those that are labels.

    Unless it is chosen, named x or named in the formula, x is the first column. The weights cannot choose it.
    """
    columns = table.columns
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
    curves = [name for name in numeric if name not in taken]
    texts = [c.name for c in columns if c.kind == "text" and c.name not in taken and c.name not in uncertainties]
    if not (curves and texts):
        return curves, ()
    spoilt, labels = _spoilt_or_labels(table, texts, curves)
    return [column.name for column in columns if column.name in {*curves, *spoilt}], tuple(labels)


def _spoilt_or_labels(table: Table, texts: Sequence[str], curves: Sequence[str]) -> tuple[list[str], list[str]]:
    """A column of text is a spoilt curve if it lies among the curves, is named like one, or follows them with a number.

    An empty one is neither.
    """
    places = {column.name: place for place, column in enumerate(table.columns)}
    patterns = set(map(_pattern, curves))
    spoilt, labels = [], []
    for name in texts:
        rows = (piece := table.head([name])).rows
        if not len(labels_of(values := piece.values[name]).levels):
            continue
        after_first, before_last = places[name] > places[curves[0]], places[name] < places[curves[-1]]
        has_number = is_text(values) and np.isfinite(to_numbers(values, name, None, rows, EVERY_ROW)).any()
        if _pattern(name) in patterns or (after_first and (before_last or has_number)):
            spoilt.append(name)
        else:
            labels.append(name)
    return spoilt, labels


def _pattern(name: str) -> str:
    """The same for A1 and H12, and for `well 3` and `well 10`."""
    return re.sub(r"(?:\b[A-Za-z])?\d+", "0", name)


def _of_columns(table: Table, keys: list[str], spec: Spec, responses: Sequence[str], named: Sequence[str]) -> Curves:
    x = [find(table.columns, name) for name in names_in(spec.x) or ()]
    if twice := [name for name in responses if name in (*keys, *(column.name for column in x))]:
        raise InputError(f"Column {twice[0]!r} is chosen as y and for another role. Give each column one role.")
    if own := [
        c.name for name in named for c in matches(table.columns, name, ignore_case=False) if c.name in responses
    ]:
        raise InputError(f"{own[0]!r} is one of several y. Write y for each curve's own values, or leave it out of y.")
    others = [column for column in _needed(table, keys, spec.x, named) if column.name not in responses]
    if spec.x is None and spec.model != "linear":  # which takes every other column as an x
        others = _without_other_curves(others, responses, [*keys, *named])
    piece = table.load([*responses, *(column.name for column in others)])
    if piece is None:
        if keys:
            raise table.refusal("by cannot be combined with several y", "Give one y.")
        inputs = [column.name for column in others if column.kind != "text"]
        only_x = inputs[0] if spec.x is None and len(inputs) == 1 else spec.x
        return Curves(spec._replace(data=table, x=only_x), [CURVE], responses, stacked=False)
    ignore = spec.exclude
    y = np.concatenate([to_numbers(piece.values[name], name, None, piece.rows, ignore) for name in responses])
    units = {find(table.columns, name).unit for name in responses}
    unit = units.pop() if len(units) == 1 else ""
    return _stacked(table, piece, others, keys, spec, y, responses, f" ({unit})" if unit else "")


def _without_other_curves(others: list[Column], responses: Sequence[str], named: Sequence[str]) -> list[Column]:
    """Columns that are numbered like the chosen curves are curves too, provided that another column can be x."""
    series = set(map(_series, responses))
    used = {column for name in named for column in matches(others, name)}
    kept = [column for column in others if column in used or _series(column.name) not in series]
    return kept if any(column.kind != "text" for column in kept) else others


def _series(name: str) -> str:
    """Like `_pattern`, but only a plate's row letters are alike, so that x1 and t1 differ from y1."""
    return re.sub(r"(?:\b[A-P])?\d+", "0", name)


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
    curves = _stacked(table, piece, others, keys, spec, y.ravel("F"), range(y.shape[1]), "")
    return curves._replace(spec=curves.spec._replace(data=tolerating(curves.spec.data, [curves.spec.y])))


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
