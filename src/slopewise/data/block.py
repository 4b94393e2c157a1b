"""A run of rows in memory: what every kernel works on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Columns, listed

PLACE_SHIFT = 40
"""A row's number holds its file or partition in the bits from here up."""

_GOLDEN = 0.6180339887498949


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
    sigma_x: Array | None = None
    places: Sequence[str] = ()
    """The names of the files or partitions, when there are several."""

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def columns(self) -> list[Array]:
        return [*self.x, self.y, *self.extra]

    def weigh(self, values: Array) -> Array:
        return values if self.w is None else values * self.w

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
            None if self.sigma_x is None else self.sigma_x[index],
            self.places,
        )

    def split(self, size: int) -> Iterator[Block]:
        if self.n <= size:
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
        joined([b.sigma_x for b in blocks]),
        blocks[0].places,
    )


def row_numbers(rows: range | Array) -> Array:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


def name_rows(rows: Sequence[int] | Array, places: Sequence[str] = (), count: int = 0) -> str:
    """`row 4`, or `rows 4, 9 and 12 more` when they are the first of `count`."""
    shown = [divmod(int(row), 1 << PLACE_SHIFT) for row in rows[:10]]
    words = [f"{row} of {places[place]}" if places else str(row) for place, row in shown]
    more = max(count, len(rows)) - len(words)
    return ("row " if len(words) == 1 and not more else "rows ") + listed(
        words + [f"{more:,} more"] * (more > 0), quote=False
    )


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
