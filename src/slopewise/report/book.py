"""What a result hands to a spreadsheet: parameters, columns, and columns worked out from both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from slopewise.columns import Array
from slopewise.models.expression import Node
from slopewise.report.document import Chart, Panel

_MOST_PLOTS = 12


class SheetColumn(NamedTuple):
    """A column of a sheet."""

    header: str
    values: Array | Sequence[Any] = ()
    formula: Node | None = None
    """In place of values. Its data are the earlier fields of the same row, and its parameters are the book's.

    Its outermost operation may also be `max`.
    """
    levels: Sequence[Any] = ()
    """For categories: the label of each value."""
    is_date: bool = False
    """Whether the numbers are a spreadsheet's days since 1899-12-30."""


class Sheet(NamedTuple):
    name: str
    fields: Sequence[SheetColumn]


class Series(NamedTuple):
    kind: str
    """As in `Marks`. The edges of a band are two series."""
    sheet: str
    x: int
    y: int
    """The indices of two fields."""
    colour: int = 0
    label: str = ""


class Plot(NamedTuple):
    series: Sequence[Series]
    panel: Panel
    """For its labels and scales."""


class Book(NamedTuple):
    sheets: Sequence[Sheet]
    plots: Sequence[Plot]
    parameters: Sequence[Sequence[Any]] = ()
    """Rows that begin with a name and a value. Formulas read these cells."""
    header: Sequence[str] = ("parameter", "value")
    remarks: Sequence[str] = ()
    """Lines to stand above the parameters."""


def book_of(chart: Chart) -> Book:
    """A chart's numbers, with no formulas."""
    fields: list[SheetColumn] = []
    plots = []
    for panel in chart.panels[:_MOST_PLOTS]:
        series = []
        for marks in panel.marks:
            if marks.kind == "bars":
                continue
            x, label = len(fields), marks.label or panel.y_label
            fields.append(SheetColumn(panel.x_label, marks.x))
            for y in (marks.y, marks.high):
                if y is not None:
                    legend = marks.label if y is marks.y else ""
                    series.append(Series(marks.kind, "Chart data", x, len(fields), marks.colour, legend))
                    fields.append(SheetColumn(label, y))
        plots.append(Plot(series, panel))
    return Book([Sheet("Chart data", fields)], plots)


def with_table(book: Book, frame: Any) -> Book:
    """With a Polars frame as its first sheet of columns."""
    table = Sheet("Table", [SheetColumn(column.name, column.to_list()) for column in frame])
    return book._replace(sheets=[table, *book.sheets])
