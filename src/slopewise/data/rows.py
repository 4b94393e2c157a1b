"""The rows of a fit. Memory, a stream and a cluster differ only in who runs `reduce`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import TypeVar

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.data.block import EVERY_ROW, Block, join, spread_over
from slopewise.data.layout import Layout
from slopewise.data.store import Changes, Provenance, Store, no_rows, through
from slopewise.data.summary import RowSummary, Rules, runs_of, sample_size
from slopewise.data.tables import Piece, Table
from slopewise.errors import InputError

T = TypeVar("T")

_KEEP_CELLS = 1 << 18  # up to this many values are copied and kept whole; of more, a sample is kept
_LEAST_USABLE = 0.25  # of the rows picked for a sample: if the rules leave fewer, a pass finds the sample


class Rows:
    """`reduce` and `blocks` reach every row. `summary` and `sample` are set by the first pass that needs them."""

    def __init__(self, store: Store, layout: Layout) -> None:
        self._store, self.layout = store, layout
        self._later: Changes = ()
        self._sample: Block | None = None

    @classmethod
    def open(cls, table: Table, layout: Layout, rules: Rules, piece: Piece | None) -> Rows:
        """`piece` is the whole table, if it could be loaded."""
        rows = cls(Store(table, layout, rules), layout)
        return rows if piece is None else rows.holding(rows._store.block_of(piece))

    @classmethod
    def unchecked(cls, table: Table, layout: Layout, rules: Rules, piece: Piece | None) -> Rows:
        """For groups, where a fault in one must not stop the others."""
        return cls(Store(table if piece is None else table.holding(piece), layout, rules), layout)

    @classmethod
    def of(
        cls, block: Block, layout: Layout, summary: RowSummary | None = None, provenance: Provenance | None = None
    ) -> Rows:
        """Rows that are ready to use. A summary of more rows than these makes them a sample of rows that are gone."""
        store = Store(None, layout, Rules(()))
        store.keep(block, summary or RowSummary(block.n, block.n))
        store.provenance = provenance or store.provenance
        return cls(store, layout)

    @classmethod
    def of_ranges(
        cls, ranges: Array, layout: Layout, summary: RowSummary, provenance: Provenance, sampled: bool
    ) -> Rows:
        """Rows whose values are gone. Two stand-ins, at the ends of each x, make up the sample."""
        rows = cls.of(Block(ranges, np.zeros(2), range(2)), layout, summary, provenance)
        rows._store.whole = None
        rows._store.has_values = False
        rows._store.was_sampled = sampled
        return rows

    def holding(self, raw: Block) -> Rows:
        """Other raw rows, read by the same layout and rules."""
        old = self._store
        store = Store(old.table, old.layout, old.rules, raw)
        store.provenance = old.provenance
        if raw.n * len(store.rules.names) <= _KEEP_CELLS:
            own, k = np.array(raw.columns, dtype=float), len(raw.x)
            block = Block(own[:k], own[k], raw.rows, [own[i] for i in range(k + 1, len(own))], places=raw.places)
            finite = np.count_nonzero(np.isfinite(own)) == own.size
            if finite and store.rules.plain:
                store.keep(block, RowSummary(raw.n, raw.n))
            else:
                store.keep(*store.rules.apply(block, finite))
        return Rows(store, self.layout)

    def detached(self) -> Rows:
        """With only the rows that are kept, and no link to the arrays, file or cluster that they came from."""
        if self._store.table is None and self._store.raw is None and not self._later:
            return self
        both = self.sample_and_extremes
        extremes = both.take(slice(self.sample.n, None)) if self.is_sampled else None
        summary = self.summary._replace(sample=None, keys=None, extremes=extremes, runs=None)
        return Rows.of(self.sample, self.layout, summary, self.provenance)

    def with_layout(self, layout: Layout) -> Rows:
        """The same rows, as results are to see them: under other names, or without labels that no row used has."""
        twin = copy(self)
        twin.layout = layout
        return twin

    @property
    def provenance(self) -> Provenance:
        table = self._store.table
        return (
            Provenance(table.paths, table.description, table.places, table.columns) if table else self._store.provenance
        )

    @property
    def is_sampled(self) -> bool:
        """Whether there are too many rows for `sample` to hold them all."""
        return self._store.whole is None and self._store.was_sampled

    @property
    def has_values(self) -> bool:
        """False if only the ranges of x are known."""
        return self._store.has_values

    @property
    def is_borrowed(self) -> bool:
        """Whether passes read the caller's own arrays, which may have been written to since."""
        return self._store.raw is not None

    @property
    def in_fixed_order(self) -> bool:
        """Whether the rows can only be shuffled within each block."""
        return self._store.raw is None and self._store.whole is None

    def in_memory(self, purpose: str, remedy: str) -> Block:
        """Every row at once, or an error that names the `purpose`."""
        if self._store.whole is not None:
            return self.sample
        if self._store.raw is None:
            self._store.stream()
            raise InputError(f"{purpose} the rows in memory, and these are streamed. {remedy}")
        return join(list(self.blocks()))

    def without_rereading(self) -> Rows:
        """Every row if no file need be read for them, and else the sample and the extremes."""
        return Rows.of(self.sample_and_extremes, self.layout) if self.in_fixed_order else self

    def require_one_process(self, purpose: str, remedy: str) -> None:
        if self._store.table is not None and self._store.table.on_cluster:
            raise InputError(f"{purpose} cannot run on a cluster: {remedy}")

    def every(self, stride: int, more_than: int) -> Rows | None:
        """One row in `stride`, if that many can be had without a pass."""
        raw = self._store.raw
        if raw is None or raw.n <= stride * more_than:
            return None
        return self.holding(raw.take(slice(None, None, stride)))

    def as_given(self) -> Block | None:
        """The caller's own arrays, if they hold just these rows and values."""
        store = self._store
        return store.raw if store.rules.plain and self.summary.all_used else None

    def unfiltered(self) -> Block | None:
        """Every row, those skipped or left out too, if the table can be loaded."""
        piece = self._store.stream().load(self._store.layout.names)
        return None if piece is None else self._store.block_of(piece)

    def first_complete(self) -> Block:
        """Some first rows that lack no value, without a check of the others."""
        store = self._store
        rows = store.layout.block(store.stream().head(store.layout.names), store.provenance.places, EVERY_ROW)
        rows = Block(np.array(rows.x, dtype=float), np.asarray(rows.y, dtype=float), rows.rows)
        return rows.take(np.isfinite(rows.columns).all(axis=0))

    def shuffled(self, order: Callable[[Block], Iterable[Array]]) -> Iterator[Block]:
        """Every row once, by the runs of positions that `order` gives for each block that can be held."""
        store, clean = self._store, self.summary.all_used
        for rows in self.blocks() if store.raw is None else [store.raw]:
            for index in order(rows):
                block = rows._replace(x=()).take(index)._replace(x=_gathered(rows.x, index))
                yield block if store.raw is None else store.rules.apply(block, clean)[0]

    @property
    def summary(self) -> RowSummary:
        if self._store.summary is None:
            self.scan()
        assert self._store.summary is not None
        return self._store.summary

    @property
    def sample(self) -> Block:
        """An own copy of every row or, when they are many, of a fair sample."""
        store = self._store
        if store.sample is None and store.raw is not None:
            wanted = sample_size(store.raw)
            quick, _ = store.rules.apply(store.raw.take(spread_over(store.raw.n, wanted)))
            store.sample = quick if quick.n >= _LEAST_USABLE * wanted else None
        if store.sample is None:
            self.scan()
        assert store.sample is not None
        if self._sample is None:
            self._sample = through(self._later, store.sample)
        return self._sample

    @property
    def runs(self) -> Block | None:
        """Of rows that are too many to keep: some runs of neighbours, end to end."""
        store = self._store
        if store.raw is None:
            runs = self.summary.runs
        else:
            runs = runs_of(store.raw)
            runs = runs and runs_of(store.rules.apply(runs)[0])
        return runs and through(self._later, runs)

    @property
    def sample_and_extremes(self) -> Block:
        """The sample with the extreme rows added: for drawing and searching, not for statistics."""
        if self.is_borrowed and not self.summary.extremes and not self.changed():
            self.scan()
        extremes = self._store.whole is None and self.summary.extremes
        if not extremes:
            return self.sample
        new = through(self._later, extremes.take(~np.isin(extremes.rows, self.sample.rows)))
        return join([self.sample, new])

    def scan(self) -> None:
        """Make sure that the summary, the sample and the extreme rows are known, by one pass if need be."""
        self._store.scan()

    def changed(self) -> bool:
        """Whether arrays that were too many to copy no longer hold the rows that were sampled from them."""
        return self._store.changed()

    def map(self, change: Callable[[Block], Block]) -> Rows:
        """The same rows, each block passed through `change`."""
        mapped = copy(self)
        mapped._later, mapped._sample = (*self._later, change), None
        return mapped

    def reduce(
        self,
        task: Callable[[Block], T],
        merge: Callable[[T, T], T] = operator.add,
        sound: Callable[[T], bool] | None = None,
    ) -> T:
        """Summarise each block and merge the summaries in order. On a cluster the functions are pickled.

        A summary that would itself show a missing or infinite value can spare the look for them: give `sound`, and
        only blocks whose summary is not sound are cleaned and summarised again.
        """
        store = self._store
        if store.whole is not None and store.whole.n:
            return task(self.sample)
        result = store.reduce(self._later, task, merge, sound) if store.whole is None else None
        if result is None:
            raise no_rows(self.summary)
        return result

    def blocks(self) -> Iterator[Block]:
        """Every row, in order."""
        if self._store.whole is not None:
            yield self.sample
        else:
            yield from (through(self._later, block) for block in self._store.blocks())


def _gathered(x: Columns, index: Array) -> Columns:
    """`take` along the way the values lie is several times faster than indexing."""
    if isinstance(x, np.ndarray) and x.T.flags.c_contiguous:
        return x.T.take(index, axis=0).T
    return [column.take(index) if column.flags.c_contiguous else column[index] for column in x]
