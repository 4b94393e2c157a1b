"""Tables of named columns, in memory or in files, behind one interface."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from slopewise.columns import Array, Column, listed
from slopewise.data.block import PLACE_SHIFT, row_numbers
from slopewise.data.pairing import RowIndex, check_pairing
from slopewise.data.progress import progress
from slopewise.data.text import Conventions
from slopewise.data.values import as_values
from slopewise.errors import InputError

if TYPE_CHECKING:
    from slopewise.files import Chunk, FileTable
    from slopewise.files.find.fields import Changes, Field

T = TypeVar("T")
LOAD_BYTES = 128 << 20
"""A file whose used columns take more than this is streamed."""


class Piece(NamedTuple):
    """Some rows of some columns, each a NumPy array or a Polars series."""

    values: Mapping[str, Any]
    rows: range | Array
    matrix: Array | None = None
    """The columns x1, x2, ... as they were given in one array, which BLAS can read in place."""

    def take(self, index: Array) -> Piece:
        return Piece({name: values[index] for name, values in self.values.items()}, row_numbers(self.rows)[index])

    def read(self, fields: Mapping[str, Field], conventions: Conventions) -> Piece:
        """With text read and missing values blanked."""
        read = {k: conventions.read(v, fields[k], self.rows) for k, v in self.values.items() if k in fields}
        return Piece({**self.values, **read}, self.rows, None if "missing" in conventions.reading else self.matrix)


class Table:
    """Columns in memory. Tables that stream override `load`, `reduce` and `pieces`."""

    paths: tuple[Path, ...] = ()
    places: Sequence[str] = ()
    description = ""
    streams_as = ""
    """What to call this table in a refusal, if it may be too large to load."""
    on_cluster = False
    untyped = False
    """Whether only the look of its cells tells numbers from labels."""
    fields: Mapping[str, Field] = {}
    """How to read the columns that need it."""
    conventions = Conventions()
    indexes: tuple[RowIndex, ...] = ()

    def __init__(self, piece: Piece, columns: Sequence[Column]) -> None:
        self.piece, self.columns = piece, columns

    def load(self, names: Sequence[str], most_bytes: int | None = None) -> Piece | None:
        """Every row at once, or None if that would take too much memory."""
        return next(self.pieces(names))

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        values, rows, matrix = self.piece
        piece = Piece({name: as_values(values[name], name) for name in names}, rows, matrix)
        yield piece.read(self.fields, self.conventions) if self.fields else piece

    def head(self, names: Sequence[str]) -> Piece:
        """Some first rows."""
        return next(self.pieces(names))

    def reduce(self, names: Sequence[str], task: Callable[[Piece], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, map(task, self.pieces(names)))

    def changed(self) -> bool:
        return False

    def with_fields(self, changes: Changes) -> Table:
        """The same rows, with some columns read in another way."""
        new = {name: changes[name](field) for name, field in self.fields.items() if name in changes}
        twin = copy(self)
        twin.fields = {**self.fields, **new}
        twin.columns = [c._replace(kind=new[c.name].kind) if c.name in new else c for c in self.columns]
        return twin

    def with_arrays(self, arrays: Mapping[str, Any], matrix: Array | None = None) -> Table:
        """This table with more columns, which replace any of the same name."""
        if self.streams_as:
            raise InputError(
                f"{listed(arrays)} cannot be an array when the data is {self.streams_as}. Name a column, "
                "or load the table first, as sw.read(path) does."
            )
        added = from_columns(arrays, matrix, self.conventions, self.indexes)
        if not self.columns:
            return added
        if added.streams_as:
            raise InputError(f"{listed(arrays)} is on a cluster, and the data is not. Compute it first.")
        values = {**self.piece.values, **added.piece.values}
        _count_rows(values)
        rows = self.piece.rows if len(values) > len(added.columns) else added.piece.rows
        columns = {column.name: column for column in (*self.columns, *added.columns)}
        table = self.holding(Piece(values, rows, matrix), list(columns.values()))
        table.fields = {k: field for k, field in self.fields.items() if k not in added.piece.values} | {**added.fields}
        table.indexes = added.indexes
        return table

    def holding(self, piece: Piece, columns: Sequence[Column] | None = None) -> Table:
        """A table in memory that remembers where this one came from."""
        table = Table(piece, self.columns if columns is None else columns)
        table.paths, table.places, table.description = self.paths, self.places, self.description
        table.fields, table.conventions = self.fields, self.conventions
        return table


class Files(Table):
    streams_as = "a file"

    def __init__(self, file: FileTable) -> None:
        self.file, self.columns, self.paths = file, file.columns, file.paths
        self.places, self.untyped = file.places, file.untyped

    @property
    def fields(self) -> Mapping[str, Field]:  # type: ignore[override]
        return self.file.fields

    def with_fields(self, changes: Changes) -> Files:
        return Files(self.file.with_fields(changes))

    @property
    def description(self) -> str:  # type: ignore[override]
        return self.file.description

    def load(self, names: Sequence[str], most_bytes: int | None = None) -> Piece | None:
        if self.file.estimated_rows * len(names) * 8 > (most_bytes or LOAD_BYTES):
            return None
        return join_pieces(list(self.pieces(names)))

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        empty = True
        with progress("Reading", self.file.estimated_rows) as advance:
            for chunk in self.file.chunks(names):
                empty = False
                yield piece_of(chunk, self.places)
                advance(len(chunk.rows))
        if empty:
            raise InputError("The file has no rows of data. Check the file, or choose the table with cells.")

    def changed(self) -> bool:
        return self.file.changed()

    def with_arrays(self, arrays: Mapping[str, Any], matrix: Array | None = None) -> Table:
        piece = self.load([column.name for column in self.columns])
        if piece is None:
            return super().with_arrays(arrays)
        return self.holding(piece).with_arrays(arrays, matrix)


def join_pieces(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    import polars as pl

    spans = [piece.rows for piece in pieces if isinstance(piece.rows, range)]
    if len(spans) == len(pieces) and all(a.stop == b.start for a, b in pairwise(spans)):
        rows: range | Array = range(spans[0].start, spans[-1].stop)
    else:
        rows = np.concatenate([row_numbers(piece.rows) for piece in pieces])
    values = {}
    for name in pieces[0].values:
        each = [piece.values[name] for piece in pieces]
        arrays = all(isinstance(part, np.ndarray) for part in each)
        values[name] = np.concatenate(each) if arrays else pl.concat(map(pl.Series, each), how="vertical")
    return Piece(values, rows)


def piece_of(chunk: Chunk, places: Sequence[str]) -> Piece:
    rows = row_numbers(chunk.rows) + (places.index(chunk.file) << PLACE_SHIFT) if places else chunk.rows
    return Piece(chunk.values, rows)


def from_columns(
    columns: Mapping[Any, Any],
    matrix: Array | None = None,
    conventions: Conventions = Table.conventions,
    indexes: tuple[RowIndex, ...] = (),
) -> Table:
    """`indexes` are those of the rows that these columns will stand beside."""
    if "pandas" in sys.modules:
        indexes = check_pairing(columns, indexes)
    if "dask" in sys.modules and any(type(column).__module__.startswith("dask") for column in columns.values()):
        from slopewise.data.cluster import of_columns

        return of_columns({str(name): column for name, column in columns.items()}, conventions)
    values = {str(name): _taken_in(given, str(name)) for name, given in columns.items()}
    rows = range(_count_rows(values))
    kinds, fields = conventions.describe(values)
    table = Table(Piece(values, rows, matrix), list(map(Column, kinds, kinds.values())))
    table.fields, table.conventions, table.indexes = fields, conventions, indexes
    return table


def _count_rows(columns: Mapping[str, Any]) -> int:
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        counts = listed((f"{name} has {n:,}" for n, name in lengths.items()), quote=False)
        raise InputError(f"The columns differ in length: {counts} values. Give each row a value in every column.")
    return next(iter(lengths), 0)


def _taken_in(column: Any, name: str) -> Any:
    """A pandas column waits until it is used if it is slow to convert, cannot be, or is empty."""
    if not (hasattr(column, "iloc") and column.ndim == 1):
        return as_values(column, name)
    if column.dtype.kind in "Oc":
        return column
    values = as_values(column, name)
    empty = isinstance(values, np.ndarray) and np.isnan(values[:1]).any() and np.isnan(values).all()
    return column if empty else values


def check_reading(reading: Mapping[str, Any]) -> None:
    """The verbs take the reader's options as further keywords, and no others."""
    if reading:
        from slopewise.files import Reading

        if unknown := set(reading) - {"scheduler", *Reading.__annotations__}:
            raise TypeError(f"unexpected keyword argument {listed(sorted(unknown))}")


