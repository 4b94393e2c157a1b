"""A table that has been found: its columns, the reading of its rows, and the account of what was left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import groupby
from typing import Self

import numpy as np

from slopewise.columns import Column, listed
from slopewise.errors import InputError
from slopewise.files.find import cells as c
from slopewise.files.find.cells import Cell, Row, row_of
from slopewise.files.find.choose import choose, runs_along_rows
from slopewise.files.find.fields import BadCell, Changes, Field, changed, learn, order_in, order_remark, series_of
from slopewise.files.find.footer import body_length, ends_like_a_total
from slopewise.files.find.header import distinct
from slopewise.files.find.locate import CellGrid, Found, locate
from slopewise.files.formats.reader import Chunk, numbered
from slopewise.files.options import OPEN_END, Area, Options, letters, option

MOST_NOTED = 1000  # rows left out that are remembered one by one
_QUOTED = 30


class FoundTable:
    """`separator` is that of a text file, and None for a sheet."""

    def __init__(self, tables: Sequence[Found], options: Options, name: str, separator: str | None = None) -> None:
        table = choose(tables, options, name)
        self.name, self.sheet, self.exclude = name, table.grid.sheet, options.exclude
        self.noun = "line" if separator else "row"
        self.left_out = [] if options.area else _surroundings(table, self.noun)
        self.turned = runs_along_rows(table, options.wanted)
        if self.turned:
            table, self.noun, separator = _turned(table, options), "column", None
        self.pattern, self.head, self.open_ended = table.pattern, table.body, table.open_ended
        self.asides: dict[int, str] = {}
        self.last = OPEN_END if self.open_ended else self.head[-1].number
        sound = [row for row in self.head if not self._left_out(row)]
        names = _kept_names(table, sound, options)
        left = options.area.left if options.area and not self.turned else 0
        self.fields, self.remarks = learn(distinct(names, left), sound, options, whole=not self.open_ended)
        self.columns = tuple(Column(field.name, field.kind, field.place - left + 1) for field in self.fields)
        if sound and not self.open_ended and ends_like_a_total(sound, self.pattern):
            last = sound[-1].number
            doubt = f"{self.noun} {last} equals the sum or mean of the others (drop it with {option('exclude', last)})"
            self.remarks += [doubt] * (last not in self.exclude)
        if beside := _beside(table, names) if not options.area else None:
            self.left_out.append(f"the cells beside it in {beside}")
        others = dict.fromkeys(other.grid.sheet for other in tables if other.grid.sheet != self.sheet)
        self.left_out += [f"sheet {sheet!r}" for sheet in others]
        self.spaced = separator == " "
        self.width = 0 if separator is None or (options.area and not self.spaced) else _width(table, separator)
        self.unnamed = _split_number(table, self.width) if separator == "," else None

    def select(self, names: Sequence[str]) -> list[Field]:
        by_name = {field.name: field for field in self.fields}
        return [by_name[name] for name in names]

    def settle_dates(self, names: Sequence[str], later: Iterable[Row]) -> None:
        """A fast logger's first rows all fall on one day. Look at `later` ones until a day above 12 shows the order."""
        undecided = {i for i, field in enumerate(self.fields) if field.name in names and field.lacks_order}
        for row in later if undecided else ():
            for i in list(undecided):
                if order := order_in([row.text(self.fields[i].place)]):
                    self.fields[i] = self.fields[i].with_order(order)
                    self.remarks += {order_remark(order)} - set(self.remarks)
                    undecided.discard(i)
            if not undecided:
                return

    def read(self, rows: Iterable[Row], fields: Sequence[Field]) -> Chunk:
        """The measurements among `rows`. Each row is judged alone, so any part of a file can be read anywhere."""
        kept = [row for row in rows if not self._left_out(row)]
        for row in kept if self.width else ():
            self._check_width(row)
        numbers = numbered(np.array([row.number for row in kept], dtype=np.int64))
        columns = {field: [self._value(row, field) for row in kept] for field in fields}
        if all(field.kind == "number" for field in fields):
            return Chunk({field.name: np.array(values, dtype=float) for field, values in columns.items()}, numbers)
        import polars as pl

        return Chunk(pl.DataFrame([series_of(field, values) for field, values in columns.items()]), numbers)

    def without_footer(self, tail: list[Row]) -> list[Row]:
        """The last rows of a table that goes on past its sample."""
        rows = [row for row in tail if not self.pattern.is_blank(row)]
        end = body_length(rows, self.pattern)
        for row in rows[end:]:
            self._note(row)
        self.last = rows[end - 1].number if end else tail[0].number - 1 if tail else self.last
        return rows[:end]

    def _left_out(self, row: Row) -> bool:
        if self.pattern.is_blank(row):
            return True
        if aside := self.pattern.is_aside(row):
            self._note(row)
        return aside

    def _note(self, row: Row) -> None:
        if len(self.asides) < MOST_NOTED:
            self.asides[row.number] = _first_text(row)

    def _value(self, row: Row, field: Field) -> Cell | None:
        try:
            return field.read(row.cell(field.place))
        except BadCell as problem:
            if row.number in self.exclude:
                return None
            if field.tolerant:
                return np.inf
            more = ""
            if row.at(field.place) not in c.VALUES:
                more = f", or leave it out with {option('exclude', row.number)}"
                more += "" if self.pattern.is_data(row) else ". If the table ends here, choose it with --cells"
            raise InputError(
                f"{self._where(row)}: column {field.name!r} (cell {self.address(row, field)}) "
                f"holds {row.text(field.place)[:200]!r}, {problem}{more}."
            ) from None

    def address(self, row: Row, field: Field) -> str:
        column, number = (row.number - 1, field.place + 1) if self.turned else (field.place, row.number)
        return f"{letters(column)}{number}"

    def _check_width(self, row: Row) -> None:
        """A stray or missing separator moves values into the wrong columns."""
        count = len(row.cells)
        if count == self.width or row.number in self.exclude or not self.pattern.has_value(row):
            return
        beyond = self.unnamed or self.fields[-1].place + 1
        if row.at(beyond) == c.NUMBER if count > self.width else self.spaced:
            cause = (
                "Mark each empty cell with NA"
                if count < self.width
                else "Look for a decimal comma or a stray separator"
            )
            raise InputError(
                f"{self._where(row)}: there are {count} cells where the table has {self.width}. {cause}, "
                f"leave it out with {option('exclude', row.number)}, or choose the columns with --cells."
            )

    def _where(self, row: Row) -> str:
        return f"{self.title}, {self.noun} {row.number}"

    @property
    def title(self) -> str:
        return f"{self.name}, sheet {self.sheet!r}" if self.sheet else self.name

    @property
    def description(self) -> str:
        first = self.head[0].number
        extent = f"{self.noun}s {first} to {'the end' if self.last == OPEN_END else self.last}"
        series = "series along rows" if self.turned else "columns"
        remarks = f"; {', '.join(self.remarks)}" if self.remarks else ""
        read = f"{self.title}: {extent}, {series} {listed((field.name for field in self.fields), 6)}{remarks}."
        left_out = [*self.left_out, *_stretches(dict(self.asides), self.noun)]
        return read + f" Left out: {listed(left_out, 6, quote=False)}." * bool(left_out)


