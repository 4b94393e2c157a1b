"""Weigh candidate variances of the rows by their restricted likelihood (REML), and average over them.

For basis Q, residuals r and a diagonal variance V of unknown scale, with d degrees of freedom,

    -2 log L = log|V| + log|Q'V⁻¹Q| + d log(S),

where S is the residual sum of the fit weighted by V⁻¹. Both determinants' pivots and S come from one Cholesky
factorisation of [Q r]'V⁻¹[Q r].

The mean likelihood of the candidates, over that of equal scatter, is a Bayes factor. On equal scatter its expectation
is 1, whatever the design and however many candidates there are, so one threshold serves all fits.
"""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import runs
from slopewise.columns import Array
from slopewise.noise.scatter.batch import Projected, ratio
from slopewise.noise.scatter.levels import Levels

_JITTER = 1e-12  # of the diagonal: keeps a Gram matrix positive when the variances span many decades
_NARROW = 12  # up to this many columns, eliminating for all the candidates at once is quicker than LAPACK on each


class Likelihoods(NamedTuple):
    """Fits by candidates."""

    log: Array
    """Against equal scatter."""
    scale: Array
    """What the candidate's variances are multiplied by to suit the residuals."""


def likelihoods(rows: Projected, variances: Array, used: Array) -> Likelihoods:
    """`variances` is fits by candidates by rows. Its first axis may have one entry for all."""
    squares, dof = rows.squares, used.sum(axis=1) - rows.rank
    z = np.concatenate([rows.basis, ratio(rows.residuals, np.sqrt(squares)[:, None])[:, None]], axis=1)
    log_pivots = _log_pivots(z, 1 / variances) if rows.levels is None else _with_levels(z, rows.levels, 1 / variances)
    log_determinant = (np.log(variances) @ used[:, :, None].astype(float))[..., 0]
    log = -(log_determinant + log_pivots[:, :-1].sum(axis=1) + dof[:, None] * log_pivots[:, -1]) / 2
    informative = (dof > 0) & (squares > 0)
    return Likelihoods(log * informative[:, None], ratio(squares, dof)[:, None] * np.exp(log_pivots[:, -1]))


def _log_pivots(z: Array, weights: Array) -> Array:
    """Of the LDL' factorisation of z W z', as fits by columns by candidates. The rows of z are orthonormal or zero."""
    count, height, n = z.shape
    if len(some := runs(count, height * max(n, weights.shape[1]))) > 1:
        return np.concatenate([_log_pivots(z[run], weights[run] if len(weights) > 1 else weights) for run in some])
    absent = np.eye(height) - z @ z.mT  # a direction that the rows do not have counts for nothing
    if height > _NARROW:
        grams = np.stack([(z * each[:, None]) @ z.mT for each in weights.swapaxes(0, 1)], axis=1) + absent[:, None]
        np.einsum("bkii->bki", grams)[...] *= 1 + _JITTER
        return 2 * np.log(np.einsum("bkii->bik", np.linalg.cholesky(grams)))
    products = (z[:, :, None] * z[:, None]).reshape(count, -1, n)
    grams = (products @ weights.mT).reshape(count, height, height, -1)
    grams += absent[..., None]
    pivots = np.einsum("biik->bik", grams)
    pivots *= 1 + _JITTER
    for j in range(height - 1):
        multipliers = grams[:, j + 1 :, j] / pivots[:, j, None]
        grams[:, j + 1 :, j + 1 :] -= multipliers[:, :, None] * grams[:, None, j, j + 1 :]
    return np.log(pivots)


def _with_levels(z: Array, levels: Levels, weights: Array) -> Array:
    """Likewise for one fit, whose levels are eliminated first. Their pivots are summed as one."""
    absent = np.eye(z.shape[1]) - z[0] @ z[0].T
    log_pivots = []
    for roots in np.sqrt(weights[0]):
        weighted, pivots = levels.times(roots).orthonormal()
        rest = weighted.removed_from(z[0] * roots)
        gram = rest @ rest.T + absent
        gram *= 1 + _JITTER * np.eye(len(gram))
        log_pivots.append([np.log(pivots).sum(), *2 * np.log(np.linalg.cholesky(gram).diagonal())])
    return np.transpose(log_pivots)[None]


def posterior(log_likelihood: Array, prior: Array | float) -> tuple[Array, Array]:
    """The logarithm of the Bayes factor, and each candidate's probability."""
    highest = log_likelihood.max(axis=-1, keepdims=True)
    weights = prior * np.exp(log_likelihood - highest)
    total = weights.sum(axis=-1, keepdims=True)
    return (np.log(total) + highest)[..., 0], weights / total


def averaged(probabilities: Array, traces: Array) -> tuple[Array, Array]:
    """What to multiply each candidate by for their average, and the variance of the logarithm of its size.

    A candidate's size is the trace of the covariance that it gives the parameters. Sizes are averaged as logarithms,
    or an unlikely one that is vast would rule. A variance s of that logarithm is worth 2/s degrees of freedom, as in
    Satterthwaite's approximation.
    """
    log_traces = np.log(np.maximum(traces, np.finfo(float).tiny))
    mean = np.vecdot(probabilities, log_traces)[:, None]
    return probabilities * np.exp(mean - log_traces), np.vecdot(probabilities, (log_traces - mean) ** 2)
