"""What a result says and shows, in no particular format. Every string in here is plain text."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from slopewise.columns import Array


class Text(NamedTuple):
    text: str
    role: Literal["body", "equation", "warning", "note", "detail"] = "body"


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def filled(self) -> "Grid":
        """Without the columns that are empty in every row."""
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        return Grid([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.caption)


class Document(NamedTuple):
    title: str
    parts: Sequence[Text | Grid]


class Marks(NamedTuple):
    kind: Literal["points", "hollow", "line", "dashed", "band", "bars"]
    x: Array
    y: Array
    high: Array | None = None
    """A band or error bars run from `y` up to here."""
    label: str = ""
    colour: int = 0
    """An index into the palette."""
    rows: Array | None = None
    """For points: the number by which the user knows each one."""


class Panel(NamedTuple):
    marks: Sequence[Marks]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False


class Chart(NamedTuple):
    panels: Sequence[Panel]
    arrangement: Literal["residuals", "grid"] = "grid"
    """`residuals`: a main panel above a short one on the same x axis."""


PALETTE = ("#1f5fa8", "#d1571c", "#23866a", "#8a4fb0", "#b08a00", "#b8375f", "#59636e")
