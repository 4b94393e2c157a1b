"""How values were written, where that matters after they are read: in labels, and for new values of a fit."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.columns import Array, number_or_text, split_unit
from slopewise.data.tables import Piece, Table, merge_by_name

if TYPE_CHECKING:
    from slopewise.files.find.fields import Field


class Style(NamedTuple):
    """What a fitted column's text showed that a few new values may not."""

    order: str | None = None
    """Of day, month and year."""
    unit: str = ""
    """What stood beside each number, unless the column's name says it."""
    decimal_comma: bool = False
    missing: tuple[str, ...] = ()
    """What the caller said stands for no reading."""

    @classmethod
    def of(cls, field: Field) -> Style:
        unit = field.unit if field.unit != split_unit(field.name)[1] else ""
        return cls(field.order if field.needs_order else None, unit, field.decimal == ",", tuple(sorted(field.missing)))

    def applied(self, field: Field, in_file: bool) -> Field:
        """For new values. A file may show conventions of its own; values that are typed or passed in may not."""
        if self.order:
            field = field.presuming(self.order) if in_file else field._replace(order=self.order, doubt=False)
        if self.decimal_comma and not (in_file and field.decimal):
            field = field._replace(decimal=",")
        return field._replace(missing=field.missing.union(self.missing))

    def blanked(self, numbers: Array) -> Array:
        codes = [code for code in map(number_or_text, self.missing) if isinstance(code, float)]
        return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers


def with_labels(table: Table, names: Sequence[str]) -> Table:
    """The table with these columns as written, where reading them as numbers would merge or alter labels.

    A text file or a workbook has no types, so there 1, 2, 3 stay numbers. Finding that out takes a pass over them.
    """
    fields = {name: field for name, field in table.fields.items() if name in names and field.kind != "text"}
    numeric = [name for name, field in fields.items() if field.kind == "number"]
    if not (numeric if table.untyped else fields):
        return table
    from slopewise.files.find.fields import Field

    if not table.untyped:
        return table.with_fields(dict.fromkeys(fields, Field.as_text))
    written = table.with_fields(dict.fromkeys(numeric, Field.as_label))
    labels = written.reduce(numeric, _distinct, partial(merge_by_name, operator.ior))
    altered = [name for name in numeric if fields[name].alters(labels[name])]
    return table.with_fields(dict.fromkeys(altered, Field.as_label)) if altered else table


def _distinct(piece: Piece) -> dict[str, set[str]]:
    return {name: set(values.drop_nulls().unique().to_list()) for name, values in piece.values.items()}
