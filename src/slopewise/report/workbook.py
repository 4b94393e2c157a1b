"""A book as an xlsx workbook, with live formulas and the spreadsheet's own charts."""

from __future__ import annotations

import datetime as dt
import io
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.categories import label_of
from slopewise.models.tape import Tape
from slopewise.report.book import Book, Plot, Series, Sheet, SheetColumn
from slopewise.report.cell_formula import LONGEST, ROW, CellNotation
from slopewise.report.document import GREY, PALETTE, Document, Grid, colour_of
from slopewise.report.text import PREFIX

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14},
    "header": {"bold": True, "bottom": 1, "bg_color": "#eef2f7"},
    "cell": {"align": "left"},
    "input": {"align": "left", "font_color": PALETTE[0], "bg_color": "#fff9e5"},
    "column": {"bold": True, "bottom": 1, "bg_color": "#eef2f7", "align": "right"},
    "date": {"num_format": "yyyy-mm-dd hh:mm:ss"},
    "equation": {"bold": True, "text_wrap": True, "valign": "top"},
    "warning": {"font_color": "#a3340f", "text_wrap": True, "valign": "top"},
    "detail": {"font_color": PALETTE[GREY], "text_wrap": True, "valign": "top"},
    "body": {"text_wrap": True, "valign": "top"},
}
_PAGE_COLUMNS, _COLUMN_WIDTH = 6, 19  # in characters
_LINE_HEIGHT, _TALLEST_ROW = 15, 400  # in points; Excel takes 409
_CHART_ROWS = 19
_INCH, _ROW_PIXELS = 96, 20  # in pixels
_CHART_SIZE = (820, _ROW_PIXELS * _CHART_ROWS - 12)
_MARKERS = ("circle", "square", "triangle", "diamond")
_DASHES = ("solid", "dash", "round_dot", "dash_dot", "square_dot", "long_dash", "long_dash_dot_dot", "long_dash_dot")
_TERMS_A_CELL = 100
_MANY_POINTS = 500
_MOST_ROWS = 1 << 20


def as_workbook(document: Document, book: Book) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "remove_timezone": True}) as workbook:
        _Writer(workbook, book).write(document)
    return content.getvalue()


