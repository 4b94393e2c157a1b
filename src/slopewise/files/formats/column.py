"""Read the columns of frames, dicts and Parquet, which come without a layout, by the rules for a file's cells."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.files.find.cells import Cell, Row, shape_of
from slopewise.files.find.fields import BadCell, Field, learn, order_in, series_of
from slopewise.files.formats.reader import polars_has_threads
from slopewise.files.options import Options

if TYPE_CHECKING:
    import polars as pl

SAMPLED = 200
"""The cells that settle a column's kind and conventions."""
_WORTH_BULK = 1000  # cells: for fewer, Python is as quick as Polars' patterns are to compile


def sample_positions(count: int) -> Array:
    """Evenly spread, so that a sorted column shows its whole range."""
    return np.linspace(0, count - 1, min(count, SAMPLED)).astype(np.intp)


def learn_texts(columns: Mapping[str, pl.Series], options: Options) -> dict[str, Field]:
    """The field of each column of text. As in a file, one column's decimal mark or date order may settle another's."""
    samples = []
    for column in columns.values():
        present = column.drop_nulls()
        samples.append([present[i].strip() for i in sample_positions(len(present)).tolist()])
    shapes = {text: shape_of(text, options.missing) for text in set().union(*samples)} | {"": shape_of("")}
    rows = [
        Row(0, list(cells), "".join(map(shapes.__getitem__, cells))) for cells in zip_longest(*samples, fillvalue="")
    ]
    fields, _ = learn(dict(enumerate(columns)), rows, options, whole=True)
    return {field.name: field for field in fields}


def date_order(values: Any) -> str | None:
    """The order of day and month that any of these texts shows."""
    import polars as pl

    if not isinstance(values, pl.Series) or values.dtype != pl.String:
        return None
    return order_in({text.strip().partition(" ")[0] for text in values.drop_nulls().unique()})


def read_column(values: Any, field: Field, rows: Sequence[int] | Array, exclude: Collection[int] = ()) -> Any:
    """A NumPy array or Polars series with its text read, and without the values that count as missing."""
    if isinstance(values, np.ndarray) and (values.dtype.kind == "f" or not field.sentinels):
        return np.where(np.isin(values, list(field.sentinels)), np.nan, values) if field.sentinels else values
    import polars as pl

    values = pl.Series(field.name, values)
    if values.dtype in (pl.String, pl.Categorical, pl.Enum) and field.kind != "text":
        values = _read_text(values.cast(pl.String), field, rows, exclude)
    if values.dtype in (pl.String, pl.Categorical, pl.Enum) and field.missing:
        text = values.cast(pl.String)
        absent = [label for label in text.drop_nulls().unique() if label.strip().lower() in field.missing]
        return _blanked(text, text.is_in(absent).arg_true()) if absent else values
    if values.dtype.is_numeric() and field.sentinels:
        return _blanked(values, np.flatnonzero(np.isin(values.cast(pl.Float64).to_numpy(), list(field.sentinels))))
    return values


def _blanked(values: pl.Series, positions: Any) -> pl.Series:
    return values.clone().scatter(positions, None)


def _read_text(text: pl.Series, field: Field, rows: Sequence[int] | Array, exclude: Collection[int]) -> pl.Series:
    if len(text) < _WORTH_BULK or field.doubt or not polars_has_threads():
        return _one_by_one(text, range(len(text)), field, rows, exclude)
    from slopewise.files.formats.bulk import from_text

    values, doubt = from_text(text.str.strip_chars(), field)
    if len(doubtful := doubt.arg_true()):
        values = values.scatter(doubtful, _one_by_one(text[doubtful], doubtful.to_list(), field, rows, exclude))
    return values.alias(field.name)


def _one_by_one(
    text: pl.Series, positions: Sequence[int], field: Field, rows: Sequence[int] | Array, exclude: Collection[int]
) -> pl.Series:
    cells = text.to_list()
    known: dict[str | None, Cell | None] = {None: None}
    for position, cell in zip(positions, cells, strict=True):
        if cell in known:
            continue
        try:
            known[cell] = field.read(cell.strip())
        except BadCell as problem:
            if field.tolerant:
                known[cell] = np.inf
            elif rows[position] not in exclude:
                cause = f"{problem}. Or" if field.example else f"which is not a {field.kind}. Correct it,"
                raise InputError(
                    f"Row {rows[position]} of column {field.name!r} holds the text {cell[:200]!r}, {cause} "
                    "exclude that row, or choose another column."
                ) from None
    values = [known.get(cell) for cell in cells]
    if field.tolerant and exclude:
        values = [None if v == np.inf and rows[i] in exclude else v for i, v in zip(positions, values, strict=True)]
    return series_of(field, values)
