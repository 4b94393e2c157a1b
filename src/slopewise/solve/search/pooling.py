"""A few rows that stand for many, for the search to work on.

A run of neighbouring rows can be replaced by its weighted mean, with their summed weight. For any curve that is
straight across each run this changes the residual sum by a constant, so no evidence is lost, however faint a feature
is. A sample keeps only its share of the evidence, and is for where rows have no neighbours or a wave is too fast.
"""

from functools import partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.data.rows import Rows

_FEW = 1.5  # times the rows wanted: not worth reducing
_TIES_SORTED = 5000  # rows: of more, those with one x are left in any order, which is faster
_KNOTS = 65  # quantiles of x, between which the cells of a pass are even


def in_order(block: Block) -> Block:
    """Sorted along the first input, so that neighbours are near and the order of the file cannot matter."""
    if not len(block.x) or (block.x[0][1:] > block.x[0][:-1]).all():
        return block
    if len(block.x) == 1 and block.n >= _TIES_SORTED:
        return block.take(block.x[0].argsort())
    return block.take(np.lexsort([block.y, *block.x[::-1]]))


def thinned(block: Block, count: int, residuals: Array) -> Block:
    """About `count` rows: most spread evenly, the rest where the residuals are large, so that narrow peaks stay."""
    if block.n <= _FEW * count:
        return block
    misfit = np.cumsum((residuals / (np.abs(residuals).max() or 1.0)) ** 4)
    striking = np.searchsorted(misfit, (np.arange(count // 3) + 0.5) * (misfit[-1] / (count // 3)))
    return block.take(np.unique(np.concatenate([spread_over(block.n, count - count // 3), striking, [0, block.n - 1]])))


def pooled(block: Block, count: int) -> Block:
    """About `count` means of sorted rows with one input. Runs are even, but cut where y changes or x has a gap."""
    if block.n <= _FEW * count:
        return block
    unit = _unit(block)
    x, weights = block.x[0], _weights(block, unit)
    even = np.arange(2 * count // 3) * block.n // (2 * count // 3)
    gaps = np.argpartition(np.diff(x), -(count // 16))[-(count // 16) :] + 1
    cuts = _sharpest_changes(weights, weights * block.y, count // 6)
    firsts = np.unique(np.concatenate([even, gaps, cuts[cuts < block.n], [1, block.n - 1]]))
    return _means(np.add.reduceat([weights, weights * x, weights * block.y], firsts, axis=1), unit)


def _sharpest_changes(weights: Array, sums: Array, count: int) -> Array:
    """The ends and middles of the runs, of 2, 4, 8, ... rows, whose halves differ most: the largest Haar wavelets."""
    contrasts, middles, halves = [], [], []
    half = 1
    while len(weights) > 1:
        pairs = len(weights) // 2
        (left, right), (left_sum, right_sum) = (each[: 2 * pairs].reshape(-1, 2).T for each in (weights, sums))
        weights, sums = left + right, left_sum + right_sum
        contrast = np.abs(left_sum / left - right_sum / right) * np.sqrt(left / weights * right)
        largest = np.argpartition(-contrast, min(count, pairs) - 1)[:count]
        contrasts.append(contrast[largest])
        middles.append((2 * largest + 1) * half)
        halves.append(np.full(len(largest), half))
        half *= 2
    chosen = np.argsort(-np.concatenate(contrasts), kind="stable")[:count]
    middle, half_length = np.concatenate(middles)[chosen], np.concatenate(halves)[chosen]
    return np.concatenate([middle - half_length, middle, middle + half_length])


def pooled_in_one_pass(data: Rows, cells: int) -> Block:
    """The means of all rows in cells of x that hold about equal shares of them, with the extreme rows beside them."""
    sample_and_extremes = data.sample_and_extremes
    knots = np.unique(np.quantile(sample_and_extremes.x[0], np.linspace(0, 1, _KNOTS)))
    unit = _unit(sample_and_extremes)
    sums = data.reduce(partial(_cell_sums, knots, cells, unit))
    extremes = sample_and_extremes.take(slice(data.sample.n, None))
    alone = _weights(extremes, unit) * [np.ones(extremes.n), extremes.x[0], extremes.y]
    return in_order(_means(np.hstack([sums, alone]), unit))


def _cell_sums(knots: Array, cells: int, unit: float, block: Block) -> Array:
    x, weights = block.x[0], _weights(block, unit)
    cell = np.interp(x, knots, np.linspace(0, cells - 1, len(knots))).astype(np.intp)
    return np.array([np.bincount(cell, column, cells) for column in (weights, weights * x, weights * block.y)])


def _unit(block: Block) -> float:
    """Of the rows' factors, so that their squares cannot overflow."""
    return 1.0 if block.w is None else float(block.w.max())


def _weights(block: Block, unit: float) -> Array:
    return np.ones(block.n) if block.w is None else (block.w / unit) ** 2


def _means(sums: Array, unit: float) -> Block:
    weights, x, y = sums[:, sums[0] > 0]
    return Block([x / weights], y / weights, range(len(y)), w=unit * np.sqrt(weights))
