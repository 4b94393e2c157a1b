"""Where the rows of a fit lie, and how a pass goes over them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Column
from slopewise.data.block import Block, row_numbers
from slopewise.data.layout import Layout
from slopewise.data.summary import RowSummary, Rules, as_float
from slopewise.data.tables import Piece, Table
from slopewise.data.threads import in_parallel, part_count, serial_blas
from slopewise.errors import InputError

_PART_CELLS = 1 << 20  # what one thread takes at a time: enough to hide Python's overhead, few enough to copy
_ROWS_PER_INPUT = 8  # the least in a part, so that its summary, of inputs squared, is smaller than its rows

Changes = Sequence[Callable[[Block], Block]]
Visited = tuple[Any, RowSummary]
"""A task's result, which is None if no row was usable, and the summary of the rows that it saw."""


class Provenance(NamedTuple):
    """Where rows came from, as far as a report says it and saving must respect it."""

    paths: Sequence[Path] = ()
    description: str = ""
    places: Sequence[str] = ()
    columns: Sequence[Column] = ()
    """All of the table's, used or not."""


class Store:
    """The rows, and what passes have learnt of them. `Rows` made from one another share it.

    They lie in one of four places: copied `whole`; in the caller's own arrays, `raw`; in a `table` that is streamed;
    or nowhere, once a fit has been saved or pickled with only its `sample`.
    """

    def __init__(self, table: Table | None, layout: Layout, rules: Rules, raw: Block | None = None) -> None:
        self.table, self.layout, self.rules, self.raw = table, layout, rules, raw
        self.summary: RowSummary | None = None
        self.sample: Block | None = None
        self.whole: Block | None = None
        self.provenance = Provenance(places=table.places if table else ())
        """What stays known when there is no `table`."""
        self.has_values = self.was_sampled = True

    def keep(self, block: Block, summary: RowSummary) -> None:
        self.sample, self.summary = block, summary
        if block.n == summary.n:
            self.whole, self.raw = block, None

    def stream(self) -> Table:
        if self.table is None:
            kept = "only a sample of them" if self.has_values else "none (save and -o keep them; --json does not)"
            raise InputError(f"This needs every row, and this saved fit holds {kept}. Fit the data again.")
        if self.table.changed():
            raise InputError("The data has changed since it was first read. Fit it again.")
        return self.table

    def block_of(self, piece: Piece) -> Block:
        return self.layout.block(piece, self.provenance.places, self.rules.exclude)

    def changed(self) -> bool:
        if self.raw is None or self.sample is None:
            return False
        rows, kept = self.raw.rows, self.sample
        at = row_numbers(kept.rows) - rows.start if isinstance(rows, range) else np.searchsorted(rows, kept.rows)
        now, _ = self.rules.apply(self.raw.take(at))
        return not all(map(np.array_equal, now.columns, kept.columns))

    def blocks(self) -> Iterator[Block]:
        raws = _parts(self.raw) if self.raw else map(self.block_of, self.stream().pieces(self.layout.names))
        finite = self.summary is not None and self.summary.all_used
        for raw in raws:
            block, _ = self.rules.apply(raw, finite)
            if block.n:
                yield block

    def scan(self) -> None:
        if self.whole is None and self.table is not None and not (self.summary and self.summary.extremes):
            self._pass(_Visit(self.rules, sample=True), operator.add)

    def reduce(self, later: Changes, task: Callable, merge: Callable, sound: Callable | None) -> Any:
        """As `Rows.reduce`, or None if no row is usable. A stream is sampled on its first pass, to spare another."""
        summary, streamed = self.summary, self.raw is None
        finite = not streamed and summary is not None and not (summary.skipped or summary.excluded)
        return self._pass(_Visit(self.rules, later, task, sound, finite, streamed and self.sample is None), merge)

    def _pass(self, visit: _Visit, merge: Callable[[Any, Any], Any]) -> Any:
        merge_visits = partial(_merge_visits, merge)
        if self.raw is not None:
            result, summary = reduce(merge_visits, in_parallel(visit, _parts(self.raw)))
        else:
            table = self.stream()
            visit_piece = partial(_visit_piece, self.layout, table.places, visit)
            with serial_blas():  # its idle threads would spin on the cores that are parsing
                result, summary = table.reduce(self.layout.names, visit_piece, merge_visits)
        if visit.sample or self.summary is None:
            self.summary = summary
        if visit.sample:
            if summary.sample is None:
                raise no_rows(summary)
            self.keep(self.sample or summary.sample, summary)
        return result


@dataclass
class _Visit:
    """What is done to each raw block in a pass."""

    rules: Rules
    later: Changes = ()
    task: Callable[[Block], Any] | None = None
    sound: Callable[[Any], bool] | None = None
    finite: bool = False
    sample: bool = False

    def __call__(self, raw: Block) -> Visited:
        if self.task and self.sound and self.rules.plain and raw.n and not (self.later or self.finite):
            block = as_float(raw)
            result, summary = self.task(block), RowSummary(raw.n, raw.n)
            if self.sound(result):
                return result, summary.sampled(block) if self.sample else summary
        block, summary = self.rules.apply(raw, self.finite)
        result = self.task(through(self.later, block)) if self.task and block.n else None
        return result, summary.sampled(block) if self.sample else summary


def _visit_piece(layout: Layout, places: Sequence[str], visit: _Visit, piece: Piece) -> Visited:
    return visit(layout.block(piece, places, visit.rules.exclude))


def _merge_visits(merge: Callable[[Any, Any], Any], a: Visited, b: Visited) -> Visited:
    results = [result for result, _ in (a, b) if result is not None]
    return reduce(merge, results) if results else None, a[1].merge(b[1])


def _parts(raw: Block) -> list[Block]:
    count = part_count(raw.n * (len(raw.x) + 1 + len(raw.extra)), _PART_CELLS)
    return list(raw.split(max(math.ceil(raw.n / count), _ROWS_PER_INPUT * len(raw.x))))


def through(changes: Changes, block: Block) -> Block:
    for change in changes:
        block = change(block)
    return block


def no_rows(summary: RowSummary) -> InputError:
    counts = {"have a missing value": summary.skipped, "are left out by exclude or x_range": summary.excluded}
    reasons = " and ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    why = f": of {summary.total:,}, {reasons or 'all have weight 0'}" if summary.total else ""
    return InputError(f"There are no rows to fit{why}. Check the columns and options.")
