"""Find the readings of unknowns in a table: their values, their labels, and what is stated of their precision."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Column, find, listed, matches
from slopewise.data.frames import has_named_columns
from slopewise.data.opening import as_table, from_columns, with_arrays
from slopewise.data.tables import Table
from slopewise.data.values import to_numbers
from slopewise.data.written import with_labels
from slopewise.errors import InputError
from slopewise.inference import new_rows
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.noise.binomial import Binomial
from slopewise.noise.reading import NewReading, positive
from slopewise.solution import Solution

if TYPE_CHECKING:
    import polars as pl

_NO_READING = re.compile(r"[<>≤≥]|(?:b[lq][qdl]|bdl|[lu]?lo[dq]|n\.?d\.?|ovrflw|overflow)$", re.IGNORECASE)


class Precision(NamedTuple):
    option: str
    """`sigma`, `weight` or `trials`."""
    expr: Node
    """Of the fit's columns. The place after the last is a column that only the unknowns have."""


class Readings(NamedTuple):
    values: Array
    """On the scale of the curve. NaN for a blank cell or a fault."""
    faults: Mapping[int, str]
    """By position: what stood in a cell that is no reading."""
    labels: Mapping[str, pl.Series]
    replicates: Sequence[Sequence[int]]
    """The positions of each unknown's readings."""
    precision: Precision | None
    """None where the fit itself knows the scatter at any x."""
    columns: Array
    """Those that `precision` may read, with NaN for x."""
    name: str
    """Of the column that holds the readings."""

    def stated(self, rows: Sequence[int], x: Callable[[], float]) -> Array:
        """The sigma, weight or trials of these readings. `x` gives a first estimate, should that matter."""
        assert self.precision is not None
        columns = self.columns[:, rows]
        if 0 in e.leaves(self.precision.expr, "data"):
            columns[0] = x()
        return _evaluated(self.precision.expr, columns)


def opened(solution: Solution, data: Any, **reading: Any) -> Table:
    """Bare numbers are the readings."""
    name = solution.layout.y.name
    if isinstance(data, str | PathLike | Table) or has_named_columns(data):
        return as_table(data, [name], **reading)
    return from_columns({name: [data] if isinstance(data, numbers.Real) else data})


@np.errstate(all="ignore")
def readings_in(solution: Solution, table: Table, by: Any, given: NewReading) -> Readings:
    layout, response = solution.layout, new_rows.response(solution)
    if 0 in e.leaves(response, "data"):
        raise InputError(
            f"The left side holds {layout.x[0].bare}, which an unknown lacks. Move it to the right side, and fit again."
        )
    table, keys = _with_keys(table, by)
    table, precision, own = _precision(solution, table, given)
    needed = new_rows.beyond_x(layout, [response, *([precision.expr] if precision and not own else [])])
    names = {place: new_rows.counterpart(table, column) for place, column in needed.items() if column != layout.y}
    names |= {len(layout.columns): own} if own else {}
    measured = _column_of_readings(solution, table, [*keys, *names.values()])
    names |= {place: measured for place, column in enumerate(layout.columns) if column == layout.y}

    cells = {name: _numbers_and_texts(table, name) for name in set(names.values())}
    raw, texts = cells[measured]
    blank = np.full(len(raw), math.nan)
    columns = np.array([cells[names[i]][0] if i in names else blank for i in range(len(layout.columns) + 1)])
    values = _evaluated(response, columns)
    lowest, highest = solution.noise.mean_range
    possible = np.isfinite(values) & (lowest <= values) & (values <= highest)
    faults = {i: repr(text) for i, text in texts.items()}
    faults |= {int(i): f"{raw[i]:g}, which the model cannot take" for i in np.flatnonzero(~possible & ~np.isnan(raw))}
    shown = keys or [c.name for c in table.columns if c.kind == "text" and c.name not in names.values()]
    labels = _labels(table, shown)
    replicates = _replicates(labels.values()) if keys else [[i] for i in range(len(raw))]
    return Readings(np.where(possible, values, math.nan), faults, labels, replicates, precision, columns, measured)


def _evaluated(expr: Node, columns: Array) -> Array:
    return stack(Tape((), [expr])(list(columns)), columns.shape[1:])[0]


def _with_keys(table: Table, by: Any) -> tuple[Table, list[str]]:
    """`by` is the name of a column, several names, or a label for each row."""
    if by is None:
        return table, []
    names = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [str(by)]
    are_names = all(isinstance(name, str) and matches(table.columns, name) for name in names)
    if len(names) > 1 and not are_names and not table.paths:
        return with_arrays(table, {"label": by}), ["label"]
    return table, [find(table.columns, str(name)).name for name in names]


