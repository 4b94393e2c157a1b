"""What a result says and shows, in no particular format. Every string in here is plain text."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from slopewise.columns import Array

Section = Literal["equation", "warnings", "summary", "answers", "more"]
"""Where a part belongs, for a layout that does not show the parts in their order."""
_SECTION_OF_ROLE: dict[str, Section] = {"equation": "equation", "warning": "warnings", "detail": "more"}


class Text(NamedTuple):
    text: str
    role: Literal["body", "equation", "warning", "note", "detail"] = "body"
    section: Section = "summary"
    """Unless its role has a section of its own."""


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A cell is a number only if it is `Numeric`, as the functions of `formatting` make it."""
    caption: str = ""
    section: Section = "summary"

    def filled(self) -> "Grid":
        """Without the columns that are empty in every row."""
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        return self._replace(header=[self.header[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows])

    def with_column(self, at: int, header: str, cells: Sequence[str]) -> "Grid":
        rows = [[*row[:at], cell, *row[at:]] for row, cell in zip(self.rows, cells, strict=True)]
        return self._replace(header=[*self.header[:at], header, *self.header[at:]], rows=rows)


class Document(NamedTuple):
    title: str
    parts: Sequence[Text | Grid]

    @property
    def shown(self) -> list[Text | Grid]:
        """The parts as every format shows them: no table has an empty column."""
        return [part.filled() if isinstance(part, Grid) else part for part in self.parts]

    @property
    def sections(self) -> dict[Section, list[Text | Grid]]:
        found: dict[Section, list[Text | Grid]] = {key: [] for key in get_args(Section)}
        for part in self.shown:
            key = _SECTION_OF_ROLE.get(part.role, part.section) if isinstance(part, Text) else part.section
            found[key].append(part)
        return found


class Marks(NamedTuple):
    kind: Literal["points", "hollow", "line", "dashed", "band", "bars", "x_bars"]
    x: Array
    y: Array
    high: Array | None = None
    """A band or error bars run from `y` up to here, and `x_bars` from `x`."""
    label: str = ""
    colour: int | str = 0
    """An index into the palette, or a code such as #0072b2."""
    rows: Array | None = None
    """For points: the number by which the user knows each one."""
    symbol: int = 0
    """Which shape of point, or pattern of dashes."""


class Panel(NamedTuple):
    marks: Sequence[Marks]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    equation: str = ""
    """In the formula language. It is typeset above a panel that has no title."""
    y_range: tuple[float, float] | None = None
    """If not all of the marks are worth showing."""
    note: str = ""
    """What is wrong with the fit in one panel of a grid."""


class Chart(NamedTuple):
    panels: Sequence[Panel]
    arrangement: Literal["residuals", "row", "grid"] = "row"
    """`residuals`: a main panel above a short one on the same x axis. `row`: a main panel, and any others beside it.

    `grid`: panels of one kind, which share their labels.
    """
    one_curve: bool = False
    """Whether one colour and one name can stand for all that it shows."""
    title: str = ""
    """Of a grid."""
    cells: Sequence[tuple[int, int]] = ()
    """The row and column of each panel of a grid, unless they just follow each other."""
    one_scale: bool = False
    """Whether the panels of a grid have the same limits."""
    size: tuple[float, float] | None = None
    """In inches."""


# Okabe and Ito's colours, which stay apart in colour blindness, with a grey and a wine red in place of their yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#59636e", "#000000", "#882255")
GREY = 6
SERIES = (0, 1, 2, 7, 3, 4, 5, 8)
"""The colours of curves that share a panel, in order."""


def colour_of(colour: int | str) -> str:
    return colour if isinstance(colour, str) else PALETTE[colour % len(PALETTE)]
