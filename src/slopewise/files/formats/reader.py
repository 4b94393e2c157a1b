"""What the reader of every format delivers."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypeVar

from slopewise.columns import Array, Column

if TYPE_CHECKING:
    import polars as pl

    from slopewise.files.find.fields import Changes, Field

T = TypeVar("T")
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
PART_BYTES = 64 << 20
MAX_COLUMNS = 20_000  # a spreadsheet has 16,384


class Chunk(NamedTuple):
    data: pl.DataFrame | dict[str, Array]
    """A few rows of plain numbers come as arrays, NaN where missing: Polars takes longer to load than a fit."""
    rows: range | Array
    """The file's own line or row numbers; positions from 0 in Parquet."""
    file: str = ""
    """One of the table's `places`, if it has any."""

    @property
    def values(self) -> Mapping[str, pl.Series | Array]:
        return self.data if isinstance(self.data, dict) else self.data.to_dict()

    @property
    def frame(self) -> pl.DataFrame:
        if not isinstance(self.data, dict):
            return self.data
        import polars as pl

        return pl.DataFrame([pl.Series(name, values, nan_to_null=True) for name, values in self.data.items()])


Part: TypeAlias = Callable[[], Iterator[Chunk]]


class Reader(Protocol):
    columns: tuple[Column, ...]
    estimated_rows: int
    untyped: bool
    """Whether only the look of its cells tells numbers from labels."""

    @property
    def fields(self) -> Sequence[Field]: ...

    def with_fields(self, changes: Changes) -> Reader: ...

    @property
    def description(self) -> str: ...

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]: ...

    def parts(self, names: Sequence[str]) -> list[Part]: ...


def numbered(rows: Array) -> range | Array:
    """Ascending row numbers, as a range if they have no gap."""
    return range(int(rows[0]), int(rows[-1]) + 1) if len(rows) and rows[-1] - rows[0] == len(rows) - 1 else rows


_threads_lost = False


def polars_has_threads() -> bool:
    """False in a process forked from one that had Polars, where its parsers would wait for ever."""
    return not _threads_lost


def with_threads(work: Callable[[], Iterable[T]]) -> Iterator[T]:
    """What `work` yields, run where Polars has its threads."""
    if polars_has_threads():
        return iter(work())
    from slopewise.files.formats.fresh import in_fresh_process

    return in_fresh_process(work)


def _after_fork() -> None:
    global _threads_lost
    _threads_lost = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
