"""A document as plain text."""

import re
import textwrap

from slopewise.report.document import Document, Grid, Text

WIDTH = 100
# A header must not be able to steer the terminal, or to make a file invalid.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
PREFIX = {"warning": "Warning: ", "note": "Note: "}


def as_text(document: Document) -> str:
    lines = [printable(document.title)]
    previous = None
    for part in document.shown:
        role = part.role if isinstance(part, Text) else "grid"
        if role != previous or role == "grid":
            lines.append("")
        lines += _grid(part) if isinstance(part, Grid) else _paragraph(part)
        previous = role
    return "\n".join(lines)


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _paragraph(part: Text) -> list[str]:
    if part.role == "equation":
        return ["  " + printable(part.text)]
    prefix = PREFIX.get(part.role, "")
    indent = "  " if prefix else ""
    return textwrap.wrap(
        prefix + printable(part.text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _grid(grid: Grid) -> list[str]:
    columns = [list(map(printable, column)) for column in zip(grid.header, *grid.rows, strict=True)]
    widths = [max(map(len, column)) for column in columns]
    padded = [[cell.ljust(width) for cell in column] for column, width in zip(columns, widths, strict=True)]
    lines = ["  " + "   ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return _paragraph(Text(grid.caption)) + lines
