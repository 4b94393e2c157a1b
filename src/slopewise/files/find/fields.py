"""One column's conventions, learnt from a sample, and its cells read by them."""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from slopewise.columns import Kind, split_unit
from slopewise.files.find import cells as c
from slopewise.files.find.cells import Cell, Row, split_quantity, tidy, to_number
from slopewise.files.find.kinds import shape_of_field, usual_unit
from slopewise.files.find.times import to_date, to_duration
from slopewise.files.options import Options, option

if TYPE_CHECKING:
    import polars as pl

_KINDS: dict[str, Kind] = {c.NUMBER: "number", c.QUANTITY: "number", c.DATE: "date", c.DURATION: "duration"}
_MINUTES_FIRST = re.compile(r"\b(?:m+|min):(?:s+|sec)\b|^min$", re.IGNORECASE)
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\.")
_OPEN_DATE = re.compile(r"\d\d?[-/.] ?\d")
_SHORT_DATE = re.compile(r"\d\d[-/.]\d\d[-/.]\d\d(?!\d)")
_FAR_SHORTER = 10
_FIRST = {"dmy": "day", "mdy": "month", "ymd": "year"}
_SURE_POINT = re.compile(r"[-+]?(?:[0-9]*\.(?:[0-9]{1,2}|[0-9]{4,})|(?:0|[0-9]{4,})\.[0-9]+)")
_CODE = re.compile(r"[-+]?(?:0[0-9]+|[0-9]{16,})")  # a number would drop its zeros, or may drop digits
_PLAIN_WHOLE = re.compile(r"0|[1-9][0-9]{0,14}")
_EXACT_WHOLE = 2**53  # a float holds every whole number below this
_EPOCH = dt.datetime(1970, 1, 1)
_TICK = dt.timedelta(microseconds=1)


class BadCell(Exception):
    """The end of a sentence that starts by naming the cell."""


class Field(NamedTuple):
    name: str
    place: int
    """The column's index in a row."""
    kind: Kind
    decimal: str | None = None
    order: str | None = None
    """Of day and month."""
    unit: str = ""
    """What may stand beside each number."""
    minutes_first: bool = False
    missing: frozenset[str] = frozenset()
    sentinels: frozenset[float] = frozenset()
    """The numbers among `missing`, which count however they are written."""
    example: str = ""
    doubt: bool = False
    """Whether the column hints that a point groups thousands, or that a two-digit year comes first."""
    percent: bool = False
    """Whether the numbers carry % or ‰, so that one without may be a fraction."""
    order_from: Literal["caller", "cells", "custom"] = "custom"
    tolerant: bool = False
    """Whether a bad cell is delivered as infinity, so that only the curve that uses it is refused."""

    @property
    def needs_order(self) -> bool:
        return self.kind == "date" and bool(_OPEN_DATE.match(self.example))

    @property
    def lacks_order(self) -> bool:
        return self.needs_order and self.order is None

    def with_order(self, order: str) -> Field:
        return self._replace(order=order, order_from="cells")

    def presuming(self, order: str) -> Field:
        """With the order that like dates had elsewhere, unless these show another. None shows a short year first."""
        misleading = order == "ymd" and _SHORT_DATE.match(self.example)
        if self.kind != "date" or self.order_from == "caller" or (self.order_from == "cells" and not misleading):
            return self
        return self._replace(order=order, doubt=False)

    def timed_as(self, header: str) -> Field:
        """With two-part times read as under another header, unless this one has a unit."""
        return self if self.unit else self._replace(minutes_first=self.minutes_first or _minutes_first(header))

    def tolerating(self) -> Field:
        return self._replace(kind="number", tolerant=True)

    def as_text(self) -> Field:
        return self._replace(kind="text", tolerant=False)

    def as_label(self) -> Field:
        """As text, but what was missing among values stays so."""
        return self if self.kind == "text" else self._replace(kind="text", missing=self.missing | c.MISSING_TEXTS)

    def alters(self, labels: Collection[str]) -> bool:
        """Whether reading these different labels as numbers would merge two, as 1.1 and 1.10, or change a code."""
        if all(map(_PLAIN_WHOLE.fullmatch, labels)):
            return False
        seen: set[Cell] = set()
        for label in labels:
            try:
                number = self.read(label)
            except BadCell:
                continue
            if number is None:
                continue
            if number in seen or _CODE.fullmatch(label):
                return True
            seen.add(number)
        return False

    def read(self, cell: Cell) -> Cell | None:
        if isinstance(cell, str) and (not cell or cell.lower() in self.missing):
            return None
        if self.kind == "text":
            return _label(cell)
        if isinstance(cell, str) and cell.lower() in c.MISSING_TEXTS:
            return None
        if self.kind == "number":
            value = self._number(cell) if isinstance(cell, str) else cell
            if isinstance(value, float):
                if value in self.sentinels:
                    return None
                if self.percent and value and not tidy(str(cell)).endswith(self.unit):
                    raise BadCell(
                        f"which has no {self.unit} like the rest of the column and may be a fraction. Correct it"
                    )
                return value
        elif self.kind == "date":
            if isinstance(value := self._date(tidy(cell)) if isinstance(cell, str) else cell, dt.datetime):
                return value
        elif isinstance(
            value := to_duration(tidy(cell), self.minutes_first) if isinstance(cell, str) else cell, dt.timedelta
        ):
            return value
        why = "a reading past a limit, and skipping it would bias the fit" if c.shape_of(cell) == c.CENSORED else None
        raise BadCell(
            f"which is {why or f'not a {self.kind} like the rest of the column'}. "
            f"Correct it, or count it as missing with {option('missing', cell)}"
        )

    def _number(self, cell: str) -> float | None:
        if self.decimal != "," and not self.doubt and c.PLAIN.fullmatch(cell):
            return float(cell)
        text, unit = split_quantity(tidy(cell))
        if unit not in ("", self.unit):
            return None
        point, comma = to_number(text, "."), to_number(text, ",")
        if self.decimal:
            value = point if self.decimal == "." else comma
            if value is None and (point, comma) != (None, None):
                raise BadCell(
                    f"but the decimal mark is {self.decimal!r}. Correct the cell, or set the mark with --decimal"
                )
            return value
        if ("," in text or self.doubt) and point is not None and comma is not None and point != comma:
            raise BadCell(
                f"which could be {comma:g} or {point:g}. Give --decimal , for the first or --decimal . for the second"
            )
        return comma if point is None else point

    def _date(self, text: str) -> dt.datetime | None:
        if self.doubt:
            raise BadCell("which could have the year first or last. Give --dates ymd, --dates dmy or --dates mdy")
        if self.order:
            return to_date(text, self.order)
        day_first, month_first = to_date(text, "dmy"), to_date(text, "mdy")
        if day_first and month_first and day_first != month_first:
            raise BadCell("which could have the day or the month first. Give --dates dmy or --dates mdy")
        return day_first or month_first


