"""The rows of a fit. Memory, a stream and a cluster differ only in who runs `reduce`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from slopewise.columns import Column
from slopewise.data.block import Block, join, row_numbers, spread_over
from slopewise.data.layout import Layout
from slopewise.data.summary import RowSummary, Rules, as_float, sample_size
from slopewise.data.tables import Piece, Table
from slopewise.data.threads import in_parallel, serial_blas
from slopewise.errors import InputError

T = TypeVar("T")

KEEP_CELLS = 1 << 18
"""Up to this many values are copied and kept whole; of more, a sample is kept."""
PART_CELLS = 1 << 20
"""The values that one thread takes at a time: enough to hide Python's overhead, few enough to copy."""


class Source:
    """Where the rows come from, and what has been learnt of them. Datasets made from one another share it."""

    def __init__(self, table: Table | None, layout: Layout, rules: Rules, raw: Block | None = None) -> None:
        self.table, self.layout, self.rules, self.raw = table, layout, rules, raw
        self.known = layout
        """The layout as results see it: without the labels that only rows left out have."""
        self.summary: RowSummary | None = None
        self.sample: Block | None = None
        self.whole: Block | None = None
        self.places = table.places if table else ()

    def holding(self, raw: Block) -> Rows:
        """These rows, read by this source's layout and rules."""
        source = Source(self.table, self.layout, self.rules, raw)
        source.known = self.known
        if raw.n * len(self.rules.names) <= KEEP_CELLS:
            own, k = np.array(raw.columns, dtype=float), len(raw.x)
            block = Block(own[:k], own[k], raw.rows, [own[i] for i in range(k + 1, len(own))], places=raw.places)
            finite = np.count_nonzero(np.isfinite(own)) == own.size
            source.keep(
                *(block, RowSummary(raw.n, raw.n)) if finite and self.rules.plain else self.rules.apply(block, finite)
            )
        return Rows(source)

    def keep(self, block: Block, summary: RowSummary) -> None:
        self.sample, self.summary = block, summary
        if block.n == summary.n:
            self.whole, self.raw = block, None

    def parts(self, raw: Block) -> list[Block]:
        count = -(-raw.n * (len(raw.x) + 1 + len(raw.extra)) // PART_CELLS)
        count += count % 2 * (count > 1)
        return list(raw.split(max(-(-raw.n // max(count, 1)), 8 * len(raw.x))))

    def run(self, visit: _Visit, merge: Callable[[Any, Any], Any]) -> Any:
        if self.raw is not None:
            return functools.reduce(merge, in_parallel(visit, self.parts(self.raw)))
        table = self.stream()
        with serial_blas():  # its idle threads would spin on the cores that are parsing
            return table.reduce(self.layout.names, partial(_visit_piece, self.layout, table.places, visit), merge)

    def stream(self) -> Table:
        if self.table is None:
            raise InputError(
                "This needs every row, and a saved fit of so many keeps only a sample. Fit the data again."
            )
        if self.table.changed():
            raise InputError("The data has changed since it was first read. Fit it again.")
        return self.table


class Rows:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._later: tuple[Callable[[Block], Block], ...] = ()
        self._sample: Block | None = None

    @classmethod
    def open(cls, table: Table, layout: Layout, rules: Rules, piece: Piece | None) -> Rows:
        """`piece` is the whole table, if it could be loaded."""
        source = Source(table, layout, rules)
        return cls(source) if piece is None else source.holding(layout.block(piece, table.places, rules.exclude))

    @classmethod
    def of(cls, block: Block, layout: Layout, summary: RowSummary | None = None) -> Rows:
        """Rows that are ready to use. A census of more rows than these makes them a sample with no source."""
        source = Source(None, layout, Rules(()))
        source.keep(block, summary or RowSummary(block.n, block.n))
        return cls(source)

    @property
    def layout(self) -> Layout:
        return self.source.known

    @property
    def streamed(self) -> bool:
        return self.source.raw is None and self.source.whole is None

    @property
    def whole(self) -> Block | None:
        """Every row, if they are few enough to be kept."""
        return self.source.whole and self.sample

    @property
    def summary(self) -> RowSummary:
        if self.source.summary is None:
            self.scan()
        assert self.source.summary is not None
        return self.source.summary

    @property
    def sample(self) -> Block:
        """An own copy of every row or, when they are many, of a fair sample."""
        source = self.source
        if source.sample is None and source.raw is not None:
            wanted = sample_size(source.raw)
            quick, _ = source.rules.apply(source.raw.take(spread_over(source.raw.n, wanted)))
            source.sample = quick if 4 * quick.n >= wanted else None
        if source.sample is None:
            self.scan()
        assert source.sample is not None
        if self._sample is None:
            self._sample = _through(self._later, source.sample)
        return self._sample

    @property
    def sample_and_extremes(self) -> Block:
        """The sample with the extreme rows added: for drawing and searching, not for statistics."""
        if self.source.raw is not None and not self.summary.extremes and not self.changed():
            self.scan()
        extremes = self.source.whole is None and self.summary.extremes
        if not extremes:
            return self.sample
        new = _through(self._later, extremes.take(~np.isin(extremes.rows, self.sample.rows)))
        return join([self.sample, new])

    def scan(self) -> None:
        """Make sure that the census, the sample and the extreme rows are known, by one pass if need be."""
        source = self.source
        if source.whole is None and not (source.summary and source.summary.extremes):
            self._pass(_Visit(source.rules, sample=True), operator.add)

    def changed(self) -> bool:
        """Whether arrays that were too many to copy no longer hold the rows that were sampled from them."""
        source = self.source
        if source.raw is None or source.sample is None:
            return False
        rows, kept = source.raw.rows, source.sample
        at = row_numbers(kept.rows) - rows.start if isinstance(rows, range) else np.searchsorted(rows, kept.rows)
        now, _ = source.rules.apply(source.raw.take(at))
        return not all(map(np.array_equal, now.columns, kept.columns))

    def map(self, change: Callable[[Block], Block]) -> Rows:
        """The same rows, each block passed through `change`."""
        mapped = copy(self)
        mapped._later, mapped._sample = (*self._later, change), None
        return mapped

    def renamed(self, y: Column) -> Rows:
        """The same rows, with another name for the response."""
        twin, old = copy(self), self.layout
        twin.source = copy(self.source)
        twin.source.known = old._replace(y=y, extra=tuple(y if column == old.y else column for column in old.extra))
        return twin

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
        source = self.source
        if source.whole is not None:
            return task(self.sample) if source.whole.n else self._refuse_empty()
        first = source.sample is None and self.streamed
        finite = (
            source.summary is not None
            and source.raw is not None
            and not (source.summary.skipped or source.summary.excluded)
        )
        result = self._pass(_Visit(source.rules, self._later, task, sound, finite, first), merge)
        return self._refuse_empty() if result is None else result

    def blocks(self) -> Iterator[Block]:
        """Every row, in order."""
        source = self.source
        if source.whole is not None:
            yield self.sample
            return
        if source.raw is not None:
            raws: Iterator[Block] = iter(source.parts(source.raw))
        else:
            table = source.stream()
            raws = (source.layout.block(p, table.places, source.rules.exclude) for p in table.pieces(self.layout.names))
        finite = source.summary is not None and source.summary.n == source.summary.total
        for raw in raws:
            block, _ = source.rules.apply(raw, finite)
            if block.n:
                yield _through(self._later, block)

    def _pass(self, visit: _Visit, merge: Callable[[Any, Any], Any]) -> Any:
        source = self.source
        result, summary = source.run(visit, partial(_merge_visits, merge))
        if visit.sample:
            if summary.sample is None:
                source.summary = summary
                self._refuse_empty()
            source.keep(source.sample or summary.sample, summary)
        elif source.summary is None:
            source.summary = summary
        return result

    def _refuse_empty(self) -> Any:
        summary = self.summary
        reasons = [f"{summary.skipped:,} have a missing value"] * (summary.skipped > 0)
        reasons += [f"{summary.excluded:,} are left out by exclude or x_range"] * (summary.excluded > 0)
        why = f": of {summary.total:,}, {' and '.join(reasons) or 'all have weight 0'}" if summary.total else ""
        raise InputError(f"There are no rows to fit{why}. Check the columns and options.")


@dataclass
class _Visit:
    """What is done to each raw block in a pass."""

    rules: Rules
    later: Sequence[Callable[[Block], Block]] = ()
    task: Callable[[Block], Any] | None = None
    sound: Callable[[Any], bool] | None = None
    finite: bool = False
    sample: bool = False

    def __call__(self, raw: Block) -> tuple[Any, RowSummary]:
        if self.task and self.sound and self.rules.plain and raw.n and not (self.later or self.finite):
            block = as_float(raw)
            result, summary = self.task(block), RowSummary(raw.n, raw.n)
            if self.sound(result):
                return result, summary.sampled(block) if self.sample else summary
        block, summary = self.rules.apply(raw, self.finite)
        result = self.task(_through(self.later, block)) if self.task and block.n else None
        return result, summary.sampled(block) if self.sample else summary


def _visit_piece(layout: Layout, places: Sequence[str], visit: _Visit, piece: Piece) -> tuple[Any, RowSummary]:
    return visit(layout.block(piece, places, visit.rules.exclude))


def _merge_visits(merge: Callable[[T, T], T], a: tuple[T | None, RowSummary], b: tuple[T | None, RowSummary]) -> Any:
    return b[0] if a[0] is None else a[0] if b[0] is None else merge(a[0], b[0]), a[1].merge(b[1])


def _through(changes: Sequence[Callable[[Block], Block]], block: Block) -> Block:
    for change in changes:
        block = change(block)
    return block
