"""Read Parquet, whose columns come named and typed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from slopewise.errors import InputError
from slopewise.files.options import Options
from slopewise.files.reader import MAX_COLUMNS, PART_BYTES, Chunk, Part, with_threads
from slopewise.files.source import Source
from slopewise.table import Column, Kind, listed

CHUNK_BYTES = 32 << 20
_LOOK = 200  # values that settle whether text is really numbers


class ParquetReader:
    def __init__(self, source: Source, options: Options) -> None:
        given = {"sheet": options.sheet, "cells": options.area, "decimal": options.decimal, "dates": options.dates}
        if unused := [f"--{name}" for name, value in given.items() if value is not None]:
            raise InputError(f"{source.name} is Parquet, which needs no {listed(unused, quote=False)}. Leave it out.")
        self.source, self.missing = source, options.missing
        [(self.schema, self.estimated_rows, self.columns)] = with_threads(self._describe)
        self.summary = f"{source.name}: {self.estimated_rows:,} rows, columns {listed(self.schema, 6)}."

    def _describe(self) -> Iterator[tuple[pl.Schema, int, tuple[Column, ...]]]:
        with self._scan() as scan:
            schema = scan.collect_schema()
            if len(schema) > MAX_COLUMNS:
                raise InputError(f"{self.source.name} has more than the limit of {MAX_COLUMNS:,} columns. Save fewer.")
            rows = scan.select(pl.len()).collect().item()
            texts = scan.select(pl.col(pl.String)).head(_LOOK).collect() if pl.String in schema.dtypes() else None
        columns = tuple(
            Column(name, _kind_of_text(texts[name]) if texts is not None and dtype == pl.String else _kind(dtype), i)
            for i, (name, dtype) in enumerate(schema.items(), 1)
        )
        yield schema, rows, columns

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
        # A scan for each slice lets go of the pages that the last one mapped.
        for first in range(start, max(stop, 1), step):
            with self._scan() as scan:
                frame = scan.slice(first, min(step, stop - first)).select(map(self._column, names)).collect()
            yield Chunk(frame, range(first, first + frame.height))

    def parts(self, names: Sequence[str]) -> list[Part]:
        rows, step = self.estimated_rows, PART_BYTES // (8 * len(names))
        return [partial(self.chunks, names, start, min(start + step, rows)) for start in range(0, rows, step)]

    def _column(self, name: str) -> pl.Expr:
        column, dtype = pl.nth(self.schema.names().index(name)), self.schema[name]
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            absent = column.str.strip_chars().str.to_lowercase().is_in(list(self.missing))
        elif _kind(dtype) == "number":
            column = column.cast(pl.Float64)
            absent = column.is_in(
                pl.Series(list(self.missing), dtype=pl.String).cast(pl.Float64, strict=False).to_list()
            )
        else:
            return column.cast(
                pl.Datetime("us") if dtype == pl.Date else pl.Duration("us") if dtype == pl.Time else dtype
            )
        return pl.when(~absent).then(column).alias(name) if self.missing else column


def _kind(dtype: pl.DataType) -> Kind:
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else "text"


def _kind_of_text(values: pl.Series) -> Kind:
    numbers = values.str.strip_chars().cast(pl.Float64, strict=False).count()
    return "number" if numbers and 2 * numbers >= values.count() else "text"
