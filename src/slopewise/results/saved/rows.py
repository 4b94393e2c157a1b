"""The rows of a saved fit: all of them, a sample, or only the range that they covered."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Provenance, Rows
from slopewise.data.summary import RowSummary
from slopewise.noise.base import Noise
from slopewise.results.saved.state import checksum
from slopewise.results.saved.values import count, numbers, require, texts, typed

_BLOCKS = ("used", "extremes", "left_out")


def rows_from(saved: Any, layout: Layout, paths: tuple[Path, ...], noise: Noise) -> Rows:
    state, rows = saved["state"], saved.get("rows")
    n, sampled = count(saved["n"]), typed(state["sampled"], bool)
    total, skipped, excluded = (count(state["counts"][key]) for key in ("total", "skipped", "excluded"))
    summary = RowSummary(n, total, skipped, excluded=excluded)
    if rows is None:
        ranges = numbers(state["ranges"], (len(layout.x), 2))
        require(np.isfinite(ranges).all(), "the range of x is not finite")
        left_out = _row_numbers(saved["excluded"])
        if len(left_out):
            summary = summary._replace(left_out=Block([], np.zeros(len(left_out)), left_out))
        return Rows.of_ranges(ranges, layout, summary, Provenance(paths), sampled)
    require(checksum(rows) == saved["rows_checksum"], "its rows do not match their checksum")
    places = texts(rows["places"])
    used, extremes, left = (rows[key] and _block(rows[key], layout, places, noise) for key in _BLOCKS)
    require(np.isfinite(used.columns).all(), "a fitted row has no value")
    require(used.n > 0 and (sampled or used.n == n), "rows are missing")
    summary = summary._replace(left_out=left, extremes=extremes)
    return Rows.of(used, layout, summary, Provenance(paths, typed(rows["read"], str), places))


def _row_numbers(saved: Any) -> Array:
    return np.array(list(map(count, typed(saved, list))), dtype=np.int64)


def _block(saved: Any, layout: Layout, places: Sequence[str], noise: Noise) -> Block:
    rows, k = _row_numbers(saved["numbers"]), len(layout.x)
    columns = numbers(saved["columns"], (len(layout.columns), len(rows)))
    w, column = (None if saved[key] is None else numbers(saved[key], (len(rows),)) for key in ("w", "sigma_x"))
    return Block(columns[:k], columns[k], rows, list(columns[k + 1 :]), w, column, places, noise.adjust)
