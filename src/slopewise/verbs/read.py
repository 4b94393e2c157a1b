"""Read a file without fitting it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> "pl.DataFrame":
    """The table in a file, found as every verb finds it. `dates` and `missing` are options too."""
    from slopewise.files import open_table

    return open_table(path, sheet=sheet, cells=cells, decimal=decimal, encoding=encoding, **reading).read()


def example() -> Path:
    """A CSV of 19 classroom measurements: heat against dissolved mass of ammonium chloride.

    The figures are from github.com/gcronin/LinearRegression.
    """
    return Path(__file__).parent.parent / "examples" / "enthalpy.csv"