Changes: TypeAlias = Mapping[str, Callable[[Field], Field]]
"""By column, how to turn the field that was learnt into the one to read by."""


def changed(fields: Iterable[Field], changes: Changes) -> list[Field]:
    return [changes[field.name](field) if field.name in changes else field for field in fields]


def typed_field(name: str, kind: Kind, options: Options) -> Field:
    """For a column that has a type of its own, and so only missing values to find."""
    return Field(name, 0, kind, missing=options.missing, sentinels=_sentinels(options))


def _sentinels(options: Options) -> frozenset[float]:
    numbers = set()
    for text in options.missing:
        with suppress(ValueError):
            numbers.add(float(text))
    return frozenset(numbers)


def series_of(field: Field, values: list) -> pl.Series:
    """What `field.read` gave, as a column."""
    import polars as pl

    if field.kind in ("number", "text"):
        return pl.Series(field.name, values, pl.Float64 if field.kind == "number" else pl.String)
    # Building from whole microseconds keeps off Polars' threads, which a forked process lacks.
    zero, dtype = (_EPOCH, pl.Datetime("us")) if field.kind == "date" else (dt.timedelta(), pl.Duration("us"))
    return pl.Series(field.name, [None if v is None else (v - zero) // _TICK for v in values], pl.Int64).cast(dtype)


def _label(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < _EXACT_WHOLE else f"{cell:.15g}"
    if not isinstance(cell, str):
        return str(cell)
    if "\ufffd" in cell:
        raise BadCell("which is not in the encoding of the file's first lines. Name the right one with --encoding")
    return unicodedata.normalize("NFC", cell)


def learn(names: dict[int, str], rows: Sequence[Row], options: Options, whole: bool) -> tuple[list[Field], list[str]]:
    """The fields of a table, and remarks on any reading that is not plain. `whole` says that these are all its rows."""
    shapes = {place: shape_of_field(rows, place, name) for place, name in names.items()}
    texts = {place: _value_texts(rows, place) if shapes[place] in _KINDS else [] for place in names}
    marks = {place: _marks(texts[place]) for place in names if _KINDS.get(shapes[place]) == "number"}
    orders = {place: _orders(texts[place]) for place in names if shapes[place] == c.DATE}
    usual_mark, usual_order = _agreed(marks.values()), _agreed(orders.values())
    sentinels = _sentinels(options)
    fields, remarks = [], []
    for place, name in names.items():
        shape, example = shapes[place], next(iter(texts[place]), "")
        # An empty column is of no use, but one that is only empty so far may well be.
        kind = _KINDS.get(shape, "number" if shape == c.BLANK and not whole else "text")
        unit = usual_unit(rows, place)[0] if shape == c.QUANTITY else split_unit(name)[1]
        decimal = options.decimal or _commonest(marks.get(place)) or usual_mark
        shown = _commonest(orders.get(place)) or usual_order
        order = options.dates or shown or ("dmy" if _DOTTED_DATE.match(example) else None)
        minutes_first = _minutes_first(name)
        if kind == "date":
            doubt = not options.dates and _year_may_lead(texts[place], order)
        else:
            doubt = not decimal and _point_may_group(texts[place])
        field = Field(
            name,
            place,
            kind,
            decimal,
            order,
            unit,
            minutes_first,
            options.missing,
            sentinels,
            example,
            doubt,
            percent=shape == c.QUANTITY and unit in ("%", "‰"),
            order_from="caller" if options.dates else "cells" if shown else "custom",
        )
        fields.append(field)
        remarks += _remarks(field, texts[place], shape)
    return fields, list(dict.fromkeys(remarks))


def _minutes_first(header: str) -> bool:
    return bool(_MINUTES_FIRST.search(split_unit(header)[1]) or _MINUTES_FIRST.search(header))


def _value_texts(rows: Sequence[Row], place: int) -> list[str]:
    return [cell for row in rows if row.at(place) in _KINDS and isinstance(cell := row.cells[place], str)]


def _marks(texts: Iterable[str]) -> Counter[str]:
    """Votes for the decimal mark, from the cells that only one mark explains."""
    votes: Counter[str] = Counter()
    for cell in texts:
        if _SURE_POINT.fullmatch(cell):
            votes["."] += 1
        elif not cell.isdigit():
            text = split_quantity(tidy(cell))[0]
            possible = [mark for mark in ".," if to_number(text, mark) is not None]
            votes.update(possible if len(possible) == 1 else ())
    return votes


def _point_may_group(texts: Sequence[str]) -> bool:
    """As in 900, 1.200, 12.000. A column of 1.125 and 2 gives no cause to ask."""
    return any("." in text for text in texts) and any(len(text) == 3 and text.isdigit() for text in texts)


def _year_may_lead(texts: Sequence[str], order: str | None) -> bool:
    """Read with the year last, 24-03-01 and 24-03-15 lie 14 years apart."""
    if not all(map(_SHORT_DATE.match, texts)):
        return False
    spans = []
    for each in ("ymd", order or "dmy"):
        dates = [date for text in texts if (date := to_date(tidy(text), each))]
        spans.append(max(dates) - min(dates) if len(dates) == len(texts) > 0 else dt.timedelta.max)
    return spans[0] < spans[1] / _FAR_SHORTER


def _orders(texts: Iterable[str]) -> Counter[str]:
    possible = ([order for order in ("dmy", "mdy") if to_date(tidy(t), order)] for t in texts if _OPEN_DATE.match(t))
    return Counter(orders[0] for orders in possible if len(orders) == 1)


def order_in(texts: Iterable[str]) -> str | None:
    return _commonest(_orders(texts))


def order_remark(order: str) -> str:
    return f"dates with the {_FIRST[order]} first"


def _commonest(votes: Counter[str] | None) -> str | None:
    return votes.most_common(1)[0][0] if votes else None


def _agreed(votes: Iterable[Counter[str]]) -> str | None:
    choices = {_commonest(vote) for vote in votes if vote}
    return choices.pop() if len(choices) == 1 else None


def _remarks(field: Field, texts: list[str], shape: str) -> list[str]:
    remarks = []
    if field.kind == "number" and field.decimal:
        together, other = "".join(texts), "," if field.decimal == "." else "."
        remarks += ["decimal commas"] * (field.decimal == "," and "," in together)
        remarks += [f"{other!r} between thousands"] * (other in together)
    if shape == c.QUANTITY:
        remarks.append(f"{field.name!r} in {field.unit}")
    if field.needs_order and field.order:
        remarks.append(order_remark(field.order))
    if field.kind == "duration" and re.fullmatch(r"\d+:\d\d", field.example):
        remarks.append(f"{field.name!r} as {'minutes:seconds' if field.minutes_first else 'hours:minutes'}")
    return remarks
