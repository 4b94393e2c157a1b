"""Rows that belong to many curves: who belongs where, and all curves side by side in one array."""

from __future__ import annotations

import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, join
from slopewise.data.labels import labels_of
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.data.store import Store
from slopewise.data.summary import RowSummary, Rules
from slopewise.data.tables import Files, Piece, Table, join_pieces
from slopewise.data.threads import part_count
from slopewise.errors import InputError

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

_PADDING = 1.5  # groups that share an array differ in length by at most this factor
_PART_CELLS = 1 << 18  # of one column: the work that a thread takes at a time
_COPIED_CELLS = 1 << 21  # more values than this, if already in order, are read in place
_BUCKET_BYTES = 32 << 20
_MOST_BUCKET_BYTES = 160 << 20


class Groups(NamedTuple):
    """Rows sorted by their group. Rows with no label are left out."""

    keys: pl.DataFrame
    """One row a group, sorted."""
    order: Array | slice
    sizes: Array

    @classmethod
    def by(cls, columns: Mapping[str, Any]) -> Groups:
        import polars as pl

        each = {name: labels_of(values) for name, values in columns.items()}
        (codes, levels), *others = each.values()
        for more in others:
            both = np.where((codes < 0) | (more.codes < 0), np.nan, codes * len(more.levels) + more.codes)
            codes, levels = labels_of(both)
        order: Array | slice = slice(None)
        if len(codes) and (codes[0] < 0 or not (codes[1:] >= codes[:-1]).all()):
            packed = codes << 32
            packed |= np.arange(len(codes))
            packed.sort()  # several times faster than a stable argsort
            edges = packed.searchsorted(np.arange(len(levels) + 1) << 32)
            order, edges = packed[edges[0] :] & 0xFFFFFFFF, edges - edges[0]
        else:
            edges = codes.searchsorted(np.arange(len(levels) + 1))
        firsts = edges[:-1] if isinstance(order, slice) else order[edges[:-1]]
        keys = {name: labels.levels[labels.codes[firsts]] for name, labels in each.items()}
        frame = pl.DataFrame({name: key.tolist() if key.dtype == object else key for name, key in keys.items()})
        return cls(frame, order, np.diff(edges))


class Part(NamedTuple):
    """Some groups of about one length, among all groups lying end to end."""

    members: Array
    firsts: Array
    sizes: Array

    def rows(self, block: Block) -> Block:
        """A block with one row of each array for each group. Short groups repeat their last row, with weight zero."""
        n, firsts = int(self.sizes.max()), self.firsts
        even = self.sizes.min() == n
        index: Any = slice(firsts[0], firsts[-1] + n)
        if not even or index.stop - index.start != n * len(firsts):
            index = (firsts[:, None] + np.minimum(np.arange(n), self.sizes[:, None] - 1)).ravel()
        *x, y = (column[index].reshape(-1, n) for column in (*block.x, block.y))
        w, column = (None if each is None else each[index].reshape(-1, n) for each in (block.w, block.noise_column))
        if not even:
            w = (np.arange(n) < self.sizes[:, None]) * (1.0 if w is None else w)
        return Block(x, y, range(n), w=w, noise_column=column, adjust=block.adjust)


def side_by_side(sizes: Array, wanted: Array) -> Iterator[Part]:
    """The `wanted` groups, in parts that a thread takes at a time."""
    firsts = np.cumsum(sizes) - sizes
    classes = (np.log(np.maximum(sizes, 1)) / np.log(_PADDING)).astype(np.intp)
    for size_class in np.flatnonzero(np.bincount(classes[wanted])):
        members = np.flatnonzero(wanted & (classes == size_class))
        count = part_count(len(members) * int(sizes[members].max()), _PART_CELLS)
        for part in np.array_split(members, min(count, len(members))):
            yield Part(part, firsts[part], sizes[part])


