"""Catch times of day that pass midnight, which would put the later readings before the earlier."""

from collections.abc import Iterable, Iterator

import numpy as np

from slopewise.errors import InputError
from slopewise.files.reader import Chunk

_DAY = np.timedelta64(24, "h")


def watched(chunks: Iterable[Chunk], name: str, file: str) -> Iterator[Chunk]:
    """The chunks, unless column `name` rises, drops by over half a day to below its start, and rises again.

    Elapsed times that start again for each group, and shuffled ones, do not behave so.
    """
    seen, rising = np.empty(0, "m8[us]"), True
    for chunk in chunks:
        if rising:
            values = chunk.frame[name].to_numpy()
            present = np.flatnonzero(~np.isnat(values))
            times = np.concatenate([seen, values[present]])
            drops = np.flatnonzero(times[1:] < times[:-1]) + 1
            wrapped = (times[drops - 1] - times[drops] > _DAY / 2) & (times[drops - 1] < _DAY)
            if len(drops) and wrapped.all() and times[drops[0]] < times[0]:
                row = chunk.rows[int(present[drops[0] - len(seen)])]
                raise InputError(
                    f"{chunk.file or file}, row {row}: the times in column {name!r} pass midnight. Add the date to "
                    "each, write the later ones as 24:00:00 and up, or choose one day with --cells."
                )
            seen, rising = np.concatenate([times[:1], times[-1:]]), not len(drops)
        yield chunk
