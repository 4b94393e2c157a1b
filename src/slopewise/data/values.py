"""One column of values, from wherever it came, as float64."""

from __future__ import annotations

import datetime as dt
import decimal
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.labels import Labels, labels_of
from slopewise.errors import InputError
from slopewise.table import Array, Kind, listed

MAX_LEVELS = 1000
_BLANKS = ["", "na", "n/a", "nan", "null", "none", "#n/a"]
LOOK = 200  # values that settle whether text is really numbers
_MICROSECONDS = {"date": 86_400e6, "duration": 1e6}
_EPOCH = dt.datetime(1970, 1, 1)


class Coding(NamedTuple):
    """How a column that holds no plain numbers was turned into them."""

    kind: Kind
    levels: tuple[Any, ...] = ()
    """For categories: the label of each code, sorted. None stands for a label that no fitted row has."""
    epoch: int = 0
    """For dates: the earliest, in microseconds since 1970."""

    @property
    def unit(self) -> str:
        if self.kind == "date":
            return f"days since {str(_EPOCH + dt.timedelta(microseconds=self.epoch)).removesuffix(' 00:00:00')}"
        return "s" if self.kind == "duration" else ""

    def merge(self, other: Coding) -> Coding:
        levels = sorted({*self.levels, *other.levels})
        return Coding(self.kind, tuple(levels[: MAX_LEVELS + 1]), min(self.epoch, other.epoch))


def as_values(values: Any, name: str) -> Any:
    """A numeric NumPy array, without a copy where it can be, or else a Polars series."""
    if (type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub") or _is_polars(values):
        return values
    if type(values).__module__.startswith("pyarrow"):
        import polars as pl

        return pl.Series(values)
    if not isinstance(getattr(values, "dtype", np.dtype(float)), np.dtype):  # one of pandas' own types
        return _from_pandas(values, name)
    if type(values).__name__ == "MaskedArray":
        values = values.astype(float).filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has entries of unequal length. Give one value a row.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind == "c":
        what = "complex numbers" if array.dtype.kind == "c" else f"shape {array.shape}"
        raise InputError(f"{name} has {what}. Give a column's name, or one real value a row.")
    return array if array.dtype.kind in "fiub" else _to_series(array, values, name)


def _is_polars(values: Any) -> bool:
    return "polars" in sys.modules and isinstance(values, sys.modules["polars"].Series)


def _from_pandas(values: Any, name: str) -> Any:
    import polars as pl

    if values.dtype.kind in "iu":  # not through floats, which would merge long labels
        whole = pl.Series(values.to_numpy(dtype=f"{values.dtype.kind}8", na_value=0))
        return whole.scatter(np.flatnonzero(values.isna()), None)
    if values.dtype.kind == "f":
        return values.to_numpy(dtype=float, na_value=np.nan)
    if values.dtype.kind == "M":
        return _to_series(values.to_numpy(dtype=f"datetime64[{getattr(values.dtype, 'unit', 'us')}]"), values, name)
    if values.dtype.name == "category":
        categorical = getattr(values, "array", values)
        codes = pl.Series(categorical.codes).cast(pl.Int64).replace(-1, None)
        return pl.Series(as_values(categorical.categories, name)).gather(codes)
    return _from_objects(values.to_numpy(dtype=object, na_value=None).tolist(), name)


def _to_series(array: Array, original: Any, name: str) -> Any:
    import polars as pl

    if array.dtype.kind in "Mm":
        unit = "ns" if np.datetime_data(array.dtype)[0] == "ns" else "us"
        return pl.Series(array.astype(f"{array.dtype.kind}8[{unit}]"))
    return _from_objects(list(original) if isinstance(original, list | tuple) else array.tolist(), name)


def _from_objects(items: list[Any], name: str) -> Any:
    import polars as pl

    types = set(map(type, items)) - {type(None)}
    if types != {str}:
        if any(issubclass(t, np.ndarray | list | dict | complex) for t in types):
            raise InputError(f"{name} has entries that are lists or complex numbers. Give one real value a row.")
        items = [None if type(v).__name__ in ("NAType", "NaTType") or v != v else v for v in items]
        types = set(map(type, items)) - {type(None)}
    if types - {bool} and all(issubclass(t, numbers.Real | decimal.Decimal) for t in types):
        return np.array(items, dtype=float)
    if len(types) == 1 and issubclass(types.pop(), str | bool | dt.date | dt.timedelta):
        return pl.Series(items)
    return pl.Series([None if v is None else str(v) for v in items], dtype=pl.String)


def kind_of(values: Any) -> Kind:
    if isinstance(values, np.ndarray):
        return "number"
    import polars as pl

    if values.dtype in (pl.Date, pl.Datetime):
        return "date"
    if values.dtype in (pl.Duration, pl.Time):
        return "duration"
    if values.dtype == pl.String:
        numbers, words = _parsed(values.drop_nulls().head(LOOK))
        return "number" if np.count_nonzero(~np.isnan(numbers)) >= len(words) else "text"
    return "number" if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null) else "text"