class CellReader:
    """What the readers of text and of workbooks share: a table found among cells."""

    untyped = True
    layout: FoundTable

    @property
    def description(self) -> str:
        return self.layout.description

    @property
    def fields(self) -> Sequence[Field]:
        return self.layout.fields

    def with_fields(self, changes: Changes) -> Self:
        twin = copy(self)
        twin.layout = copy(self.layout)
        twin.layout.fields = changed(self.fields, changes)
        return twin


def _turned(table: Found, options: Options) -> Found:
    """The table with rows for columns. A position is then a row's number, and a row number a column's."""
    lines = {row.number: row for row in ([table.header.names] if table.header else []) + table.body}
    first, last = min(lines), max(lines)
    rows = [
        row_of(place + 1, [lines[n].cell(place) if n in lines else "" for n in range(1, last + 1)], options.missing)
        for place in table.pattern.span
    ]
    within = options._replace(area=Area(1, OPEN_END, first - 1, last - 1))
    return choose(locate(CellGrid(rows, True, table.grid.sheet), within), within, "the rows")


def _kept_names(table: Found, rows: Sequence[Row], options: Options) -> dict[int, str]:
    """Without the unnamed columns that hold nothing, or only a few notes."""
    kept = {}
    for place, name in table.names.items():
        filled = 0 if name else sum(row.at(place) != c.BLANK for row in rows)
        asked = options.area or str(place + 1) in options.wanted
        if (
            name
            or 2 * filled > len(rows)
            or (filled and (asked or (place in table.pattern.values and not table.header)))
        ):
            kept[place] = name
    return kept or table.names


def _width(table: Found, separator: str) -> int:
    """How many cells a line has."""
    usual = Counter(len(row.cells) for row in table.body).most_common(1)[0][0]
    if table.header is None or separator == " ":
        return usual
    named = len(table.header.names.cells)
    return named if separator == "," else max(named, usual)


def _split_number(table: Found, width: int) -> int | None:
    """The first column past the header, if it may hold the digits after a decimal comma."""
    past = [row.text(width) for row in table.body if len(row.cells) > width]
    pointed = past and any("." in row.text(place) for row in table.body for place in table.pattern.values)
    return width if table.header and width and past and not pointed and all(map(str.isdigit, past)) else None


def _surroundings(table: Found, noun: str) -> list[str]:
    used = {row.number for row in (*table.body, *(table.header or ())[:2]) if row}
    outside = [row for row in table.grid.rows if row.number not in used]
    inside = range(table.body[0].number, table.body[-1].number)
    outside = [row for row in outside if row.number not in inside or not table.pattern.is_blank(row)]
    return _stretches({row.number: _first_text(row) for row in outside}, noun, sorted(used))


def _stretches(texts: dict[int, str], noun: str, used: Sequence[int] | None = None) -> list[str]:
    """`lines 1 to 3 ('Title')`, for each stretch of rows that is unbroken, or unbroken by those `used`."""
    numbers = sorted(texts)
    keys = np.array(numbers) - np.arange(len(numbers)) if used is None else np.searchsorted(used, numbers)
    words = []
    for _, pairs in groupby(zip(keys, numbers, strict=True), key=lambda pair: pair[0]):
        first, *rest = (number for _, number in pairs)
        words.append((f"{noun}s {first} to {rest[-1]}" if rest else f"{noun} {first}") + f" ({texts[first]!r})")
    return words


def _first_text(row: Row) -> str:
    text = row.text(len(row.shape) - len(row.shape.lstrip()))
    return text if len(text) <= _QUOTED else text[:_QUOTED] + "..."


def _beside(table: Found, names: dict[int, str]) -> str:
    level = [row for row in table.grid.rows if table.area.top <= row.number <= table.body[-1].number]
    level = [row for row in level if not table.pattern.is_aside(row) or table.pattern.key(row) in table.pattern.repeats]
    others = [place for place in range(max((len(row.shape) for row in level), default=0)) if place not in names]
    places = [letters(place) for place in others if any(row.at(place) != c.BLANK for row in level)]
    return f"column{'s' * (len(places) > 1)} {listed(places, 4, quote=False)}" if places else ""
