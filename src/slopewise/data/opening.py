"""From whatever the caller gives as data to a `Table`."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.columns import STORED_INDEX, Array, Column, listed
from slopewise.data.frames import columns_of, is_dask, is_frame, is_pandas_series
from slopewise.data.pairing import RowIndex, check_pairing
from slopewise.data.tables import Files, Piece, Table
from slopewise.data.text import Conventions
from slopewise.data.values import as_values
from slopewise.errors import InputError


def as_table(data: Any, wanted: Sequence[str] = (), exclude: Collection[int] = (), **reading: Any) -> Table:
    """Whatever a verb takes as `data`. `wanted` and `exclude` help a file's reader; `reading` are its options."""
    scheduler = reading.pop("scheduler", None)
    if isinstance(data, str | os.PathLike):
        from slopewise.files import open_table

        data = Files(open_table(data, wanted=wanted, exclude=exclude, **reading))
        reading = {}
    conventions, others = Conventions.split_from(reading, exclude)
    unused = reading if isinstance(data, Table) else others
    if given := [name for name, value in unused.items() if value not in (None, (), [])]:
        raise InputError(f"{listed(given)} is no option for data that is not a file. Leave it out.")
    if is_dask(data):
        from slopewise.data.cluster import of_frame, of_matrix

        if is_frame(data):
            return of_frame(data[_without_index(data.columns, wanted)], scheduler, conventions)
        data = of_matrix(data, conventions)
    elif not isinstance(data, Table):
        columns = columns_of(data)
        data = from_columns({name: columns[name] for name in _without_index(columns, wanted)}, None, conventions)
    if scheduler is None:
        return data
    from slopewise.data.cluster import scheduled

    return scheduled(data, scheduler)


def from_columns(
    columns: Mapping[Any, Any],
    matrix: Array | None = None,
    conventions: Conventions = Table.conventions,
    indexes: tuple[RowIndex, ...] = (),
) -> Table:
    """`indexes` are those of the rows that these columns will stand beside."""
    if "pandas" in sys.modules:
        indexes = check_pairing(columns, indexes)
    if any(map(is_dask, columns.values())):
        from slopewise.data.cluster import of_columns

        return of_columns({str(name): column for name, column in columns.items()}, conventions)
    values = {str(name): _taken_in(given, str(name)) for name, given in columns.items()}
    rows = range(_count_rows(values))
    kinds, fields = conventions.describe(values)
    table = Table(Piece(values, rows, matrix), list(map(Column, kinds, kinds.values())))
    table.fields, table.conventions, table.indexes = fields, conventions, indexes
    return table


def with_arrays(table: Table, arrays: Mapping[str, Any], matrix: Array | None = None) -> Table:
    """The table in memory with more columns, which replace any of the same name."""
    if table.streams_as:
        piece = table.load([column.name for column in table.columns])
        if piece is None:
            remedy = "Name a column, or load the table first, as sw.read(path) does."
            raise table.refusal(f"{listed(arrays)} cannot be an array", remedy)
        table = table.holding(piece)
    added = from_columns(arrays, matrix, table.conventions, table.indexes)
    if not table.columns:
        return added
    if added.on_cluster:
        raise InputError(f"{listed(arrays)} is on a cluster, and the data is not. Compute it first.")
    values = {**table.piece.values, **added.piece.values}
    _count_rows(values)
    rows = table.piece.rows if len(values) > len(added.columns) else added.piece.rows
    columns = {column.name: column for column in (*table.columns, *added.columns)}
    both = table.holding(Piece(values, rows, matrix), list(columns.values()))
    kept = {name: field for name, field in table.fields.items() if name not in added.piece.values}
    both.fields = {**kept, **added.fields}
    both.indexes = added.indexes
    return both


def require_local(table: Table, values: Any, purpose: str, remedy: str) -> None:
    """Refuse a table, or values to go beside it, that this process cannot index."""
    if table.on_cluster or is_dask(values):
        raise InputError(f"{purpose} cannot be used on a cluster. {remedy}")


def _count_rows(columns: Mapping[str, Any]) -> int:
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        counts = listed((f"{name} has {n:,}" for n, name in lengths.items()), quote=False)
        raise InputError(f"The columns differ in length: {counts} values. Give each row a value in every column.")
    return next(iter(lengths), 0)


def _taken_in(column: Any, name: str) -> Any:
    """A pandas column waits until it is used if it is slow to convert, cannot be, or is empty."""
    if not is_pandas_series(column):
        return as_values(column, name)
    if column.dtype.kind in "Oc":
        return column
    values = as_values(column, name)
    empty = isinstance(values, np.ndarray) and np.isnan(values[:1]).any() and np.isnan(values).all()
    return column if empty else values


def _without_index(names: Iterable[Any], wanted: Sequence[str]) -> list[Any]:
    """An index that pandas stored in Parquet or Arrow is no data, unless it is asked for."""
    return [name for name in names if name in wanted or not STORED_INDEX.fullmatch(str(name))]
