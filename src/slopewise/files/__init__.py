"""Find the table in a file as it was saved, and deliver it in chunks.

`source` and `lines` give bytes, and `dialect` or `workbook` makes cells of a sample. `locate` finds the tables among
them, with `roles` and `header`, and `choose` picks one. Its `layout` reads rows by the conventions in `fields`, and
`bulk` hands the clean lines of a large file to Polars.
"""

import os
from collections.abc import Collection, Sequence
from typing import Unpack

from slopewise.files.formats.reader import Chunk
from slopewise.files.formats.source import Source, sources_at
from slopewise.files.options import Reading, checked
from slopewise.files.table import FileTable

__all__ = ["Chunk", "FileTable", "Reading", "open_bytes", "open_table"]


def open_table(
    path: str | os.PathLike[str],
    *,
    wanted: Sequence[str] = (),
    exclude: Collection[int] = (),
    **reading: Unpack[Reading],
) -> FileTable:
    """Open a file, a glob of files with the same columns, or "-" for standard input.

    `wanted` are names that the caller mentioned, which help to choose among tables. On the rows in `exclude`, a bad
    cell is no error.
    """
    options = checked(reading, wanted, exclude)
    return FileTable(*sources_at(path), options)


def open_bytes(
    content: bytes, name: str, *, wanted: Sequence[str] = (), exclude: Collection[int] = (), **reading: Unpack[Reading]
) -> FileTable:
    """As `open_table`, for an upload or pasted cells. `name` is only for messages."""
    return FileTable([Source(name, content)], (), checked(reading, wanted, exclude))
