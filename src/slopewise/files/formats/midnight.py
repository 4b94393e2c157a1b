"""Catch times of day that pass midnight, which would put the later readings before the earlier."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.files.formats.reader import Chunk

_DAY = np.timedelta64(24, "h")
_REMEDY = "Add the date to each, write the later ones as 24:00:00 and up, or choose one day"


def watched(chunks: Iterable[Chunk], name: str, file: str) -> Iterator[Chunk]:
    """The chunks, unless the times in column `name` pass midnight."""
    seen, rising = np.empty(0, "m8[us]"), True
    for chunk in chunks:
        if rising:
            values = chunk.frame[name].to_numpy()
            present = np.flatnonzero(~np.isnat(values))
            times = np.concatenate([seen, values[present]])
            if first := _first_after_midnight(times):
                row = chunk.rows[int(present[first - len(seen)])]
                raise InputError(
                    f"{chunk.file or file}, row {row}: the times in column {name!r} pass midnight. "
                    f"{_REMEDY} with --cells."
                )
            seen, rising = np.concatenate([times[:1], times[-1:]]), bool((times[1:] >= times[:-1]).all())
        yield chunk


def check_one_day(column: Any, rows: Sequence[int] | Array) -> None:
    """The same for a whole Polars series."""
    values = column.to_numpy()
    present = np.flatnonzero(~np.isnat(values))
    if first := _first_after_midnight(values[present]):
        raise InputError(f"Row {rows[present[first]]}: the times in column {column.name!r} pass midnight. {_REMEDY}.")


def _first_after_midnight(times: Array) -> int | None:
    """Where the times, having risen, drop by over half a day to below their start, and rise again.

    Elapsed times that start again for each group, and shuffled ones, do not behave so.
    """
    drops = np.flatnonzero(times[1:] < times[:-1]) + 1
    wrapped = (times[drops - 1] - times[drops] > _DAY / 2) & (times[drops - 1] < _DAY)
    return int(drops[0]) if len(drops) and wrapped.all() and times[drops[0]] < times[0] else None
