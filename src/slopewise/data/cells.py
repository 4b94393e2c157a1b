"""Bad cells in a table of many curves, where each must spoil only its own.

Such a cell is read as infinity. That reaches its curve by any route, in memory or on a cluster, and the curve is then
refused like any other with an infinite value. Its text is looked up afterwards, and only if a curve was refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from functools import partial
from operator import add, or_
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, split_unit
from slopewise.data.block import name_rows, row_numbers
from slopewise.data.frames import is_polars_series
from slopewise.data.groups import Groups
from slopewise.data.tables import Files, Piece, Table

_QUOTED = 200  # characters of a cell


class Cell(NamedTuple):
    group: tuple[Any, ...]
    """Its row's values in the columns that name groups."""
    column: str
    row: int


def tolerating(table: Table, names: Collection[str]) -> Table:
    """The table with these columns read as numbers, and their bad cells as infinity."""
    if not table.streams_as:
        names = [name for name in names if not _is_numeric(table.piece.values[name])]
    if not names:
        return table
    from slopewise.files.find.fields import Field

    if not isinstance(table, Files) and (unknown := set(names) - set(table.fields)):
        table = copy(table)
        table.fields = {**table.fields, **{n: Field(n, 0, "number", unit=split_unit(n)[1]) for n in unknown}}
    return table.with_fields(dict.fromkeys(names, Field.tolerating))


def _is_numeric(values: Any) -> bool:
    return isinstance(values, np.ndarray) or (is_polars_series(values) and values.dtype.is_numeric())


def bad_cells(table: Table, names: Collection[str], keys: Sequence[str]) -> Iterator[tuple[Cell, str]]:
    """The first bad cell of each group in each of these columns that tolerates them, and what to say about it."""
    fields = {name: field for name, field in table.fields.items() if field.tolerant and name in names}
    if not fields:
        return
    from slopewise.files.find.fields import BadCell, Field
    from slopewise.files.options import option

    cells = table.reduce([*fields, *keys], partial(_first_infinite, list(fields), keys), add)
    if not cells:
        return
    written = table.with_fields(dict.fromkeys(fields, Field.as_text))
    texts = written.reduce([*fields, *keys], partial(_texts, cells, keys), or_)
    for cell in sorted(cells, key=lambda cell: cell.row):
        try:
            fields[cell.column].read(text := texts[cell])
        except BadCell as problem:
            where = f"Column {cell.column!r} holds {text[:_QUOTED]!r} in {name_rows([cell.row], table.places)}"
            more = "" if table.places else f", or leave the row out with {option('exclude', cell.row)}"
            yield cell, f"{where}, {problem}{more}."


def _first_infinite(names: Sequence[str], keys: Sequence[str], piece: Piece) -> list[Cell]:
    rows = row_numbers(piece.rows)
    return [
        Cell(group, name, int(rows[index[0]]))
        for name in names
        for group, index in _by_group(piece, keys, np.isposinf(np.asarray(piece.values[name], float)))
    ]


def _texts(cells: Sequence[Cell], keys: Sequence[str], piece: Piece) -> dict[Cell, str]:
    """Curves that lie end to end repeat their row numbers, so it takes the group too to find a cell."""
    rows = row_numbers(piece.rows)
    groups = _by_group(piece, keys, np.isin(rows, [cell.row for cell in cells]))
    places = {(group, int(rows[i])): i for group, index in groups for i in index.tolist()}
    found = {cell: places[cell.group, cell.row] for cell in cells if (cell.group, cell.row) in places}
    return {cell: str(piece.values[cell.column][place]).strip() for cell, place in found.items()}


def _by_group(piece: Piece, keys: Sequence[str], wanted: Array) -> list[tuple[tuple[Any, ...], Array]]:
    """Each group that has a wanted row, with the positions of those rows."""
    if not len(index := np.flatnonzero(wanted)):
        return []
    if not keys:
        return [((), index)]
    groups, order, sizes = Groups.by({key: piece.values[key][index] for key in keys})
    return list(zip(groups.rows(), np.split(index[order], np.cumsum(sizes))[:-1], strict=True))
