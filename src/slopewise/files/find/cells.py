"""What one cell holds, judged without its neighbours."""

import datetime as dt
import re
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from slopewise.files.find.times import to_date, to_duration

Cell: TypeAlias = str | float | dt.datetime | dt.timedelta

# The shape of a cell is one letter, so that the shape of a row is a string.
BLANK, MISSING, NUMBER, DATE, DURATION, WORD = " ", "-", "n", "d", "t", "w"
QUANTITY = "u"
"""A number with a unit: `5 g`, `12%`, `$3`."""
CENSORED = "c"
"""A reading past a limit: `<0.01`, `n.d.`. Skipping it would bias a fit."""
GARBLED = "g"
"""Anything else that starts like a number: `1.2.3`, `1/T`."""
VALUES = NUMBER + DATE + DURATION

MISSING_TEXTS = frozenset(
    {"na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "missing", "-", "--", "---", "–", "—", "?", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}
    | {"#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#¡div/0!", "#¡valor!", "#n/d", "#n/b"}
    | {"#valore!", "#valor!", "#waarde!", "#deling.door.0!", "#dziel/0!", "#дел/0!", "#н/д", "#знач!", "#¡ref!"}
    | {"#n/v", "#division/0!", "#rif!", "#nom?", "err:502", "err:503", "err:508", "err:511", "err:522"}
    | {"1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind", "nan(ind)", "-nan(ind)", "+nan", "\\n"}
)
GROUP_MARKS = {".": ", '", ",": ". '"}
"""What may stand between thousands, for each decimal mark."""
NUMBER_PATTERNS = {
    mark: rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{groups}][0-9]{{2}})*[{groups}][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]{'*' if mark == '.' else '+'})?"
    rf"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, groups in GROUP_MARKS.items()
}
_NUMBERS = {mark: re.compile(pattern) for mark, pattern in NUMBER_PATTERNS.items()}
_TO_PLAIN = {mark: str.maketrans(mark, ".", groups) for mark, groups in GROUP_MARKS.items()}
PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)
_POWER = re.compile(r"(?<=[0-9.])(?: ?[x×*·] ?10\^|[dD](?=[-+][0-9]))")
_QUANTITY = re.compile(r"([-+]?)([$€£¥]) ?(.+)|(.*?[0-9]) ?((?:[^\W\d_]|[%‰°℃$€£¥])[^\s,;]{0,11})")
_CENSORED = re.compile(
    r"[<>≤≥]=? ?(?:[-+.,]?[0-9].*|lo[dq]|m?dl)|n\.?d\.?|b\.?d\.?l\.?|b?lo[dq]"
    r"|over(?:flow|load)?|ovrflw|ovfl?|saturated",
    re.IGNORECASE,
)
_STARTS_LIKE_NUMBER = re.compile(r"(?:(?:about|approx|around|roughly|circa|ca)\.? ?)?[-+(~≈']? ?[.,]?[0-9]", re.I)
_ORDINAL = re.compile(r"[0-9]+(?:st|nd|rd|th)")
_WRAPPED = re.compile(r"""="(.*)"|'(.*?)'?""")  # the ways to make a spreadsheet keep a number as text
_LONGEST_VALUE = 400  # the largest float, written out in full, with room to spare
# Unicode normalisation would do most of this, but it also turns 10² into 102.
_TYPOGRAPHY = (
    {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
    | dict.fromkeys(map(ord, "−–‐‑"), ord("-"))
    | dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u202f\u3000"), ord(" "))
    | {ord("’"): ord("'")}
)
_TYPED = {float: NUMBER, dt.datetime: DATE, dt.timedelta: DURATION}


class Row(NamedTuple):
    number: int
    """The file's own line or row number."""
    cells: list[Cell]
    shape: str

    def cell(self, index: int) -> Cell:
        return self.cells[index] if index < len(self.cells) else ""

    def at(self, index: int) -> str:
        return self.shape[index : index + 1] or BLANK

    def text(self, index: int) -> str:
        cell = self.cell(index)
        return f"{cell:.15g}" if isinstance(cell, float) else str(cell)

    def roughly(self, index: int) -> float:
        """A number's value, before the column's decimal mark is known."""
        if PLAIN.fullmatch(text := str(self.cell(index))):
            return float(text)
        text = tidy(text)
        marks = ".," if text.rfind(".") > text.rfind(",") else ",."
        return to_number(text, marks[0]) or to_number(text, marks[1]) or 0.0

    def erased(self, span: range) -> "Row":
        shape = "".join(BLANK if place in span else shape for place, shape in enumerate(self.shape))
        return Row(self.number, ["" if place in span else cell for place, cell in enumerate(self.cells)], shape)


def row_of(number: int, cells: list[Cell], missing: Collection[str] = ()) -> Row:
    return Row(number, cells, "".join([shape_of(cell, missing) for cell in cells]))


def shape_of(cell: Cell, missing: Collection[str] = ()) -> str:
    if not isinstance(cell, str):
        return _TYPED[type(cell)]
    if PLAIN.fullmatch(cell):
        return NUMBER
    if not cell:
        return BLANK
    if cell.lower() in MISSING_TEXTS or cell.lower() in missing:
        return MISSING
    if len(cell) > _LONGEST_VALUE:
        return WORD
    text = tidy(cell)
    if is_number(text):
        return NUMBER
    if to_duration(text) is not None:
        return DURATION
    if to_date(text, "dmy") or to_date(text, "mdy") or to_date(text, "ymd"):
        return DATE
    if _CENSORED.fullmatch(text):
        return CENSORED
    if _ORDINAL.fullmatch(text):
        return WORD
    if split_quantity(text)[1]:
        return QUANTITY
    return GARBLED if _STARTS_LIKE_NUMBER.match(text) else WORD


def tidy(text: str) -> str:
    """With typographic signs, spaces and powers of ten in their plain forms."""
    text = _POWER.sub("e", text if text.isascii() else text.translate(_TYPOGRAPHY))
    return wrapped[1] or wrapped[2] or "" if (wrapped := _WRAPPED.fullmatch(text)) else text


def to_number(text: str, decimal: str) -> float | None:
    if _NUMBERS[decimal].fullmatch(text):
        return float(text.translate(_TO_PLAIN[decimal]))
    return float(text) if _INFINITY.fullmatch(text) else None


def is_number(text: str) -> bool:
    return to_number(text, ".") is not None or to_number(text, ",") is not None


def split_quantity(text: str) -> tuple[str, str]:
    """`5 g` as ("5", "g"); anything else as it is, with no unit."""
    if len(text) <= _LONGEST_VALUE and not is_number(text) and (match := _QUANTITY.fullmatch(text)):
        number, unit = (match[1] + match[3], match[2]) if match[2] else (match[4], match[5])
        if is_number(number):
            return number, unit
    return text, ""