class Grouped:
    """A piece of a table that holds whole groups. Their rows are not checked yet, since one may be faulty."""

    def __init__(self, like: Rows, names: Sequence[str], piece: Piece) -> None:
        self.like = like
        self.keys, order, self.sizes = Groups.by({name: piece.values[name] for name in names})
        self.ends = np.cumsum(self.sizes)
        raw = like._store.block_of(piece)
        self.unlabelled = raw.n - int(self.sizes.sum())
        self.borrowed = isinstance(order, slice) and raw.n * len(raw.columns) > _COPIED_CELLS
        """Whether these are the caller's own arrays, which may be written to later."""
        self.raw = raw if self.borrowed else raw.take(order) if isinstance(order, np.ndarray) else deepcopy(raw)

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str]) -> Grouped | None:
        """None unless they are all in memory."""
        table = rows._store.stream()
        return None if table.streams_as else cls(rows, names, table.piece)

    def rows_of(self, index: int) -> Rows:
        return self.like.holding(self.unfiltered(index))

    def unfiltered(self, index: int) -> Block:
        return self._run(index, index + 1)

    def cleaned(self) -> tuple[Block, Array, RowSummary]:
        """The rows to use, end to end, and the count in each group. A group with a faulty row has none."""
        if not len(self.sizes):
            return self.raw, self.sizes, RowSummary(0, 0)
        runs = list(self._clean(0, len(self.sizes)))
        if len(runs) == 1:
            return runs[0]
        blocks, sizes, summaries = zip(*runs, strict=True)
        return join(blocks), np.concatenate(sizes), reduce(RowSummary.merge, summaries)

    def _run(self, first: int, stop: int) -> Block:
        return self.raw.take(slice(self.ends[first] - self.sizes[first], self.ends[stop - 1]))

    def _clean(self, first: int, stop: int) -> Iterator[tuple[Block, Array, RowSummary]]:
        """Halve the groups until those that are refused stand alone."""
        rules, raw, sizes = self.like._store.rules, self._run(first, stop), self.sizes[first:stop]
        try:
            block, summary = rules.apply(raw)
        except InputError:
            if stop - first > 1:
                yield from self._clean(first, middle := (first + stop) // 2)
                yield from self._clean(middle, stop)
            else:
                yield rules.apply(raw.take(slice(0)))[0], 0 * sizes, RowSummary(0, 0)
            return
        if block.n < raw.n:
            marked = raw._replace(extra=[*raw.extra, np.arange(len(sizes)).repeat(sizes)])
            owners = rules._replace(names=[*rules.names, "group"]).apply(marked)[0].extra[-1]
            sizes = np.bincount(owners.astype(np.intp), minlength=len(sizes))
        yield block, sizes, summary


def _rows_with(key: Mapping[str, Any], piece: Piece) -> list[Piece]:
    wanted = np.ones(len(piece.rows), bool)
    for name, value in key.items():
        labels = labels_of(piece.values[name])
        wanted &= labels.spread(labels.levels == value, False)
    return [piece.take(np.flatnonzero(wanted))]


def _through_disk(table: Files, names: Sequence[str], keys: Sequence[str]) -> Iterator[Piece]:
    """A file too large for memory as pieces that hold whole groups, sorted through a temporary folder."""
    count = math.ceil(table.file.estimated_rows * (len(names) + 1) * 8 / _BUCKET_BYTES)
    with tempfile.TemporaryDirectory(prefix="slopewise-") as folder:
        for piece in table.pieces(names):
            for bucket, rows in piece.hash_partition(keys, count):
                with Path(folder, str(bucket)).open("ab") as file:
                    pickle.dump(rows, file)
                    if file.tell() > _MOST_BUCKET_BYTES:
                        raise InputError(
                            f"fit_each cannot stream a group of over {_MOST_BUCKET_BYTES >> 20} MB. Load the table "
                            "first, as sw.read(path) does, or give each group a file of its own."
                        )
        for path in Path(folder).iterdir():
            with path.open("rb") as file:
                pieces = []
                while file.peek(1):
                    pieces.append(pickle.load(file))
            yield join_pieces(pieces)


def map_groups(rows: Rows, keys: Sequence[str], task: Callable[[Grouped], T]) -> list[T]:
    """Run `task` on pieces that hold whole groups, of a table that is not in memory. It travels to workers."""
    table, store = rows._store.stream(), rows._store
    names = list(dict.fromkeys([*store.layout.names, *keys]))
    on_piece = partial(_on_piece, without_table(rows), keys, task)
    if isinstance(table, Files):
        return list(map(on_piece, _through_disk(table, names, keys)))
    return table.by_groups(names, keys, on_piece)  # type: ignore[attr-defined]


def without_table(rows: Rows) -> Rows:
    """Only the layout and the rules, by which a worker reads its own pieces."""
    bare = Store(None, rows._store.layout, rows._store.rules)
    bare.provenance = rows._store.provenance
    return Rows(bare, rows.layout)


def _on_piece(rows: Rows, keys: Sequence[str], task: Callable[[Grouped], T], piece: Piece) -> T:
    return task(Grouped(rows, keys, piece))


def one_group(rows: Rows, key: Mapping[str, Any]) -> Rows:
    """Its rows, read again."""
    names = list(dict.fromkeys([*rows._store.layout.names, *key]))
    pieces = rows._store.stream().reduce(names, partial(_rows_with, key), add)
    return Grouped(rows, list(key), join_pieces(pieces)).rows_of(0)


def refuse_unloaded(table: Table | Rows, option: str) -> NoReturn:
    table = table._store.stream() if isinstance(table, Rows) else table
    where = table.streams_as if table.on_cluster else "a file too large for memory"
    raise InputError(f"{option} cannot be used when the data is {where}. Load the table first, or leave {option} out.")


def ends_of_x(rows: Rows) -> Array:
    """Values that include the lowest and the highest, found without checking the rows."""
    store = rows._store
    return np.array(store.stream().reduce(store.layout.names, partial(_ends, store.layout, store.rules), add))


def _ends(layout: Layout, rules: Rules, piece: Piece) -> list[float]:
    block, (low, high) = layout.block(piece, ignore=rules.exclude), rules.x_range or (-np.inf, np.inf)
    x = np.asarray(block.x[0], float)
    used = np.isfinite(x) & np.isfinite(block.y) & (low <= x) & (x <= high)
    used &= ~np.isin(block.rows, rules.exclude) if rules.exclude else True
    x = x if used.all() else x[used]
    return [x.min(), x.max()] if len(x) else []
