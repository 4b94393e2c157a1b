"""A run of rows in memory: what every kernel works on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from slopewise.columns import Array, Columns, listed

PLACE_SHIFT = 40
"""A row's number holds its file or partition in the bits from here up."""
EVERY_ROW = range(1 << 62)
"""As the rows to ignore, it lets any bad cell pass as missing."""
NAMED_ROWS = 10  # in one message

_GOLDEN = 0.6180339887498949


class Adjustment(Protocol):
    """A noise model under which a residual is not just w*(y - fitted)."""

    @property
    def couples_rows(self) -> bool:
        """Whether a row's residual depends on the others, so that a block must not be split."""

    @property
    def easier(self) -> Sequence[Adjustment]:
        """Smoother forms of the same loss, by way of which to approach its minimum."""

    def whitened(self, curve: Any, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
        """As `curve_rows`: the squares of the last row sum to the loss."""


class Block(NamedTuple):
    x: Columns
    """The model's input columns."""
    y: Array
    rows: range | Array
    """The number by which the user knows each row."""
    extra: Sequence[Array] = ()
    """Other columns, for a formula's left side and for uncertainties."""
    w: Array | None = None
    """What each residual is multiplied by before squaring: 1/sigma, or the root of the weight."""
    noise_column: Array | None = None
    """What else the noise model keeps for each row."""
    places: Sequence[str] = ()
    """The names of the files or partitions, when there are several."""
    adjust: Adjustment | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def columns(self) -> list[Array]:
        return [*self.x, self.y, *self.extra]

    def weigh(self, values: Array) -> Array:
        return values if self.w is None else values * self.w

    def unadjusted(self) -> Block:
        """As for weighted least squares, which is all that a search needs."""
        return self._replace(noise_column=None, adjust=None)

    def take(self, index: Any) -> Block:
        """The rows picked by a slice, a mask or positions."""
        rows = self.rows
        if isinstance(rows, range) and not isinstance(index, slice):
            index = np.flatnonzero(index) if index.dtype == bool else index
            picked: range | Array = rows.start + index * rows.step
        else:
            picked = rows[index]
        return Block(
            self.x[:, index] if isinstance(self.x, np.ndarray) else [column[index] for column in self.x],
            self.y[index],
            picked,
            [column[index] for column in self.extra],
            None if self.w is None else self.w[index],
            None if self.noise_column is None else self.noise_column[index],
            self.places,
            self.adjust,
        )

    def split(self, size: int) -> Iterator[Block]:
        if self.n <= size or (self.adjust and self.adjust.couples_rows):
            return iter([self])
        return (self.take(slice(i, i + size)) for i in range(0, self.n, size))

    def row_name(self, index: int) -> str:
        return name_rows([self.rows[index]], self.places)


def join(blocks: Sequence[Block]) -> Block:
    """The blocks end to end."""

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    return Block(
        [joined(list(each)) for each in zip(*(b.x for b in blocks), strict=True)],
        joined([b.y for b in blocks]),
        joined([row_numbers(b.rows) for b in blocks]),
        [joined(list(each)) for each in zip(*(b.extra for b in blocks), strict=True)],
        joined([b.w for b in blocks]),
        joined([b.noise_column for b in blocks]),
        blocks[0].places,
        blocks[0].adjust,
    )


def row_numbers(rows: range | Array) -> Array:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


def name_rows(rows: Sequence[int] | Array, places: Sequence[str] = (), count: int = 0) -> str:
    """`row 4`, or `rows 4, 9 and 12 more` when they are the first of `count`."""
    shown = [divmod(int(row), 1 << PLACE_SHIFT) for row in rows[:NAMED_ROWS]]
    words = [f"{row} of {places[place]}" if places else str(row) for place, row in shown]
    more = max(count, len(rows)) - len(words)
    if more:
        words.append(f"{more:,} more")
    return ("row " if len(words) == 1 else "rows ") + listed(words, quote=False)


def scatter(count: int) -> Array:
    """Fixed, evenly spread numbers in [0, 1) that follow no period: the same sample every time, with no generator."""
    index = np.arange(count, dtype=float)
    index *= index * _GOLDEN
    return index - np.floor(index)


def spread_over(n: int, count: int) -> Array:
    """`count` of n positions, one from each equal stretch, so that sorted data cannot bias the choice."""
    if n <= count:
        return np.arange(n)
    edges = np.arange(count + 1) * n // count
    return edges[:-1] + (scatter(count) * np.diff(edges)).astype(np.intp)


def pick(block: Block, members: Array | slice) -> Block:
    """The data of some members of a batch. A column with one axis belongs to them all."""
    if block.y.ndim == 1:
        return block

    def picked(column: Array | None) -> Array | None:
        return column if column is None or column.ndim == 1 else column[members]

    x, w, noise = list(map(picked, block.x)), picked(block.w), picked(block.noise_column)
    return block._replace(x=x, y=block.y[members], w=w, noise_column=noise)  # type: ignore[arg-type]
