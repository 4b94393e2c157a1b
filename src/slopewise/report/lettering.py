"""The text of a figure. Names are never read as mathematics, and equations are typeset."""

import re
import textwrap
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from slopewise.errors import InputError
from slopewise.report.fonts import families_for
from slopewise.report.latex import MathNotation, equation_lines
from slopewise.report.text import printable

LETTER = 0.57  # the width of an average letter, in font sizes
LINE = 1.35  # the height of a line
_LONGEST_WORD = 10  # letters: a word of this length overhangs a small panel rather than being split
_MOST_LINES = 4
_SMALLEST = 5.5  # points, below which an equation cannot be read in print
_SHRUNK = 0.85  # of its size: an equation is made this small before it takes another line
_CROWDINGS = (2.2, 1.3, 0.9)  # typed letters in the width of one, to try: fractions and powers are narrower typeset
_UNSAFE = re.compile(r"[$\\{}]")  # in Mathtext's \text


def plain(text: str, size: float, room: float, lines: int = _MOST_LINES) -> dict[str, Any]:
    """The properties of a label that shows `text` as it is, wrapped to `room` points."""
    text = printable(text)
    letters = max(int(room / (LETTER * size)), _LONGEST_WORD)
    if len(text) > letters:
        text = textwrap.fill(text, letters, max_lines=lines, placeholder="…")
    return {"text": text, "fontsize": size, "parse_math": False, "usetex": False, "fontfamily": families_for(text)}


class _Mathtext(MathNotation):
    def rate(self, state: str, time: str) -> str:
        return rf"\mathrm{{d}}{state}/\mathrm{{d}}{time}"

    def word(self, name: str) -> str:
        if _UNSAFE.search(name) or not name.isprintable() or families_for(name) != families_for(""):
            raise ValueError(f"Mathtext cannot show {name!r}.")
        return f"\\text{{{name}}}"


def typeset(equation: str, size: float, room: float) -> dict[str, Any]:
    """As `plain`, in as few lines as keep it near its size. An equation that cannot be typeset is shown as text."""
    try:
        for crowding in _CROWDINGS:
            lines = _lines(equation, int(crowding * room / (LETTER * size)))
            fitting = size * min(1, room / max(_width(line, size) for line in lines))
            if fitting >= _SHRUNK * size:
                break
    except (InputError, ValueError, RecursionError):
        fitting = 0
    if fitting < _SMALLEST:
        return plain(equation.replace("`", "").replace("+ -", "- "), size - 1, room)
    return {"text": "\n".join(lines), "fontsize": fitting, "parse_math": True, "usetex": False}


def _lines(equation: str, letters: int) -> list[str]:
    lines = equation_lines(equation, _Mathtext(()), letters)
    if len(lines) > _MOST_LINES:
        more = r" + \cdots" if lines[_MOST_LINES].startswith(r"\quad") else r",\quad \ldots"
        lines = [*lines[: _MOST_LINES - 1], lines[_MOST_LINES - 1] + more]
    return ["$" + line.replace(r"\frac", r"\dfrac") + "$" for line in lines]


def _width(line: str, size: float) -> float:
    return text_to_path.get_text_width_height_descent(line, FontProperties(size=size), ismath=True)[0]
