"""The table in one file, or in several with the same columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

from slopewise.columns import Kind, listed
from slopewise.errors import InputError
from slopewise.files.find.fields import Changes, Field
from slopewise.files.formats.midnight import watched
from slopewise.files.formats.reader import OLE, ZIP, Chunk, Part, Reader
from slopewise.files.formats.source import Source
from slopewise.files.formats.text import TextReader
from slopewise.files.options import Options

if TYPE_CHECKING:
    import polars as pl

KEPT_OPEN = 16
"""Files whose samples stay in memory. Any further ones are opened again for each pass."""
_PACKED = {b"BZh9": "bzip2", b"\xfd7zX": "xz", b"\x28\xb5\x2f\xfd": "Zstandard", b"%PDF": "PDF"}


def _open(source: Source, options: Options) -> Reader:
    """The content decides, because instruments often give text the extension xls."""
    start = source.start(len(ZIP))
    if start in (ZIP, OLE, b"PAR1") and source.zipped:
        raise InputError(f"{source.name} is compressed with gzip, which is read only for text. Unpack it.")
    if start in _PACKED:
        raise InputError(f"{source.name} is a binary file ({_PACKED[start]}). Give text, gzip, a workbook or Parquet.")
    if start == b"PAR1":
        from slopewise.files.formats.parquet import ParquetReader

        return ParquetReader(source, options)
    if start in (ZIP, OLE):
        from slopewise.files.formats.workbook import WorkbookReader

        return WorkbookReader(source, options)
    return TextReader(source, options)


class FileTable:
    def __init__(self, sources: Sequence[Source], paths: tuple[Path, ...], options: Options) -> None:
        self.paths = paths
        self.places = tuple(source.name for source in sources) if len(sources) > 1 else ()
        self._sources, self._options = sources, options
        self._stamps = [source.stamp() for source in sources]
        self._kept = [_open(source, options) for source in sources[:KEPT_OPEN]]
        self._changes: tuple[Changes, ...] = ()
        self.untyped = self._kept[0].untyped
        self._summaries = [""] * len(sources)
        self.columns = self._kept[0].columns
        self.estimated_rows = 0
        for i, reader in enumerate(self._readers()):
            if {column.name for column in reader.columns} != {column.name for column in self.columns}:
                raise InputError(
                    f"{sources[i].name} has the columns {listed(c.name for c in reader.columns)}, but "
                    f"{sources[0].name} has {listed(c.name for c in self.columns)}. Choose files with the same columns."
                )
            # A column that is empty in one file looks like text there.
            kinds = {column.name: column.kind for column in reader.columns}
            self.columns = tuple(c._replace(kind=kinds[c.name]) if c.kind == "text" else c for c in self.columns)
            self.estimated_rows += reader.estimated_rows
            self._summaries[i] = reader.description

    def _readers(self) -> Iterator[Reader]:
        yield from self._kept
        for source in self._sources[KEPT_OPEN:]:
            reader = _open(source, self._options)
            for changes in self._changes:
                reader = reader.with_fields(changes)
            yield reader

    @property
    def fields(self) -> dict[str, Field]:
        """How each column is read, in the first file where it is of its kind."""
        kinds = {column.name: column.kind for column in self.columns}
        every = (field for reader in reversed(self._kept) for field in reader.fields)
        return {field.name: field for field in every if field.kind == kinds[field.name]}

    def with_fields(self, changes: Changes) -> FileTable:
        twin = copy(self)
        twin._kept = [reader.with_fields(changes) for reader in self._kept]
        twin._changes = (*self._changes, changes)
        kinds = {name: changes[name](field).kind for name, field in self.fields.items() if name in changes}
        twin.columns = tuple(column._replace(kind=kinds.get(column.name, column.kind)) for column in self.columns)
        return twin

    @property
    def description(self) -> str:
        """What was read and what was left out. It is complete once the rows have been read."""
        first, *others = [reader.description for reader in self._kept] + self._summaries[KEPT_OPEN:]
        if not others:
            return first
        notable = [
            f"{place}: {summary.partition(' Left out: ')[2].removesuffix('.')}"
            for place, summary in zip(self.places[1:], others, strict=True)
            if " Left out: " in summary
        ]
        more = f" Left out of {listed(notable, 3, quote=False)}." if notable else ""
        return f"{len(self.places):,} files, the first being {first}{more}"

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """The rows of these columns, in order, in bounded memory."""
        return self._chunks(names, [c.name for c in self.columns if c.kind == "duration" and c.name in names])

    def _chunks(self, names: Sequence[str], clocks: Sequence[str] = ()) -> Iterator[Chunk]:
        for i, reader in enumerate(self._readers()):
            chunks = self._labelled(partial(reader.chunks, names), i, names)()
            for name in clocks:
                chunks = watched(chunks, name, self._sources[i].name)
            yield from chunks
            self._summaries[i] = reader.description

    def parts(self, names: Sequence[str]) -> list[Part]:
        """The same rows as pieces of work that can be pickled, for processes that see the same paths."""
        return [
            self._labelled(part, i, names) for i, reader in enumerate(self._readers()) for part in reader.parts(names)
        ]

    def _labelled(self, part: Part, index: int, names: Sequence[str]) -> Part:
        kinds = {column.name: column.kind for column in self.columns}
        if unknown := [name for name in names if name not in kinds]:
            raise InputError(f"There is no column {listed(unknown)}. The columns are {listed(kinds)}.")
        return partial(_deliver, part, self.places[index] if self.places else "", kinds)

    def changed(self) -> bool:
        return self._stamps != [source.stamp() for source in self._sources]

    def read(self) -> pl.DataFrame:
        import polars as pl

        # Where a file has types, what it stores as text stays text.
        stored = [name for name, field in self.fields.items() if field.example and not self.untyped]
        table = self.with_fields(dict.fromkeys(stored, Field.as_text)) if stored else self
        frames = [chunk.frame for chunk in table._chunks([column.name for column in self.columns])]
        if not frames:
            raise InputError(f"There are no rows in {self._sources[0].name}. Check the export.")
        # Unlike concat, this needs none of Polars' threads.
        return reduce(pl.DataFrame.vstack, frames)


def _deliver(part: Part, place: str, kinds: dict[str, Kind]) -> Iterator[Chunk]:
    for chunk in part():
        if len(chunk.rows):
            yield Chunk(_conformed(chunk.frame, place, kinds), chunk.rows, place) if place else chunk


def _conformed(frame: pl.DataFrame, place: str, kinds: dict[str, Kind]) -> pl.DataFrame:
    """One file's columns with the types that they have in the others."""
    import polars as pl

    types = {"number": pl.Float64(), "date": pl.Datetime("us"), "duration": pl.Duration("us")}
    columns = []
    for column in frame:
        dtype = types.get(kinds[column.name], column.dtype)
        if type(column.dtype) is not type(dtype) and column.count():
            raise InputError(
                f"{place}: column {column.name!r} starts with {str(column.drop_nulls()[0])!r}, but in other files it "
                f"holds a {kinds[column.name]}. Correct it, or leave that file out."
            )
        columns.append(column.cast(dtype))
    return pl.DataFrame(columns)