def _precision(solution: Solution, table: Table, given: NewReading) -> tuple[Table, Precision | None, str]:
    """With the name of the table's own column for it, if it has one that the fit had not."""
    noise, layout = solution.noise, solution.layout
    own_column = e.data(len(layout.columns))
    said = {option: value for option, value in given._asdict().items() if value is not None}
    if len(said) > 1:
        raise InputError("Give the new reading's sigma or its weight, not both.")
    for option, value in said.items():
        if isinstance(value, str):
            return table, Precision(option, own_column), find(table.columns, value).name
        if np.ndim(value):
            return with_arrays(table, {option: value}), Precision(option, own_column), option
        return table, Precision(option, e.number(float(positive(option, value, 1)[0]))), ""
    if isinstance(noise, Binomial):
        return table, Precision("trials", noise.trials), ""
    if noise.weights is None:
        return table, None, ""
    others = [column for column in new_rows.beyond_x(layout, [noise.weights.expr]).values() if column != layout.y]
    if others and all(new_rows.has(table, column) for column in others):
        return table, Precision(noise.reading_option, noise.weights.expr), ""
    if noise.reading_option == "sigma" and matches(table.columns, "sigma"):
        return table, Precision("sigma", own_column), find(table.columns, "sigma").name
    if others:
        option = noise.reading_option
        raise InputError(
            f"Each row of this fit had its own {option}, so the unknowns need one too. Add "
            f"{listed(map(new_rows.name_of, others))} to their columns, or give {option}= (on the command line, "
            f"--new-{option})."
        )
    return table, None, ""


def _column_of_readings(solution: Solution, table: Table, taken: Collection[str]) -> str:
    """The one named like the fit's y, or else the only one that could hold them."""
    x, y = solution.layout.x[0], solution.layout.y
    if new_rows.has(table, y):
        return new_rows.counterpart(table, y)
    rest = [column for column in table.columns if column.name not in taken and not matches([column], x.bare)]
    numeric: list[Column] = [column for column in rest if column.kind == "number"] or rest
    if len(numeric) != 1 or _is_in_doubt(table, numeric[0], rest):
        raise InputError(
            f"The unknowns have the columns {listed(c.name for c in table.columns)}, and it is not clear which holds "
            f"the readings. Name it {y.name!r}, as in the fit."
        )
    new_rows.check_unit(y, numeric[0])
    return numeric[0].name


def _is_in_doubt(table: Table, chosen: Column, candidates: Sequence[Column]) -> bool:
    """Whether the column counts the rows, or a column of text could be readings that all or mostly failed.

    Text passes for labels only if it stands before the chosen column, with no number and no mark such as `<LOD`.
    """
    values, _ = _numbers_and_texts(table, chosen.name)
    if len(values) > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return True
    for column in candidates:
        if column.kind != "text" or column == chosen:
            continue
        values, texts = _numbers_and_texts(table, column.name)
        follows = bool(texts) and candidates.index(column) > candidates.index(chosen)
        if follows or np.isfinite(values).any() or any(map(_NO_READING.match, texts.values())):
            return True
    return False


def _numbers_and_texts(table: Table, name: str) -> tuple[Array, dict[int, str]]:
    """A column as numbers, and by position the text of each cell that is none."""
    from slopewise.files.find.fields import BadCell, Field

    with suppress(InputError):
        piece = new_rows.loaded(table, [name])
        return np.asarray(to_numbers(piece.values[name], name, None, piece.rows), dtype=float), {}
    field = table.fields.get(name, Field(name, 0, "number"))._replace(kind="number")
    cells = new_rows.loaded(table.with_fields({name: Field.as_text}), [name]).values[name].to_list()
    values, texts = np.full(len(cells), math.nan), {}
    for i, cell in enumerate(cells):
        try:
            values[i] = None if cell is None else field.read(str(cell).strip())
        except BadCell:
            texts[i] = str(cell).strip()
    return values, texts


def _labels(table: Table, names: Sequence[str]) -> dict[str, pl.Series]:
    import polars as pl

    def as_written(values: Any) -> pl.Series:
        labels = pl.Series(values, nan_to_null=True)
        if table.untyped and labels.dtype.is_float() and (labels == labels.cast(pl.Int64, strict=False)).all():
            return labels.cast(pl.Int64, strict=False)
        return labels

    values = new_rows.loaded(with_labels(table, names), names).values if names else {}
    return {name: as_written(values[name]) for name in names}


def _replicates(labels: Iterable[pl.Series]) -> list[list[int]]:
    """In the order of the table. A row without a label stands alone."""
    groups: dict[Any, list[int]] = {}
    for i, key in enumerate(zip(*labels, strict=True)):
        groups.setdefault(i if all(label in (None, "") for label in key) else key, []).append(i)
    return list(groups.values())
