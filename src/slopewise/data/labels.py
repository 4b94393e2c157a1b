"""A column of labels as whole-number codes.

Text is tidied once for each distinct label, not for each row. That also keeps off Polars' threads, which a forked
process lacks.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array

EXACT_WHOLE = 2**53  # a float holds every whole number below this
_DENSE = 4  # whole numbers are counted, not sorted, if their range is within this many times their count


class Labels(NamedTuple):
    codes: Array
    """Each row's index into `levels`, or -1 where it has no label."""
    levels: Array
    """Sorted. Floats that are all whole are integers, since a file's 1, 2, 3 are read as floats."""

    def spread(self, by_level: Any, missing: Any) -> Array:
        """For each row, its level's entry."""
        return np.append(by_level, missing)[self.codes]


def labels_of(values: Any) -> Labels:
    """Of a NumPy array of numbers, or any Polars series."""
    if isinstance(values, np.ndarray):
        return _of_numbers(values)
    if values.dtype.is_numeric() and not (values.dtype.is_decimal() or values.has_nulls()):
        return _of_numbers(values.to_numpy())
    import polars as pl

    if values.dtype.is_decimal() and not values.dtype.scale:  # floats would merge long labels
        whole = values.cast(pl.Int64, strict=False)
        return labels_of(whole if whole.null_count() == values.null_count() else values.cast(pl.String))
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = values.cast(pl.String)
        distinct = text.drop_nulls().unique().to_list()
        tidy = [label.strip() for label in distinct]
        levels = sorted(set(tidy) - {""})
        place = {label: code for code, label in enumerate(levels)}
        raw = np.nan_to_num(text.cast(pl.Enum(distinct)).to_physical().to_numpy(), nan=-1).astype(np.intp)
        return Labels(np.array([*(place.get(label, -1) for label in tidy), -1])[raw], np.array(levels, dtype=object))
    known = np.flatnonzero(values.is_not_null().to_numpy())
    values = values.cast(pl.Float64) if values.dtype.is_decimal() or values.dtype == pl.Null else values
    found = _of_numbers(values[known].to_physical().to_numpy())
    codes, examples = np.full(len(values), -1), np.zeros(len(found.levels) + 1, np.intp)
    codes[known], examples[found.codes] = found.codes, known
    plain = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return Labels(codes, found.levels if plain else np.array(values[examples[:-1]].to_list(), dtype=object))


def _of_numbers(values: Array) -> Labels:
    if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        codes, found = np.full(len(values), -1), _of_numbers(values[~missing])
        codes[~missing] = found.codes
        return Labels(codes, found.levels)
    if values.dtype.kind == "f" and np.abs(values).max(initial=0) < EXACT_WHOLE:
        whole = values.astype(np.int64)
        values = whole if (whole == values).all() else values
    countable = values.dtype.kind != "f" and len(values) > 0
    if not countable or int(values.max()) - int(low := values.min()) > _DENSE * len(values):
        levels, codes = np.unique(values, return_inverse=True)
        return Labels(codes, levels)
    codes = np.subtract(values, low, dtype=np.intp, casting="unsafe") if low else values.astype(np.intp, copy=False)
    present = np.zeros(codes.max() + 1, bool)
    present[codes] = True
    levels = np.flatnonzero(present).astype(values.dtype) + low
    return Labels(codes if present.all() else (present.cumsum() - 1)[codes], levels)
