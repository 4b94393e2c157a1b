"""Parse a block of lines with Polars, and say which lines it cannot vouch for.

Those lines go to the code that reads small files, so this is only ever a faster way to the same values.
"""

import datetime as dt
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.columns import Array
from slopewise.files.find.cells import GROUP_MARKS, MISSING_TEXTS, NUMBER_PATTERNS
from slopewise.files.find.fields import Field
from slopewise.files.formats.found import FoundTable
from slopewise.files.formats.lines import count, line_starts

_DAYS = {"dmy": "%d{0}%m{0}{1}", "mdy": "%m{0}%d{0}{1}", "ymd": "{1}{0}%m{0}%d"}
_DATE = re.compile(
    r"(?P<first>\d+)(?P<mark>[-/.])\d\d?(?P=mark)(?P<last>\d+)(?:(?P<gap>[ T])\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?"
    r"(?:(?P<half> ?[AP]M)|(?P<utc>Z| UTC)|(?P<zone> ?[-+]\d\d:?\d\d))?)?"
)
_FOUR_DIGIT_YEARS = dt.datetime(1000, 1, 1)
_DURATION = r"^([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])(?:[.,]([0-9]{1,6}))?$"
_NOT_PLAIN = r"[^ !#-~\u00a1-\u02ff\u0391-\u04ff\u4e00-\u9fff]"  # such text may need trimming or normalising
_SPACE, _LF = b" \n"


class Parsed(NamedTuple):
    frame: pl.DataFrame
    """One row for each line."""
    doubtful: Array
    """The indices of the lines to read one by one."""


def parse(data: bytes, layout: FoundTable, separator: str, fields: Sequence[Field]) -> Parsed | None:
    """None if Polars cannot even match its rows to the lines."""
    if layout.spaced:
        data = _single_spaced(data, dated=any(field.kind == "date" for field in layout.fields))
    places = {field.place for field in fields} | {layout.pattern.lead}
    if layout.spaced:
        places.add(layout.width - 1)
    numbers = [field for field in fields if field.kind == "number"]
    if any(field.doubt for field in numbers):
        return None
    marks = {field.decimal or "." for field in numbers}
    # From the fastest to the most forgiving: the columns to read, and those that must hold plain numbers.
    guarded = places | {layout.fields[-1].place + 1} if layout.width else places
    attempts: list[tuple[set[int], list[Field]]] = [(guarded, [])]
    # With decimal commas, Polars would still take the point in 1.250 for a decimal mark.
    plain = marks == {"."} or (marks == {","} and separator != "," and b"." not in data)
    if plain and not any(field.percent for field in numbers):
        attempts.insert(0, (places if len(places) == layout.width else guarded, numbers))
    for columns, typed in attempts:
        with suppress(pl.exceptions.PolarsError):
            raw = _split(data, separator, columns, typed, strict=columns is places and bool(layout.width))
            if b'"' in data and raw.height != count(data):
                return None
            return _settle(raw, layout, fields, _commented(data))
    return None


def _split(data: bytes, separator: str, places: set[int], typed: Sequence[Field], *, strict: bool) -> pl.DataFrame:
    """Polars refuses a line with a cell too many only if it reads every column. Otherwise `_settle` looks for one."""
    floats = {field.place for field in typed}
    schema = {str(place): pl.Float64 if place in floats else pl.String for place in range(max(places) + 1)}
    # The first line fixes the number of columns. Where it would not do, a header of our own costs a copy.
    quoted, first = b'"' in data, data[: data.find(b"\n")]
    headed = b'"' in first or first.count(separator.encode()) + 1 != len(schema) or not first.strip()
    return pl.read_csv(
        separator.join(schema).encode() + b"\n" + data if headed else data,
        has_header=headed,
        quote_char='"' if quoted else None,
        schema=schema,
        columns=None if strict else sorted(places),
        separator=separator,
        decimal_comma=any(field.decimal == "," for field in typed),
        truncate_ragged_lines=not strict,
    )


def _settle(raw: pl.DataFrame, layout: FoundTable, fields: Sequence[Field], commented: Array) -> Parsed:
    columns, doubts = [], []
    for field in fields:
        values = raw[str(field.place)]
        if values.dtype == pl.String:
            if layout.spaced and field.kind == "date":
                field = field._replace(example=field.example.replace(" ", "T"))
            values, doubt = from_text(values.str.strip_chars(), field)
            doubts.append(doubt)
        if field.kind == "number" and (field.sentinels or math.isnan(values.sum())):
            values = values.set((values.is_nan() | values.is_in(list(field.sentinels))).fill_null(False), None)
        columns.append(values.alias(field.name))
    frame = pl.DataFrame(columns)
    if all(column.has_nulls() for column in columns):  # a blank line, or a comment
        doubts.append(frame.select(pl.all_horizontal(pl.all().is_null())).to_series())
    lead = raw[str(layout.pattern.lead)]
    if all(field.place != layout.pattern.lead or field.kind == "text" for field in fields):  # a label or a heading
        doubts.append(~lead.str.contains(r"^\s*[-+]?[.,]?[0-9]"))
    if lead.has_nulls() and all(field.kind == "text" for field in fields):
        doubts.append(lead.is_null())
    beyond = raw.get_column(str(layout.fields[-1].place + 1), default=None)
    if beyond is not None and beyond.count():
        doubts.append(beyond.str.contains(r"\S" if layout.spaced else "[0-9]"))
    if layout.spaced:
        doubts.append(raw[str(layout.width - 1)].is_null())
    lines = [doubt.arg_true().to_numpy() for doubt in doubts]
    return Parsed(frame, np.unique(np.concatenate([commented, *lines])))


