"""Read Parquet, whose columns come named and typed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Self

import polars as pl

from slopewise.columns import STORED_INDEX, Column, kind_of_type, listed
from slopewise.errors import InputError
from slopewise.files.find.fields import Changes, Field, changed, typed_field
from slopewise.files.formats.column import SAMPLED, learn_texts, read_column
from slopewise.files.formats.reader import MAX_COLUMNS, PART_BYTES, Chunk, Part, with_threads
from slopewise.files.formats.source import Source
from slopewise.files.options import Options

CHUNK_BYTES = 32 << 20


class ParquetReader:
    untyped = False

    def __init__(self, source: Source, options: Options) -> None:
        given = {"sheet": options.sheet, "cells": options.area}
        if unused := [f"--{name}" for name, value in given.items() if value is not None]:
            raise InputError(f"{source.name} is Parquet, which needs no {listed(unused, quote=False)}. Leave it out.")
        self.source, self.exclude = source, options.exclude
        [(self.schema, self.estimated_rows, self.fields)] = with_threads(partial(self._describe, options))
        self.columns = tuple(Column(field.name, field.kind, i) for i, field in enumerate(self.fields, 1))
        names = listed((column.name for column in self.columns), 6)
        self.description = f"{source.name}: {self.estimated_rows:,} rows, columns {names}."

    def with_fields(self, changes: Changes) -> Self:
        twin = copy(self)
        twin.fields = changed(self.fields, changes)
        return twin

    def _describe(self, options: Options) -> Iterator[tuple[pl.Schema, int, list[Field]]]:
        with self._scan() as scan:
            schema = scan.collect_schema()
            if len(schema) > MAX_COLUMNS:
                raise InputError(f"{self.source.name} has more than the limit of {MAX_COLUMNS:,} columns. Save fewer.")
            rows = scan.select(pl.len()).collect().item()
            texts = scan.select(pl.col(pl.String)).head(SAMPLED).collect().to_dict()
        learnt = learn_texts(texts, options)
        names = [name for name in schema if name in options.wanted or not STORED_INDEX.fullmatch(name)]
        fields = [learnt.get(name) or typed_field(name, kind_of_type(schema[name]), options) for name in names]
        yield schema, rows, fields

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        name = self.source.name
        try:
            yield pl.scan_parquet(self.source.content, glob=False, hive_partitioning=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name} is a truncated or damaged Parquet file ({cause}). Copy it again.") from None

    def chunks(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Iterator[Chunk]:
        return with_threads(partial(self._slices, names, start, self.estimated_rows if stop is None else stop))

    def _slices(self, names: Sequence[str], start: int, stop: int) -> Iterator[Chunk]:
        step = CHUNK_BYTES // (8 * len(names))
        by_name = {field.name: field for field in self.fields}
        fields = [by_name[name] for name in names]
        # A scan for each slice lets go of the pages that the last one mapped.
        for first in range(start, max(stop, 1), step):
            with self._scan() as scan:
                frame = scan.slice(first, min(step, stop - first)).select(map(self._column, fields)).collect()
            rows = range(first, first + frame.height)
            yield Chunk(pl.DataFrame([read_column(frame[f.name], f, rows, self.exclude) for f in fields]), rows)

    def parts(self, names: Sequence[str]) -> list[Part]:
        rows, step = self.estimated_rows, PART_BYTES // (8 * len(names))
        return [partial(self.chunks, names, start, min(start + step, rows)) for start in range(0, rows, step)]

    def _column(self, field: Field) -> pl.Expr:
        column, dtype = pl.nth(self.schema.names().index(field.name)), self.schema[field.name]
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            return column.cast(pl.String)
        if field.kind == "text" and (dtype.is_integer() or dtype.is_decimal()):  # floats would merge long labels
            return column
        if kind_of_type(dtype) == "number":
            return column.cast(pl.Float64)
        return column.cast(pl.Datetime("us") if dtype == pl.Date else pl.Duration("us") if dtype == pl.Time else dtype)