def as_table(data: Any, wanted: Sequence[str] = (), exclude: Collection[int] = (), **reading: Any) -> Table:
    """Whatever a verb takes as `data`. `wanted` and `exclude` help a file's reader; `reading` are its options."""
    check_reading(reading)
    scheduler = reading.pop("scheduler", None)
    if isinstance(data, str | os.PathLike):
        from slopewise.files import open_table

        data, reading = Files(open_table(data, wanted=wanted, exclude=exclude, **reading)), {}
    conventions, others = Conventions.split_from(reading, exclude)
    unused = reading if isinstance(data, Table) else others
    if given := [name for name, value in unused.items() if value not in (None, (), [])]:
        raise InputError(f"{listed(given)} is no option for data that is not a file. Leave it out.")
    if scheduler is not None or type(data).__module__.startswith("dask"):
        from slopewise.data.cluster import on_cluster

        return on_cluster(data, scheduler, conventions, wanted)
    if isinstance(data, Table):
        return data
    columns = columns_of(data)
    return from_columns({name: columns[name] for name in without_index(columns, wanted)}, None, conventions)


def without_index(names: Iterable[Any], wanted: Sequence[str] = ()) -> list[Any]:
    """An index that pandas stored in Parquet or Arrow is no data, unless it is asked for."""
    return [name for name in names if name in wanted or not _is_stored_index(str(name))]


def _is_stored_index(name: str) -> bool:
    if not name.startswith("__"):  # which spares most fits the import
        return False
    from slopewise.files.find.words import STORED_INDEX

    return bool(STORED_INDEX.fullmatch(name))


def has_named_columns(data: Any) -> bool:
    return (hasattr(data, "columns") and getattr(data, "ndim", 2) == 2) or isinstance(data, Mapping)


def columns_of(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, Mapping):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if hasattr(data, "collect_schema"):
        return (data.collect() if hasattr(data, "collect") else data).to_dict()
    if hasattr(data, "columns") and hasattr(data, "items"):
        if len(set(map(str, data.columns))) < len(data.columns):
            raise InputError(f"Some of the columns {listed(data.columns)} share a name. Rename them.")
        return dict(data.items())
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import polars as pl

        return pl.DataFrame(data).to_dict()
    raise InputError(
        f"The data must be a path, a data frame or a dict of columns, not a {type(data).__name__}. "
        "Give arrays by name: fit(x=..., y=...)."
    )