def _commented(data: bytes) -> Array:
    """The lines that start with #, whose first cell may lie in a column that is not read."""
    if b"#" not in data:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.frombuffer(data, np.uint8)[line_starts(data)[:-1]] == ord("#"))


def from_text(text: pl.Series, field: Field) -> tuple[pl.Series, pl.Series]:
    """The values, and where a cell that is not missing gave none."""
    if field.kind == "text":
        labels = text.drop_nulls().unique()  # they recur, so each is judged once
        missing = labels.filter(labels.str.to_lowercase().is_in(["", *field.missing]))
        odd = labels.filter(labels.str.contains(_NOT_PLAIN))
        return text.set(text.is_in(missing.to_list()).fill_null(False), None), text.is_in(odd.to_list())
    convert = {"number": _numbers, "date": _dates, "duration": _durations}[field.kind]
    values = convert(text, field)
    if field.missing:
        values = values.set(text.str.to_lowercase().is_in(list(field.missing)).fill_null(False), None)
    doubt = values.is_null() & text.is_not_null()
    if len(where := doubt.arg_true()):
        doubt = doubt.scatter(where, ~text.gather(where).str.to_lowercase().is_in(["", *MISSING_TEXTS, *field.missing]))
    return values, doubt


def _numbers(text: pl.Series, field: Field) -> pl.Series:
    if field.percent:
        text = text.set(~text.str.ends_with(field.unit).fill_null(False), None)
    elif field.decimal != ",":
        values = text.cast(pl.Float64, strict=False)
        if field.decimal is None or not field.example or re.fullmatch(r"[-+0-9.eE]+", field.example):
            return values
    mark = field.decimal or "."
    if field.unit:
        text = text.str.strip_suffix(field.unit).str.strip_chars_end(" ")
    sound = text.str.contains(f"^(?:{NUMBER_PATTERNS[mark]})$").fill_null(False)
    plain = text.set(~sound, None).str.replace_many([*GROUP_MARKS[mark], mark], ["", "", "", "."])
    return plain.cast(pl.Float64, strict=False)


def _dates(text: pl.Series, field: Field) -> pl.Series:
    """Those written like the sample's first."""
    match = _DATE.fullmatch(field.example)
    order = "ymd" if match and len(match["first"]) == 4 else field.order
    if match is None or order is None or field.doubt:
        return pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(text))
    form = _DAYS[order].format(match["mark"], "%Y" if 4 in (len(match["first"]), len(match["last"])) else "%y")
    if match["gap"]:
        form += match["gap"] + ("%I:%M" if match["half"] else "%H:%M") + ":%S%.f" * bool(match["seconds"])
        form += re.sub("[AP]M", "%p", match["half"] or "") + re.sub("[-+].*", "%z", match["zone"] or match["utc"] or "")
    values = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.replace_time_zone(None)
    return values.set((values < _FOUR_DIGIT_YEARS).fill_null(False), None)


def _durations(text: pl.Series, field: Field) -> pl.Series:
    hours, minutes, seconds, fraction = text.str.extract_groups(_DURATION).struct.unnest()
    whole = (hours.cast(pl.Int64) * 60 + minutes.cast(pl.Int64)) * 60 + seconds.cast(pl.Int64)
    return (whole * 10**6 + fraction.fill_null("").str.pad_end(6, "0").cast(pl.Int64)).cast(pl.Duration("us"))


def _single_spaced(data: bytes, *, dated: bool) -> bytes:
    """With one space between cells, and a T between a date and its time."""
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8).copy()
    if dated:
        at = np.flatnonzero((codes[:-3] == _SPACE) & (codes[3:] == ord(":")))
        # A date ends in a mark and then two or four digits, and has the same mark three places before that.
        for back in (3, 5):
            marks = codes.take(at - back, mode="clip")
            codes[at[np.isin(marks, list(b"-/.")) & (marks == codes.take(at - back - 3, mode="clip"))]] = ord("T")
    surplus = codes == _SPACE
    surplus[1:] &= surplus[:-1] | (codes[:-1] == _LF)
    return codes[~surplus].tobytes()
