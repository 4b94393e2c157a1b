"""Read a file without fitting it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slopewise.columns import find

if TYPE_CHECKING:
    import polars as pl


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    labels: str | Sequence[str] = (),
    **reading: Any,
) -> "pl.DataFrame":
    """The table in a file, found as every verb finds it. `dates` and `missing` are options too.

    The columns named in `labels` stay as written, so that 1.1 and 1.10 remain two.
    """
    from slopewise.files import open_table
    from slopewise.files.find.fields import Field

    table = open_table(path, sheet=sheet, cells=cells, decimal=decimal, encoding=encoding, **reading)
    names = [find(table.columns, str(name)).name for name in ([labels] if isinstance(labels, str) else labels)]
    return table.with_fields(dict.fromkeys(names, Field.as_text)).read()


def example() -> Path:
    """A CSV of 19 classroom measurements: heat against dissolved mass of ammonium chloride.

    The figures are from github.com/gcronin/LinearRegression.
    """
    return Path(__file__).parent.parent / "examples" / "enthalpy.csv"
