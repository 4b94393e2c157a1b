"""One column of values, from wherever it came, as float64."""

from __future__ import annotations

import datetime as dt
import decimal
import math
import numbers
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Kind, kind_of_type, listed, split_unit
from slopewise.data.frames import has_pandas_type, is_arrow_array, is_polars_series
from slopewise.data.labels import EXACT_WHOLE, Labels, labels_of
from slopewise.errors import InputError

MAX_LEVELS = 1000
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_NO_VALUE = ("NAType", "NaTType", "MaskedConstant")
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
    if (type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub") or is_polars_series(values):
        return values
    if is_arrow_array(values):
        import polars as pl

        return pl.Series(values)
    if has_pandas_type(values):
        return _from_pandas(values, name)
    if is_masked(values):
        values = _unmasked(values)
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


def is_masked(values: Any) -> bool:
    return "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray)


def as_matrix(rows: Any) -> Array:
    """An array of rows in which each value keeps its type and its mask."""
    if isinstance(rows, np.ndarray):
        return rows if is_masked(rows) else np.asarray(rows)
    if isinstance(rows, list | tuple) and any(map(is_masked, rows)):
        return np.ma.stack(rows)
    matrix = np.array(rows)
    return matrix if matrix.dtype.kind in "fiubMm" else np.array(rows, dtype=object)


def _unmasked(values: Any) -> Array:
    """A plain array that has its type's missing value where the mask is set."""
    data, mask = np.asarray(np.ma.getdata(values)), np.ma.getmaskarray(values)
    if data.dtype.kind in "Mm":
        return np.where(mask, data.dtype.type("NaT", np.datetime_data(data.dtype)), data)
    if data.dtype.kind in "fb" or (data.dtype.kind in "iu" and (np.abs(data) < EXACT_WHOLE).all()):
        return np.where(mask, np.nan, data)
    objects = data.astype(object)
    objects[mask] = None
    return objects


def is_text(values: Any) -> bool:
    return is_polars_series(values) and values.dtype == sys.modules["polars"].String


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
        items = [None if type(v).__name__ in _NO_VALUE else v for v in items]
        if any(issubclass(t, np.ndarray | list | dict | complex) for t in set(map(type, items))):
            raise InputError(f"{name} has entries that are lists or complex numbers. Give one real value a row.")
        items = [None if v != v else v for v in items]
        types = set(map(type, items)) - {type(None)}
    if types - {bool} and all(issubclass(t, numbers.Real | decimal.Decimal) for t in types):
        return _from_numbers(items, exact=not any(issubclass(t, float | np.floating) for t in types))
    if len(types) == 1 and issubclass(types.pop(), str | bool | dt.date | dt.timedelta):
        return pl.Series(items)
    return pl.Series([None if v is None else _written(v) for v in items], dtype=pl.String)


def _from_numbers(items: list[Any], exact: bool) -> Any:
    """Floats, unless these are whole numbers so long that floats would merge them as labels."""
    import polars as pl

    floats = np.array(items, dtype=float)
    if not (exact and EXACT_WHOLE <= np.nanmax(np.abs(floats)) < math.inf) or any(v != int(v) for v in items if v):
        return floats
    text = pl.Series([None if v is None else str(int(v)) for v in items], dtype=pl.String)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else text


def _written(value: Any) -> str:
    """A value among text. The number 1.234 gets a further zero, so that its point cannot pass for a thousands mark."""
    text = str(value)
    return text + "0" if not isinstance(value, str) and _LIKE_THOUSANDS.fullmatch(text) else text


def kind_of(values: Any) -> Kind:
    if isinstance(values, np.ndarray) or values.dtype == sys.modules["polars"].Null:
        return "number"
    return kind_of_type(values.dtype)


def coding_of(values: Any, kind: Kind) -> Coding:
    if kind == "text":
        return Coding(kind, tuple(labels_of(values).levels[: MAX_LEVELS + 1].tolist()))
    if kind != "date":
        return Coding(kind)
    earliest = values.dt.epoch("us").min() if kind_of(values) == kind else None  # a partition may hold no date
    return Coding(kind, epoch=sys.maxsize if earliest is None else earliest)


def to_numbers(values: Any, name: str, coding: Coding | None, rows: Sequence[int] | Array, ignore: Any = ()) -> Array:
    """The values as numbers, NaN where missing. Text that is no number is an error, unless its row is in `ignore`."""
    if coding is not None and coding.kind == "text":
        return _codes(labels_of(values), name, coding)
    if isinstance(values, np.ndarray):
        return values
    import polars as pl

    kind = kind_of(values)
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
    from slopewise.files.find.fields import Field
    from slopewise.files.formats.column import read_column

    field = Field(name, 0, "number", unit=split_unit(name)[1])
    return read_column(values.cast(pl.String), field, rows, ignore).to_numpy()


def _codes(labels: Labels, name: str, coding: Coding) -> Array:
    known = {level: float(code) for code, level in enumerate(coding.levels) if level is not None}
    known |= {str(level): code for level, code in known.items()}
    present = [label if label in known else str(label) for label in labels.levels.tolist()]
    if unknown := [label for label in present if label not in known]:
        raise InputError(
            f"Column {name!r} holds {listed(unknown)}, which the fitted rows do not. "
            f"Use {listed(level for level in coding.levels if level is not None)}."
        )
    return labels.spread([known[label] for label in present], math.nan)
