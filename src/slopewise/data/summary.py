"""Which rows are used, and what one pass over them learns besides its answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import NAMED_ROWS, Block, join, row_numbers, scatter, spread_over
from slopewise.errors import InputError

SAMPLE_ROWS = 4096
RUN = 64
"""The rows in each run of neighbours."""
_LEAST_SAMPLE_ROWS = 256
_SAMPLE_CELLS = 1 << 18
_WITH_ENDS = 16  # inputs whose lowest and highest rows are kept
_EXTREMES = 16  # highest and lowest responses kept, so that a narrow peak is not lost in sampling


class RowSummary(NamedTuple):
    n: int
    """Rows used."""
    total: int
    skipped: int = 0
    """Rows with a missing value."""
    skipped_rows: Sequence[int] = ()
    """The first of them."""
    excluded: int = 0
    """Rows left out by `exclude` and `x_range`."""
    left_out: Block | None = None
    """Those rows, or the first of them."""
    sample: Block | None = None
    keys: Array | None = None
    """Random ranks of the sampled rows: keeping the lowest keeps a fair sample of the union."""
    extremes: Block | None = None
    """The rows at the ends of the first inputs and of the response."""
    runs: Block | None = None
    """Runs of neighbouring rows from all over the data, end to end."""
    skipped_by_response: Sequence[tuple[int, Sequence[int]]] = ()
    """Of stacked rows: each response's `skipped` and `skipped_rows`."""

    @property
    def all_used(self) -> bool:
        return self.n == self.total

    def merge(self, other: RowSummary) -> RowSummary:
        left_out = _joined(self.left_out, other.left_out)
        sample = _joined(self.sample, other.sample)
        extremes = _joined(self.extremes, other.extremes)
        keys = None
        if sample is not None:
            keys = np.concatenate([k for k in (self.keys, other.keys) if k is not None])
            size = min(sample_size(sample), len(keys))
            kept = np.sort(np.argpartition(keys, size - 1)[:size])
            sample, keys = sample.take(kept), keys[kept]
        return RowSummary(
            self.n + other.n,
            self.total + other.total,
            self.skipped + other.skipped,
            [*self.skipped_rows, *other.skipped_rows][:NAMED_ROWS],
            self.excluded + other.excluded,
            left_out and left_out.take(np.arange(min(left_out.n, SAMPLE_ROWS))),
            sample,
            keys,
            extremes and _extreme_rows(extremes, np.argsort(extremes.y)),
            _merged_runs(self, other),
        )

    def sampled(self, block: Block) -> RowSummary:
        """With a sample of the rows that this summarises."""
        if not block.n:
            return self
        picked = spread_over(block.n, sample_size(block))
        keys = scatter(len(picked) + 1)[:0:-1] * (len(picked) / block.n)
        parts = block.y[: block.n - block.n % _EXTREMES].reshape(_EXTREMES, -1)
        if block.n > len(picked):
            starts = np.arange(_EXTREMES) * parts.shape[1]
            order = np.concatenate([starts + parts.argmin(axis=1), starts + parts.argmax(axis=1)])
        else:
            order = np.argsort(block.y)
        extremes = _extreme_rows(block, order)
        return self._replace(sample=block.take(picked), keys=keys, extremes=extremes, runs=runs_of(block))


def _run_count(block: Block) -> int:
    return max(sample_size(block) // (2 * RUN), 1)


def runs_of(block: Block, count: int | None = None) -> Block | None:
    """Whole runs, evenly spread."""
    firsts = RUN * spread_over(block.n // RUN, _run_count(block) if count is None else count)
    return block.take((firsts[:, None] + np.arange(RUN)).ravel()) if len(firsts) else None


def _merged_runs(a: RowSummary, b: RowSummary) -> Block | None:
    """Of each, its share by its rows."""
    if not (a.runs and b.runs):
        return a.runs or b.runs
    count = _run_count(a.runs)
    of_b = max(round(count * b.n / (a.n + b.n)), 1, count - a.runs.n // RUN)
    return _joined(runs_of(a.runs, max(count - of_b, 1)), runs_of(b.runs, of_b))


def _joined(a: Block | None, b: Block | None) -> Block | None:
    return join([a, b]) if a and b else a or b


def sample_size(block: Block) -> int:
    return max(_LEAST_SAMPLE_ROWS, min(SAMPLE_ROWS, _SAMPLE_CELLS // (len(block.x) + 1)))


def _extreme_rows(block: Block, by_height: Array) -> Block:
    ends = [end for x in block.x[:_WITH_ENDS] for end in (x.argmin(), x.argmax())]
    return block.take(np.array(sorted({*ends, *by_height[:_EXTREMES], *by_height[-_EXTREMES:]})))


class InfiniteValue(InputError):
    """A row that is to be used holds infinity."""


class Rules(NamedTuple):
    """How raw rows become the rows of a fit."""

    names: Sequence[str]
    """Of `Block.columns`, for messages."""
    exclude: Sequence[int] = ()
    x_range: tuple[float, float] | None = None
    prepare: Callable[[Block, bool], Block] | None = None
    """Works out the response and the weights. If its flag is set it refuses rows that it cannot work out."""

    @property
    def plain(self) -> bool:
        return not (self.exclude or self.x_range or self.prepare)

    def apply(self, raw: Block, finite: bool = False) -> tuple[Block, RowSummary]:
        """The rows to use. `finite` says that no value is missing or infinite, and saves the look."""
        block, left_out, skipped = as_float(raw), None, raw.rows[:0]
        if self.exclude or self.x_range:
            out = np.isin(row_numbers(block.rows), self.exclude)
            if self.x_range:
                out |= (block.x[0] < self.x_range[0]) | (block.x[0] > self.x_range[1])
            if out.any():
                left_out, block = block.take(np.flatnonzero(out)[:SAMPLE_ROWS]), block.take(~out)
        excluded = raw.n - block.n
        if not finite and (good := _finite_rows(block)) is not None:
            bad = block.take(~good)
            self._refuse_infinity(bad)
            skipped, block = bad.rows, block.take(good)
        if self.prepare:
            block, left_out = self.prepare(block, True), left_out and self.prepare(left_out, False)
        return block, RowSummary(block.n, raw.n, len(skipped), list(skipped[:NAMED_ROWS]), excluded, left_out)

    def _refuse_infinity(self, block: Block) -> None:
        for name, column in zip(self.names, block.columns, strict=True):
            if (infinite := np.isinf(column)).any():
                raise InfiniteValue(
                    f"Column {name!r} is infinite in {block.row_name(int(infinite.argmax()))}. "
                    "Correct the value, blank it, or exclude the row."
                )


def as_float(block: Block) -> Block:
    x = np.asarray(block.x, float) if isinstance(block.x, np.ndarray) else [np.asarray(c, float) for c in block.x]
    return Block(x, np.asarray(block.y, float), block.rows, [np.asarray(c, float) for c in block.extra], *block[4:])


def _finite_rows(block: Block) -> Array | None:
    """A mask of the rows in which every value is finite, or None if all are."""
    good = np.isfinite(block.y)
    if isinstance(block.x, np.ndarray):
        if not (cells := np.isfinite(block.x)).all():
            good &= cells.all(axis=0)
    else:
        for column in block.x:
            good &= np.isfinite(column)
    for column in block.extra:
        good &= np.isfinite(column)
    return None if good.all() else good
