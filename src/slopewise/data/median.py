"""The exact median of a value of each row, in bounded memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows

_MOST_HELD = 1 << 20  # values at once
_MARGIN = 2.5  # over √m: five standard errors of the median's rank, as a share, in a sample of m


def median(data: Rows, of: Callable[[Block], Array]) -> float:
    """A sample brackets it, and a pass collects what lies in the bracket: all, or a sample to narrow it by."""
    known = of(data.sample)
    if not data.is_sampled:
        return float(np.median(known))
    n = data.summary.n
    low, high, below, inside = -np.inf, np.inf, 0, n
    while True:
        share = (n / 2 - below) / inside
        margin = _MARGIN / math.sqrt(len(known))
        ends = np.quantile(known, np.clip([share - margin, share + margin], 0, 1), method="nearest")
        low = ends[0] if share > margin else low
        high = ends[1] if share + margin < 1 else high
        stride = 1 + int(2 * margin * inside) // _MOST_HELD
        (below, at_low, between, at_high), parts = data.reduce(partial(_bracket, of, low, high, stride), _merge)
        ranks = np.array([(n - 1) // 2, n // 2]) - below - at_low
        if ranks[0] < -at_low or ranks[1] >= between + at_high:  # the sample misled: start again from a larger one
            low, high, below, inside = -np.inf, np.inf, 0, n
            _, parts = data.reduce(partial(_bracket, of, low, high, 1 + n // _MOST_HELD), _merge)
            known = np.concatenate(parts)
            continue
        known = np.concatenate([[low], np.sort(np.concatenate(parts)), [high]])
        if stride == 1 or ranks[1] < 0 or ranks[0] >= between:
            return float(known[np.clip(ranks + 1, 0, len(known) - 1)].mean())
        below, inside = below + at_low, between


def _bracket(of: Callable[[Block], Array], low: float, high: float, stride: int, block: Block) -> tuple[Array, list]:
    """How many values lie below `low`, at it, between and at `high`; and one in `stride` of those between."""
    values = of(block)
    between = values[(values > low) & (values < high)]
    at_high = np.count_nonzero(values == high) if low < high else 0
    counts = [np.count_nonzero(values < low), np.count_nonzero(values == low), len(between), at_high]
    return np.array(counts), [between[::stride].copy()]


def _merge(a: tuple[Array, list], b: tuple[Array, list]) -> tuple[Array, list]:
    return a[0] + b[0], a[1] + b[1]
