"""The exact median of a value of each row, in bounded memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows

_MEDIAN_VALUES = 1 << 20  # the most that are held at once


def median(data: Rows, of: Callable[[Block], Array]) -> float:
    """A sample brackets it, and a pass collects what lies in the bracket."""
    known = of(data.sample)
    if not data.is_sampled:
        return float(np.median(known))
    n = data.summary.n
    low, high, below, inside = -np.inf, np.inf, 0, n
    while True:
        at, doubt = (n / 2 - below) / inside, 2.5 / math.sqrt(len(known))
        ends = np.quantile(known, np.clip([at - doubt, at + doubt], 0, 1), method="nearest")
        low, high = ends[0] if at > doubt else low, ends[1] if at + doubt < 1 else high
        stride = 1 + int(2 * doubt * inside) // _MEDIAN_VALUES
        below, at_low, between, at_high, parts = data.reduce(partial(_bracket, of, low, high, stride), _add_each)
        ranks = np.array([(n - 1) // 2, n // 2]) - below - at_low
        if ranks[0] < -at_low or ranks[1] >= between + at_high:  # the sample misled: start again from a larger one
            low, high, below, inside = -np.inf, np.inf, 0, n
            known = np.concatenate(data.reduce(partial(_bracket, of, low, high, 1 + n // _MEDIAN_VALUES), _add_each)[4])
            continue
        known = np.concatenate([[low], np.sort(np.concatenate(parts)), [high]])
        if stride == 1 or ranks[1] < 0 or ranks[0] >= between:
            return float(known[np.clip(ranks + 1, 0, len(known) - 1)].mean())
        below, inside = below + at_low, between


def _bracket(of: Callable[[Block], Array], low: float, high: float, stride: int, block: Block) -> tuple:
    values = of(block)
    between = values[(values > low) & (values < high)]
    at_high = np.count_nonzero(values == high) if low < high else 0
    return (
        np.count_nonzero(values < low),
        np.count_nonzero(values == low),
        len(between),
        at_high,
        [between[::stride].copy()],
    )


def _add_each(a: tuple, b: tuple) -> tuple:
    return tuple(p + q for p, q in zip(a, b, strict=True))
