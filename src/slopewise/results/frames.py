"""Save a result's table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from slopewise.results.result import Writer

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^([=@\t\r]|[+-].*[^\d.])"


def frame_writers(frame: Callable[[], pl.DataFrame]) -> dict[str, Writer]:
    return {".csv": lambda path: for_csv(frame()).write_csv(path), ".parquet": lambda path: frame().write_parquet(path)}


def for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe before it."""
    import polars as pl

    names = pl.Series(frame.columns).str.replace(_FORMULA, "'$1")
    frame = frame.with_columns(pl.selectors.string().str.replace(_FORMULA, "'$1"))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))
