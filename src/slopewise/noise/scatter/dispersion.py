"""Counts that scatter more than their distribution allows.

With Pearson residuals r, the test is Dean's score: r² less its part that follows r itself, whose variance is 2 however
small the count. Rows that expect less than a count say little, and are weighted down. The extra variance is taken as
a multiple of the count's own, or as growing with its size, as that of the negative binomial and the beta-binomial does.
"""

import numpy as np

from slopewise.columns import Array
from slopewise.noise.reading import SIZE
from slopewise.noise.scatter import reml
from slopewise.noise.scatter.batch import Batch, Projected, ratio
from slopewise.noise.scatter.uneven import KNOTS, Uneven

_LEVEL = 0.005
_LEVEL_WITHOUT_WORST = 0.03  # one wild count is an outlier, and no dispersion
_MULTIPLES = np.geomspace(0.03, 30, 41)  # of the moment estimate of the extra variance


def _test(batch: Batch, rows: Projected) -> tuple[Array, Array, Array]:
    """Which fits are overdispersed, the dispersion less 1, and each row's weight."""
    from scipy.special import chdtrc

    assert batch.counted is not None
    variance, skewness, size = batch.counted.swapaxes(0, 1)
    weights = variance / (variance + 1) * (size > 0) * batch.used
    room, r = np.maximum(1 - rows.leverage, 0), batch.residuals
    terms = weights * (r * r - skewness * r)
    expected, total = batch.total(np.vecdot(weights, room)), batch.total(terms.sum(axis=1))
    dof = ratio(expected**2, batch.total(np.vecdot(weights**2, room)))
    worst = terms.max() if batch.joint else terms.max(axis=1)
    found = chdtrc(dof, ratio(total, expected) * dof) < _LEVEL
    found &= chdtrc(dof - 1, ratio(np.maximum(total - worst, 0), expected) * dof) < _LEVEL_WITHOUT_WORST
    return found, np.maximum(ratio(total, expected) - 1, 0), weights


def judge(batch: Batch, rows: Projected) -> Uneven:
    """The covariate is the size of the count, scaled by its largest."""
    assert batch.counted is not None
    found, excess, weights = _test(batch, rows)
    size = ratio(batch.counted[:, 2], largest_size(batch)[:, None])
    mean_size = ratio(batch.total(np.vecdot(weights, size)), batch.total(weights.sum(axis=1)))
    amounts, none = excess[:, None] * _MULTIPLES, np.zeros((len(excess), len(_MULTIPLES)))
    constants, slopes = 1 + np.hstack([amounts, none]), np.hstack([none, ratio(amounts, mean_size[:, None])])
    room, squares, leverage = np.maximum(1 - rows.leverage, 0), batch.residuals**2, rows.leverage
    log = np.zeros(constants.shape)
    for k in range(log.shape[1] if found.any() else 0):
        variance = constants[:, k, None] + slopes[:, k, None] * size
        log[:, k] = -np.vecdot(weights, np.log(variance) * room + squares / variance) / 2
    probabilities = reml.posterior(batch.total(log), np.ones(log.shape[1]))[1]
    traces = constants * rows.rank[:, None] + slopes * np.vecdot(size, leverage)[:, None]
    shares, uncertainty = reml.averaged(probabilities, batch.total(traces))
    constant, slope = (np.vecdot(shares, each)[:, None] for each in (constants, slopes))
    at_knots = constant + slope * np.maximum(KNOTS, 0)
    return Uneven(found, np.full(len(found), SIZE), constant + slope * size, at_knots, uncertainty)


def largest_size(batch: Batch) -> Array:
    assert batch.counted is not None
    largest = batch.counted[:, 2].max(axis=1)
    return np.full(len(largest), largest.max()) if batch.joint else largest
