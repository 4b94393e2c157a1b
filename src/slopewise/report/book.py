"""What a result hands to a spreadsheet: parameters, columns, and columns worked out from both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models.expression import Node
from slopewise.report.document import Chart, Marks, Panel
from slopewise.report.scales import placed, y_range, zero_break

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
    checks_levels: bool = False
    """Whether the formula gives #N/A for a label that the fit does not know."""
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
    colour: int | str = 0
    label: str = ""
    symbol: int = 0
    errors: int | None = None
    """The index of a field that holds the half-length of each point's error bar."""


class Plot(NamedTuple):
    series: Sequence[Series]
    panel: Panel
    """For its labels and scales."""
    size: tuple[float, float] | None = None
    """In inches."""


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
    zero = zero_break(chart.panels)
    common_range = y_range(chart.panels, always=True) if chart.one_scale else None
    for panel in chart.panels[:_MOST_PLOTS]:
        series: list[Series] = []
        x_label = panel.x_label + (zero_remark(zero.place) if zero and panel.log_x else "")
        for marks in placed(panel, zero).marks:
            if marks.kind == "points":
                points, place = marks, len(series)
            if marks.kind == "bars":
                series[place] = series[place]._replace(errors=len(fields))
                fields.append(SheetColumn("error bar", _half_lengths(points, marks)))
            if marks.kind in ("bars", "x_bars") or not len(marks.x):
                continue
            x, label = len(fields), marks.label or panel.y_label
            fields.append(SheetColumn(x_label, marks.x))
            for y in (marks.y, marks.high):
                if y is not None:
                    legend = marks.label if y is marks.y else ""
                    series.append(Series(marks.kind, "Chart data", x, len(fields), marks.colour, legend, marks.symbol))
                    fields.append(SheetColumn(label, y))
        title = ": ".join(filter(None, [chart.title, panel.title, panel.note]))
        plots.append(Plot(series, panel._replace(title=title, y_range=common_range or panel.y_range), chart.size))
    return Book([Sheet("Chart data", fields)], plots)


def zero_remark(place: float) -> str:
    """For the header of a column of x. A spreadsheet's logarithmic axis can have no break."""
    return f", with 0 drawn at {place:.2g}"


def _half_lengths(points: Marks, bars: Marks) -> Array:
    """Zero for the points that have no bar."""
    assert bars.high is not None
    lengths = np.zeros(len(points.x))
    lengths[np.isin(points.x, bars.x)] = (bars.high - bars.y) / 2
    return lengths


def with_table(book: Book, frame: Any) -> Book:
    """With a Polars frame as its first sheet of columns."""
    table = Sheet("Table", [SheetColumn(column.name, column.to_list()) for column in frame])
    return book._replace(sheets=[table, *book.sheets])