def _parsed(text: Any) -> tuple[Array, Array]:
    """Text as numbers, NaN where it is none; and the positions where it is not blank either."""
    import polars as pl

    parsed = text.cast(pl.Float64, strict=False)
    odd = np.flatnonzero(parsed.is_null().to_numpy() & text.is_not_null().to_numpy())
    if not len(odd):
        return parsed.to_numpy(), odd
    numbers, labels = parsed.to_numpy(writable=True), labels_of(text[odd])
    stripped = pl.Series(labels.levels.tolist(), dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    numbers[odd] = labels.spread(stripped, np.nan)
    blank = labels.spread(np.array([level.lower() in _BLANKS for level in labels.levels], bool), True)
    return numbers, odd[np.isnan(numbers[odd]) & ~blank]


def coding_of(values: Any, kind: Kind) -> Coding:
    if kind == "text":
        return Coding(kind, tuple(labels_of(values).levels[: MAX_LEVELS + 1].tolist()))
    earliest = values.dt.epoch("us").min() if kind == "date" else 0
    return Coding(kind, epoch=sys.maxsize if earliest is None else earliest)


def to_numbers(values: Any, name: str, coding: Coding | None, rows: Sequence[int] | Array, ignore: Any = ()) -> Array:
    """The values as numbers, NaN where missing. Text that is no number is an error, unless its row is in `ignore`."""
    if coding is not None and coding.kind == "text":
        return _codes(labels_of(values), name, coding)
    if isinstance(values, np.ndarray):
        return values
    import polars as pl

    kind = kind_of(values)
    if coding is not None and coding.kind == "date" and kind == "text":
        try:
            values, kind = pl.Series([v and dt.datetime.fromisoformat(v) for v in values]), "date"
        except ValueError as error:
            raise InputError(f"{name!r} holds dates: {error}. Write them as 2024-03-31.") from None
    if coding is not None and coding.kind == "duration" and kind == "text":
        from slopewise.files.times import to_duration

        durations = [to_duration(str(text).strip()) for text in values]
        values, kind = (values, kind) if None in durations else (pl.Series(durations), "duration")
    if kind in _MICROSECONDS:
        if coding is None or coding.kind != kind:
            raise InputError(f"{name!r} was not a {kind} in the fitted data. Give it as a number.")
        fine = values.dtype == pl.Time or getattr(values.dtype, "time_unit", "") == "ns"
        ticks = values if fine else values.dt.epoch("us") if kind == "date" else values.cast(pl.Duration("us"))
        per_microsecond = 1000 if fine else 1
        ticks = ticks.to_physical() - coding.epoch * per_microsecond
        return ticks.cast(pl.Float64).to_numpy() / (_MICROSECONDS[kind] * per_microsecond)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise InputError(f"Column {name!r} holds {values.dtype} values. Choose a column of numbers.")
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values.cast(pl.Float64).to_numpy()
    numbers, words = _parsed(values.cast(pl.String))
    for i in words.tolist():
        if rows[i] not in ignore:
            raise InputError(
                f"Row {rows[i]} of column {name!r} holds the text {values[i]!r}, which is not a number. "
                "Correct it, exclude that row, or choose another column."
            )
    return numbers


def _codes(labels: Labels, name: str, coding: Coding) -> Array:
    known = {level: float(code) for code, level in enumerate(coding.levels) if level is not None}
    known |= {str(level): code for level, code in known.items()}
    present = labels.levels.tolist()
    if unknown := [label for label in present if label not in known]:
        raise InputError(
            f"Column {name!r} holds {listed(unknown)}, which the fitted rows do not. "
            f"Use {listed(level for level in coding.levels if level is not None)}."
        )
    return labels.spread([known[label] for label in present], math.nan)
