"""Text and missing values in columns that come from no file. The reader is that of files, loaded only if needed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from slopewise.columns import Array, Kind
from slopewise.data.frames import is_pandas_series
from slopewise.data.values import as_values, is_text, kind_of
from slopewise.errors import InputError

if TYPE_CHECKING:
    from slopewise.files.find.fields import Field

_OPTIONS = ("decimal", "dates", "missing")


class Conventions(NamedTuple):
    """What the caller has said about the values."""

    reading: Mapping[str, Any] = {}
    exclude: Collection[int] = ()
    """The rows on which a bad cell is no error."""

    @classmethod
    def split_from(cls, reading: Mapping[str, Any], exclude: Collection[int]) -> tuple[Conventions, dict[str, Any]]:
        """The reading options that apply to any data, and the others."""
        own = {name: value for name, value in reading.items() if name in _OPTIONS and value is not None}
        return cls(own, exclude), {name: value for name, value in reading.items() if name not in _OPTIONS}

    def describe(self, columns: Mapping[str, Any]) -> tuple[dict[str, Kind], dict[str, Field]]:
        """Each column's kind, and a field for those that have text to read or may have missing values to blank."""
        samples = {name: _sample(column, name) for name, column in columns.items()}
        kinds: dict[str, Kind] = {name: "text" if each is None else kind_of(each) for name, each in samples.items()}
        texts = {name: sample for name, sample in samples.items() if is_text(sample)}
        if not (texts or self.reading):
            return kinds, {}
        from slopewise.files.find.fields import typed_field
        from slopewise.files.formats.column import date_order, learn_texts
        from slopewise.files.options import checked

        options = checked(self.reading, (), ())  # type: ignore[arg-type]
        fields = {name: typed_field(name, kind, options) for name, kind in kinds.items() if options.missing}
        for name, field in learn_texts(texts, options).items():
            order = date_order(as_values(columns[name], name)) if field.lacks_order else None
            fields[name] = field.with_order(order) if order else field
            kinds[name] = field.kind
        return kinds, fields

    def read(self, values: Any, field: Field, rows: Sequence[int] | Array) -> Any:
        from slopewise.files.formats.column import read_column

        read = read_column(values, field, rows, self.exclude)
        if field.kind == "duration" and is_text(values):
            from slopewise.files.formats.midnight import check_one_day

            check_one_day(read, rows)
        return read


def _sample(column: Any, name: str) -> Any:
    """Enough of a column to tell its kind. None for pandas' categories, and for what is no column of values."""
    if not is_pandas_series(column):
        return column
    if column.dtype.name == "category":
        return None
    from slopewise.files.formats.column import sample_positions

    present = column.dropna()
    try:
        return as_values(present.iloc[sample_positions(len(present))], name) if len(present) else None
    except InputError:
        return None
