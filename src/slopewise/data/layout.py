"""Which columns play which part, and how a table's rows become blocks of numbers."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Column, Columns, Kind, find, listed, matrix_names
from slopewise.data.block import Block
from slopewise.data.frames import has_named_columns, is_pandas_series
from slopewise.data.opening import as_table, from_columns
from slopewise.data.tables import Piece, Table, merge_by_name
from slopewise.data.values import MAX_LEVELS, Coding, as_matrix, as_values, coding_of, is_text, to_numbers
from slopewise.data.written import Style
from slopewise.errors import InputError

_TIME = (
    r"t|(elapsed[ _]?)?time([ _]?stamp|[ _]\w+)?|elapsed|date(time)?|(sec|second|min|minute|hour|day|week|month|year)s?"
)


class Layout(NamedTuple):
    x: tuple[Column, ...]
    y: Column
    extra: tuple[Column, ...] = ()
    codings: Mapping[str, Coding] = {}
    passed_over: tuple[str, ...] = ()
    """Row counters and labels that were not taken as inputs."""
    styles: Mapping[str, Style] = {}
    responses: tuple[Column, ...] = ()
    """If there are several. Their rows are then stacked, and the last x is hidden: see `data.stacking`."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """In the order of `Block.columns`."""
        return (*self.x, self.y, *self.extra)

    @property
    def visible(self) -> Layout:
        """Without the hidden x of several responses."""
        return self._replace(x=self.x[:-1]) if self.responses else self

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.columns))

    @property
    def short_names(self) -> list[str]:
        return short_names(self.columns)

    @property
    def one_x(self) -> bool:
        """Whether the only input can be an axis."""
        return len(self.x) == 1 and self.x[0].kind != "text"

    @property
    def first_x_is_the_number(self) -> bool:
        """Whether it is the only input that is not a category."""
        return [i for i, column in enumerate(self.x) if column.kind != "text"] == [0]

    @property
    def ordering(self) -> int | None:
        """The x along which rows follow each other: the only one, or the only one that is a time."""
        if self.one_x:
            return 0
        times = [i for i, c in enumerate(self.x) if c.kind in ("date", "duration")]
        times = times or [i for i, c in enumerate(self.x) if c.kind == "number" and re.fullmatch(_TIME, c.bare, re.I)]
        return times[0] if len(times) == 1 else None

    def unit(self, column: Column) -> str:
        return self.codings[column.name].unit if column.name in self.codings else column.unit

    def label(self, column: Column) -> str:
        unit = self.unit(column)
        return f"{column.bare} ({unit})" if unit and column.name in self.codings else column.name

    def coded(self, table: Table, whole: Piece | None) -> Layout:
        """With the levels of text and the earliest of dates, for which a stream is read once."""
        kinds = {column.name: column.kind for column in self.columns if column.kind != "number"}
        if not kinds:
            return self._styled(table)
        task = partial(_codings, kinds)
        codings = task(whole) if whole else table.reduce(list(kinds), task, partial(merge_by_name, Coding.merge))
        for name, coding in codings.items():
            if len(coding.levels) > MAX_LEVELS:
                raise InputError(
                    f"Column {name!r} has more than {MAX_LEVELS:,} different labels, which is the limit. "
                    "Choose another column."
                )
        return self._replace(codings=codings)._styled(table)

    def _styled(self, table: Table) -> Layout:
        if not (fields := table.fields):
            return self
        styles = {c.name: Style.of(fields[c.name]) for c in self.x if c.name in fields}
        return self._replace(styles={name: style for name, style in styles.items() if any(style)})

    def block(self, piece: Piece, places: Sequence[str] = (), ignore: Collection[int] = ()) -> Block:
        """The piece's rows as they are: not copied, not checked, and in their own number types."""

        def numbers(column: Column) -> Array:
            name = column.name
            return to_numbers(piece.values[name], name, self.codings.get(name), piece.rows, ignore)

        in_place = piece.matrix is not None and [c.name for c in self.x] == matrix_names(len(piece.matrix))
        x = piece.matrix if in_place and piece.matrix is not None else list(map(numbers, self.x))
        return Block(x, numbers(self.y), piece.rows, list(map(numbers, self.extra)), places=places)

    def inputs(self, new: Any) -> tuple[Columns, int, bool]:
        """New values of x, in any form that `predict` takes: their columns, their count, and whether it was one."""
        k = len(self.x)
        if is_pandas_series(new) and new.index.dtype.kind == "O" and (k > 1 or self.x[0].name in new):
            new = new.to_dict()  # one row of a pandas frame
        is_table = isinstance(new, Table | os.PathLike) or has_named_columns(new)
        if is_table or (isinstance(new, str) and (k != 1 or self._is_path(new))):
            one = isinstance(new, Mapping) and all(np.ndim(value) == 0 for value in new.values())
            given, rows = self._from_table({name: [value] for name, value in new.items()} if one else new)
        elif k <= 1:
            one = np.ndim(new) == 0
            given = self._read([as_values([new] if one else new, "x")])
            rows = range(len(given[0]))
        else:
            matrix = np.array(new, dtype=object) if self.codings and not isinstance(new, np.ndarray) else as_matrix(new)
            one = matrix.ndim == 1
            if matrix.ndim not in (1, 2) or matrix.shape[-1] != k:
                raise InputError(f"The model reads {listed(c.name for c in self.x)}. Give {k} values for each row.")
            matrix = np.atleast_2d(matrix).T
            if type(matrix) is np.ndarray and matrix.dtype.kind in "fiub" and not (self.codings or self.styles):
                return matrix.astype(float, copy=False), matrix.shape[1], one
            given, rows = self._read([as_values(column, "x") for column in matrix]), range(matrix.shape[1])
        columns = [to_numbers(v, c.name, self.codings.get(c.name), rows) for v, c in zip(given, self.x, strict=False)]
        columns = [np.asarray(column, dtype=float) for column in columns]
        for i, column in enumerate(self.x):
            if column.kind == "number" and column.name in self.styles:
                columns[i] = self.styles[column.name].blanked(columns[i])
        return columns, len(rows), one

    def _from_table(self, new: Any) -> tuple[list[Any], range | Array]:
        table = as_table(new, [column.name for column in self.x])
        names = self.counterparts(table)
        table = self.as_fitted(table, names)
        piece = table.load(list(dict.fromkeys(names)) or [table.columns[0].name], most_bytes=sys.maxsize)
        if piece is None:
            raise InputError("New values cannot lie on a cluster. Compute them first, or use map_partitions.")
        return [piece.values[name] for name in names], piece.rows

    def _read(self, given: list[Any]) -> list[Any]:
        """New values of each x, with any text read."""
        if not (self.x and any(map(is_text, given))):
            return given
        names = [column.name for column in self.x]
        table = self.as_fitted(from_columns(dict(zip(names, given, strict=True))), names)
        return list(table.head(names).values.values())

    def as_fitted(self, table: Table, names: Sequence[str]) -> Table:
        """The table, with the text of these columns read as that of x was."""
        if not (fields := table.fields):
            return table
        from slopewise.files.find.fields import Field

        changes: dict[str, Callable[[Field], Field]] = {}
        for column, name in zip(self.x, names, strict=True):
            style = self.styles.get(column.name, Style())
            if column.kind == "text":
                if any(isinstance(level, str) for level in self.codings[column.name].levels):
                    changes[name] = Field.as_text
            elif name in fields:
                self._check_unit(column, Style.of(fields[name]).unit, table.untyped)
            if column.kind == "duration":
                changes[name] = partial(Field.timed_as, header=column.name)
            elif any(style) and column.kind != "text":
                changes[name] = partial(style.applied, in_file=table.untyped)
        return table.with_fields(changes) if changes else table

    def _check_unit(self, column: Column, new: str, in_file: bool) -> None:
        """A file's cells may carry a unit that the fit does not know of, as one saved without its styles does not."""
        unit = self.styles.get(column.name, Style()).unit or self.unit(column)
        if new and new != unit and (unit or not in_file):
            fitted = f"in {unit}" if unit else "as plain numbers"
            raise InputError(f"The fit read {column.name!r} {fitted}, and these values are in {new}. Convert them.")

    def _is_path(self, text: str) -> bool:
        """As against one value of the only x: a label, a date, or a number as text."""
        return os.path.isfile(text) or (self.x[0].kind != "text" and os.path.splitext(text)[1][1:].isalpha())

    def counterparts(self, table: Table) -> list[str]:
        """The columns of another table that stand for x."""
        return [self._counterpart(table, column) for column in self.x]

    def _counterpart(self, table: Table, column: Column) -> str:
        if any(other.name == column.name for other in table.columns):
            return column.name
        alone = len(self.x) == len(table.columns) == 1
        other = table.columns[0] if alone else find(table.columns, column.bare)
        if alone and other.bare == self.y.bare != column.bare:
            raise InputError(
                f"{other.name!r} is what the fit predicts, from {column.name!r}. Give that column; or, to read "
                f"{column.bare} off the curve, use invert."
            )
        if other.unit and column.unit and other.unit != column.unit:
            raise InputError(f"The fit read {column.name!r}, and these values are {other.name!r}. Convert them.")
        return other.name


def short_names(columns: Sequence[Column]) -> list[str]:
    """Each column's bare name, unless another shares it."""
    owners: dict[str, set[str]] = {}
    for column in columns:
        owners.setdefault(column.bare, set()).add(column.name)
    return [column.bare if len(owners[column.bare]) == 1 else column.name for column in columns]


def _codings(kinds: Mapping[str, Kind], piece: Piece) -> dict[str, Coding]:
    return {name: coding_of(piece.values[name], kind) for name, kind in kinds.items()}