class _Writer:
    def __init__(self, workbook: Any, book: Book) -> None:
        self.workbook, self.book = workbook, book
        self.styles = {name: workbook.add_format(style) for name, style in _STYLES.items()}
        self.values = {name: value for name, value, *_ in book.parameters}
        self.cells: dict[str, str] = {}
        self.lengths: dict[tuple[str, int], int] = {}
        self.categories: dict[tuple[Any, ...], str] = {}
        self.chart_texts: list[str] = []

    def write(self, document: Document) -> None:
        front = self._page("Parameters" if self.book.parameters else "Report", document.title)
        row = self._parameters(front) if self.book.parameters else self._report(front, document)
        for sheet in self.book.sheets:
            self._sheet(sheet)
        if self.book.parameters:
            self._report(self._page("Report", document.title), document)
        beside = row > _CHART_ROWS * 2
        at = 2 if beside else row + 1
        for plot in (plot for plot in self.book.plots if plot.series):
            front.insert_chart(at, _PAGE_COLUMNS + 1 if beside else 0, self._chart(plot))
            at += _pixels(plot)[1] // _ROW_PIXELS + 1
        labels = [
            SheetColumn("chart labels", self.chart_texts),
            *(SheetColumn("categories", each) for each in self.categories),
        ]
        self._sheet(Sheet("Labels", labels))

    def _page(self, name: str, title: str) -> Any:
        page = self.workbook.add_worksheet(name)
        page.hide_gridlines(2)
        page.fit_to_pages(1, 0)
        page.set_column(0, _PAGE_COLUMNS - 1, _COLUMN_WIDTH)
        page.ignore_errors({"number_stored_as_text": "A1:Z100000"})
        self._cell(page, 0, 0, title, "title")
        return page

    def _paragraph(self, page: Any, row: int, text: str, role: str = "body") -> int:
        style = role if role in self.styles else "body"
        page.merge_range(row, 0, row, _PAGE_COLUMNS - 1, "", self.styles[style])
        page.set_row(row, min(_LINE_HEIGHT * math.ceil(len(text) / (_PAGE_COLUMNS * _COLUMN_WIDTH) or 1), _TALLEST_ROW))
        self._cell(page, row, 0, text, style)
        return row + 1

    def _grid(self, page: Any, row: int, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> int:
        for i, cells in enumerate([header, *rows]):
            for column, value in enumerate(cells):
                self._cell(page, row + i, column, value, "cell" if i else "header")
        return row + len(rows) + 1

    def _report(self, page: Any, document: Document) -> int:
        row = 2
        for part in document.shown:
            if isinstance(part, Grid):
                row = self._paragraph(page, row, part.caption) if part.caption else row
                row = self._grid(page, row, part.header, part.rows) + 1
            else:
                row = self._paragraph(page, row, PREFIX.get(part.role, "") + part.text, part.role) + 1
        return row

    def _parameters(self, page: Any) -> int:
        row = 1
        for remark in self.book.remarks:
            row = self._paragraph(page, row, remark, "equation" if row == 1 else "detail")
        for i, name in enumerate(self.values, row + 2):
            self.cells[name] = f"Parameters!$B${i + 1}"
        end = self._grid(page, row + 1, self.book.header[: len(self.book.parameters[0])], self.book.parameters)
        for i, value in enumerate(self.values.values(), row + 2):
            self._cell(page, i, 1, value, "input")
        return end

    def _cell(self, page: Any, row: int, column: int, value: Any, style: str | None = None) -> None:
        """Text is written as text, whatever it looks like."""
        look = self.styles.get(style or "")
        if isinstance(value, float | int) and not isinstance(value, bool):
            if math.isfinite(value):
                page.write_number(row, column, value, look)
        elif isinstance(value, dt.date):
            page.write_datetime(row, column, value, self.styles["date"])
        elif text := "" if value is None else str(value):
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass this through as XML
                page.write_rich_string(row, column, text[:1], text[1:2], text[2:], *filter(None, [look]))
            else:
                page.write_string(row, column, text, look)

    def _sheet(self, sheet: Sheet) -> None:
        page = self.workbook.add_worksheet(sheet.name)
        page.freeze_panes(1, 0)
        fields, n = list(sheet.fields), max((len(field.values) for field in sheet.fields), default=0)
        if n >= _MOST_ROWS:
            raise InputError(f"A sheet holds {_MOST_ROWS - 1:,} rows, and this table has {n:,}. Save it as CSV.")
        notation = CellNotation(self.cells, {i: self._categories(f.levels) for i, f in enumerate(fields) if f.levels})
        columns: list[Any] = []
        for i, field in enumerate(fields):  # a long sum adds fields for its parts as it goes
            self._cell(page, 0, i, field.header, "column")
            page.set_column(i, i, min(max(len(field.header) + 3, 20 if field.is_date else 13), 40))
            if field.formula is None:
                columns.append(field.values)
                for row, value in enumerate(_cells(field), 1):
                    self._cell(page, row, i, value)
            else:
                columns.append(np.broadcast_to(self._evaluate(field.formula, columns), n))
                text = "=" + notation.write(field.formula)
                if len(text) > LONGEST:
                    text = "=" + notation.write(_in_parts(field, fields))
                if field.checks_levels:
                    counts = {at: len(each.levels) for at, each in enumerate(fields) if each.levels}
                    text = "=" + notation.if_known(text[1:], counts)
                look = self.styles["date"] if field.is_date else None
                for row, value in enumerate(columns[i].tolist(), 1):
                    shown = value if math.isfinite(value) else "#NUM!"
                    page.write_formula(row, i, text.replace(ROW, str(row + 1)), look, shown)
            self.lengths[sheet.name, i] = len(columns[i])

    def _evaluate(self, formula: e.Node, columns: Sequence[Any]) -> Any:
        """The value that is stored with a formula, for viewers that do not calculate."""
        parts = {"max": formula.args, "at_zero": formula.args[1:]}.get(formula.op, (formula,))
        return reduce(np.maximum, Tape(list(self.values), parts)(columns, list(self.values.values())))

    def _categories(self, levels: Sequence[Any]) -> str:
        labels = tuple(map(_label, levels))
        return self.categories.setdefault(labels, f"Labels!${xl_col_to_name(len(self.categories) + 1)}")

    def _name(self, text: str) -> list[Any]:
        """A chart's text comes from a cell, because XlsxWriter would read some names as formulas."""
        self.chart_texts.append(text)
        return ["Labels", len(self.chart_texts), 0]

    def _title(self, text: str, size: int = 10) -> dict[str, Any]:
        return {"name": self._name(text), "name_font": {"size": size, "bold": False}}

    def _chart(self, plot: Plot) -> Any:
        chart, panel = self.workbook.add_chart({"type": "scatter"}), plot.panel
        for series in plot.series:
            chart.add_series(self._series(series))
        y_limits = dict(zip(("min", "max"), panel.y_range or (), strict=False))
        for set_axis, label, log, limits in (
            (chart.set_x_axis, panel.x_label, panel.log_x, {}),
            (chart.set_y_axis, panel.y_label, panel.log_y, y_limits),
        ):
            look: dict[str, Any] = {
                "label_position": "low",
                "major_gridlines": {"visible": True, "line": {"color": "#e6e9ee"}},
            }
            look |= limits | ({"crossing": "min"} if panel.log_x or panel.log_y else {})
            set_axis(look | (self._title(label) if label else {}) | ({"log_base": 10} if log else {}))
        chart.set_title(self._title(panel.title, 12) if panel.title else {"none": True})
        unlabelled = [i for i, series in enumerate(plot.series) if not series.label]
        labelled = len(unlabelled) < len(plot.series)
        chart.set_legend({"position": "bottom", "delete_series": unlabelled} if labelled else {"none": True})
        width, height = _pixels(plot)
        chart.set_size({"width": width, "height": height})
        return chart

    def _series(self, series: Series) -> dict[str, Any]:
        colour, last = colour_of(series.colour), self.lengths[series.sheet, series.y]
        look: dict[str, Any]
        if series.kind in ("points", "hollow"):
            # A cross, because LibreOffice fills every circle.
            solid = _MARKERS[series.symbol % len(_MARKERS)]
            shape, fill = ("x", {"none": True}) if series.kind == "hollow" else (solid, {"color": colour})
            size = 2 if last > _MANY_POINTS else 6
            look = {"marker": {"type": shape, "size": size, "fill": fill, "border": {"color": colour}}}
        else:
            line = (
                {"width": 1.75, "dash_type": _DASHES[series.symbol % len(_DASHES)]}
                if series.kind == "line"
                else {"width": 0.75, "dash_type": "dash"}
            )
            look = {"marker": {"type": "none"}, "line": line | {"color": colour}}
        if series.errors is not None:
            column = xl_col_to_name(series.errors)
            cells = f"='{series.sheet}'!${column}$2:${column}${last + 1}"
            look["y_error_bars"] = {"type": "custom", "plus_values": cells, "minus_values": cells}
        return look | {
            "name": self._name(series.label) if series.label else [series.sheet, 0, series.y],
            "categories": [series.sheet, 1, series.x, last, series.x],
            "values": [series.sheet, 1, series.y, last, series.y],
        }


def _pixels(plot: Plot) -> tuple[int, int]:
    return (round(plot.size[0] * _INCH), round(plot.size[1] * _INCH)) if plot.size else _CHART_SIZE


def _label(level: Any) -> str | None:
    return None if level is None else label_of(level)


def _cells(field: SheetColumn) -> list[Any]:
    values = field.values.tolist() if isinstance(field.values, np.ndarray) else list(field.values)
    return [_label(field.levels[int(v)]) if v == v else None for v in values] if field.levels else values


def _in_parts(field: SheetColumn, fields: list[SheetColumn]) -> e.Node:
    """A sum too long for one cell, as the sum of further fields."""
    assert field.formula is not None
    terms = [term if sign > 0 else e.neg(term) for sign, term in e.summands(field.formula)]
    if len(terms) == 1:
        raise InputError("The formula is too long for a spreadsheet's cell. Save the fit as JSON or HTML.")
    first, step = len(fields), min(_TERMS_A_CELL, -(-len(terms) // 2))
    for i in range(0, len(terms), step):
        fields.append(SheetColumn(f"{field.header}, part {i // step + 1}", formula=e.add(*terms[i : i + step])))
    return e.add(*map(e.data, range(first, len(fields))))
