"""Measure a zipped workbook before it is loaded.

Calamine allocates the rectangle that holds a sheet's cells, so two cells far apart would end the process.
"""

import re
import zipfile
import zlib
from typing import IO
from xml.parsers import expat

from slopewise.errors import InputError
from slopewise.files.formats.source import Source
from slopewise.files.options import column_index, letters

MAX_UNPACKED = 512 << 20
MAX_CELLS = 1 << 24  # 16 columns of a full-length sheet, and all that an xls sheet can hold
SPARE_CELLS = 1 << 22  # empty ones take as much memory as filled ones
_CELLS_PER_VALUE = 4
_PIECE = 4 << 20
_OVERLAP = 1 << 10
_MOST_FORMULAS = 100_000
# Cells that are only formatted close at once, and calamine passes over them.
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]{0,200}?\s)??r=["']([A-Za-z]{1,7})([0-9]{1,12})["'][^<>]{0,200}(?<!/)>""")
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+[0-9]+)"(?: s="\d+")?(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def check_archive(source: Source) -> tuple[bool, list[str]]:
    """Refuse a workbook past the limits. Returns whether it is ods, and its first formulas with no saved result."""
    unsaved: list[str] = []
    try:
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            members = [m for m in archive.infolist() if "/media/" not in m.filename and "Pictures/" not in m.filename]
            if not {"xl/workbook.xml", "content.xml"} & {member.filename.lower() for member in members}:
                raise InputError(f"{source.name} is a zip archive, but not xlsx or ods. Unpack it, or save it as xlsx.")
            if (size := sum(member.file_size for member in members)) > MAX_UNPACKED:
                raise InputError(
                    f"{source.name} unpacks to {size >> 20:,} MB, and the limit is {MAX_UNPACKED >> 20} MB. "
                    "Save the table as CSV, which may have any size."
                )
            extents = []
            for member in members:
                with archive.open(member) as xml:
                    if member.filename == "content.xml":
                        extents += _OdsExtents(xml).sheets
                    elif "sheets/" in member.filename:
                        extents.append(_xlsx_extent(xml, unsaved))
    except (zipfile.BadZipFile, zlib.error, EOFError, expat.ExpatError, RuntimeError) as error:
        raise InputError(
            f"{source.name} is a truncated or damaged workbook ({error}). Copy or save it again."
        ) from None
    limit = min(MAX_CELLS, SPARE_CELLS + _CELLS_PER_VALUE * sum(filled for _, _, filled in extents))
    if sum(rows * columns for rows, columns, _ in extents) > limit:
        rows, columns, _ = max(extents, key=lambda extent: extent[0] * extent[1])
        raise InputError(
            f"{source.name} has a sheet that reaches to {letters(columns - 1)}{rows}, and its limit is {limit:,} "
            "cells in all. Delete any stray cells far from the table, or save the table as CSV."
        )
    return any(member.filename == "content.xml" for member in members), unsaved


def _xlsx_extent(xml: IO[bytes], unsaved: list[str]) -> tuple[int, int, int]:
    """The last row and column, and about how many cells are filled."""
    rows = columns = filled = 0
    piece = b""
    while more := xml.read(_PIECE):
        piece = piece[-_OVERLAP:] + more
        if found := _FILLED_CELL.findall(piece):
            filled += len(found)
            rows = max(rows, *map(int, {row for _, row in found}))
            columns = max(columns, *(column_index(name.decode().upper()) + 1 for name in {name for name, _ in found}))
        if b"</f>" in piece and len(unsaved) < _MOST_FORMULAS:
            unsaved += map(bytes.decode, _UNCALCULATED.findall(piece))
    return rows, columns, filled


class _OdsExtents:
    """An ods sheet gives no addresses, only how often each row and cell repeats."""

    def __init__(self, xml: IO[bytes]) -> None:
        self.sheets = [(0, 0, 0)]
        self.row = self.column = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._element
        parser.ParseFile(xml)

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self.sheets.append((0, 0, 0))
            self.row = 0
        elif tag == "table:table-row":
            self.row, self.column = self.row + _repeats(attributes, "rows"), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self.column += _repeats(attributes, "columns")
            if "office:value-type" in attributes or "office:value" in attributes:
                _, columns, filled = self.sheets[-1]
                self.sheets[-1] = self.row, max(columns, self.column), filled + 1


def _repeats(attributes: dict[str, str], what: str) -> int:
    text = attributes.get(f"table:number-{what}-repeated", "")
    return int(text[:12]) if text.isdecimal() else 1
