"""Find the table in a file as it was saved, and deliver it in chunks.

`formats/` turns bytes into the cells of a sample, and `find/` locates the tables among them and chooses one. A
`FoundTable` then reads rows by each column's `Field`, and `bulk` hands the clean lines of a large file to Polars.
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
