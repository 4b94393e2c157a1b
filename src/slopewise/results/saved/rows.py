"""The rows of a saved fit: all of them, a sample, or only the range that they covered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows, Source
from slopewise.data.summary import RowSummary, Rules
from slopewise.data.tables import Piece, Table
from slopewise.errors import InputError
from slopewise.results.saved.state import checksum
from slopewise.results.saved.values import count, numbers, require, texts, typed


class SavedRows(Rows):
    """Unless it `has_rows`, its sample is two stand-ins at the ends of each x, which only mark the range."""

    def __init__(self, source: Source, has_rows: bool, sampled: bool) -> None:
        super().__init__(source)
        self.has_rows, self._sampled = has_rows, sampled

    @property
    def whole(self) -> Block | None:
        return None if self._sampled else self.sample

    def scan(self) -> None:
        pass

    def blocks(self) -> Iterator[Block]:
        return super().blocks() if self.source.whole else self.refuse()

    def reduce(self, *args: Any, **options: Any) -> Any:
        return super().reduce(*args, **options) if self.source.whole else self.refuse()

    def refuse(self) -> NoReturn:
        kept = "only a sample of them" if self.has_rows else "none (save and -o keep them; --json does not)"
        raise InputError(f"This needs every row, and this saved fit holds {kept}. Fit the data again.")


def rows_from(saved: Any, layout: Layout, paths: tuple[Path, ...]) -> SavedRows:
    state, rows = saved["state"], saved.get("rows")
    counts = {key: count(state["counts"][key]) for key in ("total", "skipped", "excluded")}
    n, sampled = count(saved["n"]), typed(state["sampled"], bool)
    table = Table(Piece({}, range(0)), ())
    table.paths = paths
    source = Source(table, layout, Rules(()))
    if rows is None:
        ranges = numbers(state["ranges"], (len(layout.x), 2))
        require(np.isfinite(ranges).all(), "the range of x is not finite")
        used = Block(ranges, np.zeros(2), range(2))
        excluded = _row_numbers(saved["excluded"])
        extremes, left_out = None, Block([], np.zeros(len(excluded)), excluded) if len(excluded) else None
    else:
        require(checksum(rows) == saved["rows_checksum"], "its rows do not match their checksum")
        table.description, places = typed(rows["read"], str), texts(rows["places"])
        used = _block(rows["used"], layout, places)
        extremes, left_out = (rows[key] and _block(rows[key], layout, places) for key in ("extremes", "left_out"))
        require(np.isfinite(used.columns).all(), "a fitted row has no value")
        require(used.n > 0 and (sampled or used.n == n), "rows are missing")
        source.whole = None if sampled else used
    source.sample = used
    source.summary = RowSummary(n, left_out=left_out, extremes=extremes, **counts)  # type: ignore[arg-type]
    return SavedRows(source, rows is not None, sampled)


def _row_numbers(saved: Any) -> Array:
    return np.array(list(map(count, typed(saved, list))), dtype=np.int64)


def _block(saved: Any, layout: Layout, places: Sequence[str]) -> Block:
    rows, k = _row_numbers(saved["numbers"]), len(layout.x)
    columns = numbers(saved["columns"], (len(layout.columns), len(rows)))
    w, sigma_x = (None if saved[key] is None else numbers(saved[key], (len(rows),)) for key in ("w", "sigma_x"))
    return Block(columns[:k], columns[k], rows, list(columns[k + 1 :]), w, sigma_x, places)
