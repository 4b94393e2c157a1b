"""Tables of named columns, in memory or in files, behind one interface."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from slopewise.columns import Array, Column
from slopewise.data.block import PLACE_SHIFT, row_numbers
from slopewise.data.labels import labels_of
from slopewise.data.pairing import RowIndex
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

    def hash_partition(self, keys: Sequence[str], count: int) -> Iterator[tuple[int, Piece]]:
        """Share the rows among `count` buckets, so that equal keys go to the same one in any process."""
        buckets = np.zeros(len(self.rows), np.int64)
        for key in keys:
            labels = labels_of(self.values[key])
            levels = labels.levels if labels.levels.dtype == object else labels.levels + 0.0  # 1 and 1.0 hash alike
            hashes = [zlib.crc32(str(level).encode()) for level in levels.tolist()]
            buckets += labels.spread(np.array(hashes, np.int64), 0)
        buckets %= count
        order = buckets.argsort(kind="stable")
        for bucket, rows in enumerate(np.split(order, np.bincount(buckets).cumsum()[:-1])):
            if len(rows):
                yield bucket, self.take(rows)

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

    def refusal(self, what: str, remedy: str) -> InputError:
        """The error for something that needs this table loaded, when it cannot be."""
        return InputError(f"{what} when the data is {self.streams_as}. {remedy}")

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


def merge_by_name(merge: Callable[[T, T], T], a: Mapping[str, T], b: Mapping[str, T]) -> dict[str, T]:
    """The merge of results that are kept column by column."""
    return {name: merge(a[name], b[name]) for name in a}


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
