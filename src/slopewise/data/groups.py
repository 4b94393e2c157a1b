"""Rows that belong to many curves: who belongs where, and all curves side by side in one array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.data.values import labels_of
from slopewise.table import Array

if TYPE_CHECKING:
    import polars as pl

_PADDING = 1.5  # groups that share an array differ in length by at most this factor
_PART_CELLS = 1 << 18  # of one column: the work that a thread takes at a time


class Groups(NamedTuple):
    """Rows sorted by their group. Rows with no label are left out."""

    keys: pl.DataFrame
    """One row a group, sorted."""
    order: Array | slice
    sizes: Array

    @classmethod
    def by(cls, columns: dict[str, Any]) -> Groups:
        import polars as pl

        labels = pl.DataFrame({name: _whole(labels_of(values)) for name, values in columns.items()})
        known = None
        if any(column.has_nulls() for column in labels):
            known = labels.select(pl.all_horizontal(pl.all().is_not_null())).to_series().arg_true()
            labels = labels[known]
        codes = _codes(labels.to_series())
        for column in labels.get_columns()[1:]:
            more = _codes(column)
            codes = _codes(pl.Series(codes * (more.max(initial=0) + 1) + more))
        order: Array | slice = slice(None)
        if not (codes[1:] >= codes[:-1]).all():
            packed = np.sort(codes << 32 | np.arange(len(codes)))  # several times faster than a stable argsort
            order, codes = packed & 0xFFFFFFFF, packed >> 32
        firsts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]]) if len(codes) else codes
        keys = labels[firsts if isinstance(order, slice) else order[firsts]]
        return cls(keys, order if known is None else known.to_numpy()[order], np.diff(firsts, append=len(codes)))


def _whole(labels: pl.Series) -> pl.Series:
    """A file's 1, 2, 3 are read as floats, but name their groups as whole numbers."""
    import polars as pl

    whole = labels.dtype.is_float() and ((labels == labels.floor()) & (labels.abs() < 2**53)).all()
    return labels.cast(pl.Int64) if whole else labels


def _codes(labels: pl.Series) -> Array:
    """Whole numbers from 0 to below 2^31, in the order of the labels."""
    import polars as pl

    if labels.dtype.is_integer() and len(labels):
        values = labels.to_numpy()
        low = values.min()
        if int(values.max()) - int(low) < 2**31:
            return (
                values
                if low == 0 and values.dtype == np.int64
                else np.subtract(values, low, dtype=np.int64, casting="unsafe")
            )
    levels = labels.unique().sort()
    codes = labels.cast(pl.Enum(levels)).to_physical() if labels.dtype == pl.String else levels.search_sorted(labels)
    return codes.to_numpy().astype(np.int64)


def side_by_side(block: Block, sizes: Array, wanted: Array) -> Iterator[tuple[Array, Block]]:
    """Parts of the `wanted` groups: their indices, and a block with one row of each array for each group.

    `block` holds the groups end to end. Short groups repeat their last row, with a weight of zero.
    """
    firsts = np.cumsum(sizes) - sizes
    even = wanted.all() and sizes.min() == sizes.max()
    classes = np.zeros(len(sizes)) if even else np.floor(np.log(np.maximum(sizes, 1)) / np.log(_PADDING))
    for size_class in [0] if even else np.unique(classes[wanted]):
        members = np.flatnonzero(wanted & (classes == size_class))
        count = min(-(-len(members) * int(sizes[members].max()) // _PART_CELLS), len(members))
        for part in np.array_split(members, min(count + count % 2 * (count > 1), len(members))):
            n = int(sizes[part].max())
            if even:
                index: Any = slice(firsts[part[0]], firsts[part[-1]] + n)
            else:
                index = (firsts[part, None] + np.minimum(np.arange(n), sizes[part, None] - 1)).ravel()
            *x, y = (column[index].reshape(-1, n) for column in (*block.x, block.y))
            w = None if block.w is None else block.w[index].reshape(-1, n)
            if sizes[part].min() < n:
                w = (np.arange(n) < sizes[part, None]) * (1.0 if w is None else w)
            yield part, Block(x, y, range(n), _stacked(block.extra, index, n), w)


def _stacked(columns: Sequence[Array], index: Any, n: int) -> list[Array]:
    return [column[index].reshape(-1, n) for column in columns]
