"""Read xlsx, xls and ods workbooks."""

import datetime as dt
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.files.find.cells import BLANK, Cell, Row, row_of
from slopewise.files.find.fields import Field
from slopewise.files.find.locate import CellGrid, Found, locate
from slopewise.files.formats.extent import check_archive
from slopewise.files.formats.found import CellReader, FoundTable
from slopewise.files.formats.reader import ZIP, Chunk, Part
from slopewise.files.formats.source import Source
from slopewise.files.options import Options

SAMPLED_CELLS = 50_000
FOOTER_ROWS = 200
CHUNK_CELLS = 200_000
_DAY_ZERO = {1900: dt.datetime(1899, 12, 31), 1904: dt.datetime(1904, 1, 1)}
Merge = tuple[tuple[int, int], tuple[int, int]]


class WorkbookReader(CellReader):
    def __init__(self, source: Source, options: Options) -> None:
        is_ods, self.unsaved = check_archive(source) if source.start(len(ZIP)) == ZIP else (False, [])
        self.missing = options.missing
        area = options.area
        first = max(area.top - 2, 0) if area else 0  # the names may stand just above the area
        tables: list[Found] = []
        rest = {}
        merged = {}
        for name, rows, merges in _sheets(source, options.sheet, merges=not is_ods):  # calamine has none for ods
            merged[name] = _fill_down(rows, merges)
            filled = [
                (n, cells) for n, cells in enumerate(rows[first : area and area.bottom], first + 1) if _any(cells)
            ]
            size = max(SAMPLED_CELLS // len(rows[0]), FOOTER_ROWS) if filled else 0
            size = len(filled) if len(filled) <= size + FOOTER_ROWS else size
            _restore_durations([cells for _, cells in filled], size)
            tables += locate(CellGrid(self._rows(filled[:size]), size == len(filled), name), options)
            rest[name] = filled[size:]
        self.layout = FoundTable(tables, options, source.name)
        if self.unsaved:
            self.layout.remarks.append(f"formulas such as {self.unsaved[0]} have no saved result and count as missing")
        if any(row > self.layout.head[0].number for row in merged[self.layout.sheet]):
            self.layout.remarks.append("merged cells count on each of their rows")
        self.rest = rest[self.layout.sheet] if self.layout.open_ended else []
        if rest[self.layout.sheet] and not self.rest:
            self.layout.left_out.append(f"all from row {rest[self.layout.sheet][0][0]} on")
        self.columns, self.estimated_rows = self.layout.columns, len(self.layout.head) + len(self.rest)

    def _rows(self, rows: Sequence[tuple[int, list[Any]]]) -> list[Row]:
        return [row_of(n, [v if type(v) is float else _cell(v) for v in cells], self.missing) for n, cells in rows]

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self.layout.settle_dates(names, (self._rows([row])[0] for row in self.rest[::FOOTER_ROWS]))
        fields = self.layout.select(names)
        self._check_formulas(fields)
        yield self.layout.read(self.layout.head, fields)
        if self.rest:
            body, step = self.rest[:-FOOTER_ROWS], CHUNK_CELLS // len(self.rest[0][1])
            for start in range(0, len(body), step):
                yield self.layout.read(self._rows(body[start : start + step]), fields)
            yield self.layout.read(self.layout.without_footer(self._rows(self.rest[-FOOTER_ROWS:])), fields)

    def _check_formulas(self, fields: Sequence[Field]) -> None:
        """Refuse a column that is empty because its formulas were never calculated."""
        layout, unsaved = self.layout, set(self.unsaved)
        for field in fields if unsaved else ():
            if all(row.at(field.place) == BLANK for row in layout.head if layout.pattern.is_data(row)):
                cells = (layout.address(row, field) for row in layout.head)
                if cell := next(filter(unsaved.__contains__, cells), None):
                    raise InputError(
                        f"{layout.title}: column {field.name!r} holds formulas with no saved result, such as {cell}. "
                        "Open the file in a spreadsheet program and save it again."
                    )

    def parts(self, names: Sequence[str]) -> list[Part]:
        return [partial(self.chunks, names)]


def _fill_down(rows: list[list[Any]], merges: Sequence[Merge]) -> set[int]:
    """Repeat a cell that is merged down a column, as a group's name often is. Returns the rows that were filled."""
    filled = set()
    for (top, left), (bottom, right) in merges:
        if left == right and top < len(rows) and left < len(rows[top]) and rows[top][left] != "":
            for index in range(top + 1, min(bottom + 1, len(rows))):
                if rows[index][left] != "":
                    break
                rows[index][left] = rows[top][left]
                filled.add(index + 1)
    return filled


def _restore_durations(rows: list[list[Any]], sampled: int) -> None:
    """In a column of times, 24 hours or more arrive as a date in the first year of the workbook's calendar."""
    for place in {place for cells in rows[:sampled] for place, value in enumerate(cells) if type(value) is dt.time}:
        for cells in rows:
            if isinstance(value := cells[place], dt.date) and value.year in _DAY_ZERO:
                moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
                leap_day = value.year == 1900 and value.month > 2  # Excel counts 29 February 1900
                cells[place] = moment - _DAY_ZERO[value.year] + dt.timedelta(days=leap_day)


def _any(cells: list[Any]) -> bool:
    return cells.count("") < len(cells)


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int):
        return float(value)
    if isinstance(value, dt.time):
        return dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    if isinstance(value, dt.datetime | dt.timedelta):
        return value
    return dt.datetime.combine(value, dt.time())


def _sheets(
    source: Source, choice: str | int | None, *, merges: bool
) -> list[tuple[str, list[list[Any]], list[Merge]]]:
    """The chosen sheet, or else every visible one, as rows from A1 and the corners of its merged cells."""
    import python_calamine as calamine

    try:
        with source.open() as stream, calamine.load_workbook(stream) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
            if choice is not None:
                names = [_named([sheet.name for sheet in sheets], choice, source)]
            return [
                (sheet.name, sheet.to_python(skip_empty_area=False), (merges and sheet.merged_cell_ranges) or [])
                for sheet in (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
            ]
    except calamine.PasswordError:
        raise InputError(f"{source.name} is protected by a password. Save a copy without one.") from None
    except BaseException as error:
        # A panic in Rust arrives as a BaseException whose class cannot be imported.
        if not isinstance(error, calamine.CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"{source.name} is truncated, damaged or no workbook ({error}). Save it again.") from None


def _named(names: list[str], choice: str | int, source: Source) -> str:
    text = str(choice).strip()
    by_name = [name for name in names if name == choice] or [
        n for n in names if n.strip().casefold() == text.casefold()
    ]
    by_position = names[int(text) - 1 : int(text)] if text.isdecimal() and int(text) else []
    found = by_position + by_name if isinstance(choice, int) else by_name + by_position
    if not found:
        raise InputError(f"{source.name} has no sheet {choice!r}. Choose from {listed(names)}, or count from 1.")
    return found[0]
