"""Find the table in a file, and deliver it in chunks."""

import io
import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

from slopewise.errors import InputError
from slopewise.table import Array, Column

if TYPE_CHECKING:
    import polars as pl


class Reading(TypedDict, total=False):
    sheet: str | int | None
    cells: str | None
    decimal: str | None
    encoding: str | None
    dates: str | None
    missing: Sequence[str]


class Chunk(NamedTuple):
    frame: "pl.DataFrame"
    rows: range | Array
    file: str = ""


class FileTable:
    def __init__(self, content: bytes, name: str, paths: tuple[Path, ...]) -> None:
        import polars as pl

        parquet = content.startswith(b"PAR1")
        frame = pl.read_parquet(io.BytesIO(content)) if parquet else pl.read_csv(content, infer_schema_length=None)
        self._frame = frame.cast({n: pl.Float64 if t.is_numeric() else pl.String for n, t in frame.schema.items()})
        self._first = 0 if parquet else 2
        self.columns = tuple(
            Column(n, "number" if t.is_numeric() else "text", i) for i, (n, t) in enumerate(frame.schema.items(), 1)
        )
        self.paths = paths
        self.estimated_rows = frame.height
        self.summary = f"{name}: {frame.height} rows"

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        yield Chunk(self._frame[list(names)], range(self._first, self._first + self._frame.height))

    def parts(self, names: Sequence[str]) -> list[Callable[[], Iterator[Chunk]]]:
        return [partial(self.chunks, names)]

    def changed(self) -> bool:
        return False

    def read(self) -> "pl.DataFrame":
        return self._frame


def open_table(
    path: str | os.PathLike[str],
    *,
    wanted: Sequence[str] = (),
    exclude: Collection[int] = (),
    **reading: Unpack[Reading],
) -> FileTable:
    if path == "-":
        return FileTable(sys.stdin.buffer.read(), "standard input", ())
    file = Path(path)
    if not file.is_file():
        raise InputError(f"There is no file {str(file)!r}.")
    return FileTable(file.read_bytes(), file.name, (file,))


def open_bytes(
    content: bytes, name: str, *, wanted: Sequence[str] = (), exclude: Collection[int] = (), **reading: Unpack[Reading]
) -> FileTable:
    return FileTable(content, name, ())
