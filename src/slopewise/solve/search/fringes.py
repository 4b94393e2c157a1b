"""A wave seen on both sides of a long gap in x.

Any whole count of cycles fits across the gap, so the cost has a fringe of narrow minima, each with tiny errors of its
own. Only the rows on one side can say which of them are possible.
"""

import math

import numpy as np

from slopewise.algebra import factor as f
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.solve.search.multistart import Search
from slopewise.solve.search.waves import waves_in

_SEEDS = 48
_RANK_TOLERANCE = 1e-12  # of the largest singular value: well above rounding


def fringe_seeds(search: Search) -> Array:
    """Values drawn from the fit of the fuller side and its errors. None unless there is a wave and a gap."""
    model = search.model
    side = _fuller_side(search.block) if waves_in(search.model.expr) else None
    if side is None or side.n <= len(model.names):
        return np.zeros((len(model.names), 0))
    near = Search(model, side, search.start, search.bounds)
    minima = near.run()
    if not len(minima.cost):
        return minima.theta
    rows, theta = near.judged, minima.theta[:, 0]
    jacobian = rows.weigh(model.curve.gradient(rows.x, theta, rows.n))
    scatter = math.sqrt(minima.cost[0] / (rows.n - len(theta)))
    cov_factor = f.by_svd(f.r_factor([jacobian]), _RANK_TOLERANCE).cov_factor * scatter
    return theta[:, None] + cov_factor @ search.rng.normal(size=(cov_factor.shape[1], _SEEDS))


def _fuller_side(block: Block) -> Block | None:
    """If one gap is most of the range of x: the sorted rows on the side of it that has more of them."""
    if len(block.x) != 1 or block.n < 3:
        return None
    gaps = np.diff(block.x[0])
    after = int(gaps.argmax()) + 1
    if gaps.max() <= gaps.sum() / 2:
        return None
    return block.take(slice(after) if 2 * after >= block.n else slice(after, None))
