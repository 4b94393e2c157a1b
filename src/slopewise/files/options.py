"""What the caller can say about a file, checked once."""

import codecs
import re
import shlex
import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypedDict

from slopewise.errors import InputError

OPEN_END = sys.maxsize
_RANGE = re.compile(r"([A-Z]{1,4})([1-9]\d{0,14})?:([A-Z]{1,4})([1-9]\d{0,14})?")


class Reading(TypedDict, total=False):
    """The options that settle what a file leaves open."""

    sheet: str | int | None
    cells: str | None
    decimal: str | None
    encoding: str | None
    dates: str | None
    missing: Sequence[str] | None


class Area(NamedTuple):
    """A rectangle of cells. Rows count from 1 and columns from 0; both ends are included."""

    top: int
    bottom: int
    left: int
    right: int

    def __str__(self) -> str:
        return f"{letters(self.left)}{self.top}:{letters(self.right)}{'' if self.bottom == OPEN_END else self.bottom}"


class Options(NamedTuple):
    sheet: str | int | None = None
    area: Area | None = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    missing: frozenset[str] = frozenset()
    wanted: tuple[str, ...] = ()
    exclude: Collection[int] = ()


def checked(reading: Reading, wanted: Sequence[str], exclude: Collection[int]) -> Options:
    if unknown := set(reading) - set(Reading.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    decimal, encoding, dates = reading.get("decimal"), reading.get("encoding"), reading.get("dates")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}. Give '.' or ','.")
    if dates not in (None, "dmy", "mdy", "ymd"):
        raise InputError(f"dates is {dates!r}. Give 'dmy', 'mdy' or 'ymd' for the day, month or year first.")
    if encoding is not None:
        try:
            "".encode(encoding)
        except (LookupError, TypeError):
            raise InputError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
        encoding = codecs.lookup(encoding).name
    missing = reading.get("missing") or ()
    texts = [missing] if isinstance(missing, str | int | float) else missing
    cells = reading.get("cells")
    return Options(
        reading.get("sheet"),
        None if cells is None else _area(cells),
        decimal,
        encoding,
        dates,
        frozenset(str(text).strip().lower() for text in texts),
        tuple(map(str, wanted)),
        exclude if isinstance(exclude, range) else frozenset(exclude),
    )


def _area(cells: str) -> Area:
    match = _RANGE.fullmatch(re.sub(r"[\s$]", "", str(cells)).upper())
    if match is None:
        raise InputError(f"cells is {cells!r}. Give a range such as B5:C14, or B5:C for every row from 5 on.")
    top, bottom = sorted((int(match[2] or 1), int(match[4] or OPEN_END)))
    return Area(top, bottom, *sorted((column_index(match[1]), column_index(match[3]))))


def letters(index: int) -> str:
    """A column's letters, as a spreadsheet shows them: 0 is A and 26 is AA."""
    return (letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def column_index(name: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(name))) - 1


def option(name: str, value: object) -> str:
    """An option as it is typed on the command line. Python's keyword has the same name."""
    return f"--{name} {shlex.quote(str(value))}"
