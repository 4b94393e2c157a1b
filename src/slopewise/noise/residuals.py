"""A model's whitened residuals and Jacobian on a block, and the response's own sums of squares."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.algebra.factor import lengths, settle
from slopewise.columns import Array, Columns
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.models.curve import Curve, curve_of, spread


def pieces(curve: Curve, block: Block, size: int) -> Iterable[Block]:
    """A Python function may read its rows as a whole, so they stay together."""
    return block.split(size) if curve.has_formula else [block]


def curve_rows(curve: Curve, block: Block, theta: Sequence[Any], shape: tuple[int, ...]) -> Array:
    """One row of weighted derivatives for each parameter, then the weighted residuals. Derivatives may be NaN."""
    if block.adjust is not None:
        return block.adjust.whitened(curve, block, theta, shape)
    return plain_rows(curve, block.x, block.y, block.w, theta, shape)


def plain_rows(
    curve: Curve, x: Columns, y: Any, w: Array | None, theta: Sequence[Any], shape: tuple[int, ...]
) -> Array:
    memory = curve.tape.load(x, theta)
    (fitted,) = curve.tape.run(memory)
    z = np.empty((len(theta) + 1, *shape))
    np.subtract(y, fitted, out=z[-1])
    for i, slope in enumerate(curve.tape.run(memory, 1)):
        z[i] = slope
    if w is not None:
        z *= w
    return z


@np.errstate(all="ignore")
def weighted_rows(estimates: Estimates, block: Block) -> Array:
    """`curve_rows` at a solution, in its working parameters."""
    shape = estimates.shape
    if block.adjust is None:
        return block.weigh(np.vstack([shape.gradient(block.x, estimates.theta, block.n), estimates.residuals(block)]))
    return settle(curve_rows(curve_of(shape.expr, shape.names), block, spread(estimates.theta), (block.n,)))


@np.errstate(all="ignore")
def weighted_residuals(estimates: Estimates, block: Block) -> Array:
    """The last of the `weighted_rows`."""
    return block.weigh(estimates.residuals(block)) if block.adjust is None else weighted_rows(estimates, block)[-1]


def response_totals(data: Rows) -> tuple[float, float]:
    """The weighted norms of the response about its mean and about zero."""
    weight, mean, norm = data.reduce(_spread_of, _merge_spreads)
    return norm, math.hypot(norm, weight * mean)


def _spread_of(block: Block) -> tuple[float, float, float]:
    """The root of the total weight, the weighted mean, and the norm about it."""
    weight = math.sqrt(block.n) if block.w is None else float(lengths(block.w))
    shifted = block.y - block.y[0]
    mean = float(shifted.mean() if block.w is None else shifted @ (block.w / weight) ** 2)
    shifted -= mean
    return weight, mean + float(block.y[0]), float(lengths(block.weigh(shifted)))


def _merge_spreads(a: tuple[float, float, float], b: tuple[float, float, float]) -> tuple[float, float, float]:
    weight, gap = math.hypot(a[0], b[0]), b[1] - a[1]
    return weight, a[1] + gap * (b[0] / weight) ** 2, math.hypot(a[2], b[2], gap * a[0] * (b[0] / weight))


def refuse_if_changed(estimates: Estimates, data: Rows) -> None:
    """A fit of many rows reads the caller's own arrays again, and they may have been written to since."""
    if not data.is_borrowed:
        return
    norm = data.reduce(partial(residual_norm, estimates), math.hypot)
    rounding = 1e-9 * (estimates.totals[1] if estimates.totals else 0.0)
    if not abs(norm - estimates.residual_norm) <= 1e-8 * estimates.residual_norm + rounding or data.changed():
        raise InputError("The data has changed since it was fitted. Fit it again.")


def residual_norm(estimates: Estimates, block: Block) -> float:
    return float(lengths(weighted_residuals(estimates, block)))
