"""Scatter that neighbouring rows share: a first-order autoregression, AR(1), alone or under white noise.

It is judged on the mean residual at each distinct x, in their order. The cosine transform makes such a series nearly
independent, with a variance at frequency f of about white + drift/(1 + rho² - 2 rho cos f). So serial scatter is uneven
scatter among the frequencies, and takes the same likelihood.

A long series is pooled into stretches first. What is correlated within a stretch then shows as a variance of its mean
that is too large for its rows, whatever form that correlation has.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.noise.scatter import reml
from slopewise.noise.scatter.batch import RANK_TOLERANCE, Batch, Projected, ratio
from slopewise.noise.scatter.levels import Levels, gram

STRETCHES = 300
_DECISIVE = 85.0  # over the root of the count: a Bayes factor that independent scatter passes in about 0.5% of fits
_AMPLE = 50  # with fewer the factor rises in step, which leaves the false alarms to the test of uneven scatter
_FOR_JOINT = 3.0  # times that factor: a joint fit spends some of its false alarms on the test between groups
_FEWEST_DOF = 8
_POOLED_LEVEL = 0.002  # of the F test of stretches against their rows
_SCREEN = 1.4  # standard errors of the correlation between neighbours: decisive short series had 1.7 or more
_SHORT = 100  # in a longer series a faint drift can be decisive while neighbours hardly show it
_SHORTEST = 0.7  # correlation length, in rows: rho is 0.24
_FOR_WHITE_NOISE = 40  # fewer rows cannot tell it from a weaker correlation
_INDEPENDENT = 3.0  # the prior odds that the means of stretches are independent


class _Kind(NamedTuple):
    share: float
    """Of the variance, that drifts."""
    longest: float
    """Correlation length, against the length of the series."""
    power: float
    """A length's prior is this power of it."""
    weight: float


_KINDS = (_Kind(1.0, 0.3, -0.55, 6), *(_Kind(share, 0.5, 0.0, 1) for share in (0.8, 0.5, 0.25, 0.1)))
"""Plain AR(1), most often short, and slow drift under white noise."""


class Means(NamedTuple):
    """Sums over the rows at each x, or in each stretch, divided by the root of their count. Padded with zeros."""

    values: Array
    """Fits by columns by means."""
    counts: Array
    pooled: Array
    """Whether a fit's means are of stretches."""


class Serial(NamedTuple):
    """The first axis is the fit."""

    found: Array
    meat: Array
    """Q'VQ, in the middle of the sandwich."""
    scale: Array
    """The size of its own noise. In a joint fit, `meat` is for that of all the groups together."""
    dof: Array
    """Of `scale`."""
    uncertainty: Array
    """See `reml.averaged`."""


def means_of(batch: Batch, columns: Array, most: float = math.inf) -> Means:
    """Of `columns`, which is fits by columns by rows. Beyond twice `most` distinct x, they make that many stretches."""
    assert batch.along is not None
    first = batch.used
    first[:, 1:] &= batch.along[:, 1:] != batch.along[:, :-1]
    distinct = first.sum(axis=1)
    pooled = batch.total(distinct > 2 * most) > 0
    if not pooled.any() and (distinct == batch.counts).all():
        return Means(columns, distinct, pooled)
    if pooled.any():
        length = np.maximum((distinct.max() if batch.joint else distinct) / most, 1)
        stretch = ((first.cumsum(axis=1) - 1) / np.where(pooled, length, 1)[:, None]).astype(np.intp)
        first[:, 1:] = stretch[:, 1:] != stretch[:, :-1]
    counts, starts = first.sum(axis=1), np.flatnonzero(first)
    sums = np.add.reduceat(columns.swapaxes(0, 1).reshape(columns.shape[1], -1), starts, axis=1)
    sizes = np.add.reduceat(batch.used.ravel().astype(np.intp), starts)
    values = np.zeros((columns.shape[1], len(counts), counts.max()))
    values[:, np.arange(counts.max()) < counts[:, None]] = sums / np.sqrt(sizes)
    return Means(values.swapaxes(0, 1), counts, pooled)


def lag_one(batch: Batch, rank: Array | int) -> tuple[Array, Array]:
    """The correlation of neighbouring means and its standard error. A smooth fit takes about rank/n from it."""
    means, counts, _ = means_of(batch, batch.residuals[:, None])
    r = means[:, 0]
    products = ratio(np.vecdot(r[:, 1:], r[:, :-1]), np.vecdot(r, r)) * counts + rank
    return batch.total(products) / batch.total(counts), batch.total(counts) ** -0.5


def suspects(batch: Batch, rank: Array | int) -> Array:
    if batch.along is None:
        return np.zeros(len(batch.counts), bool)
    correlation, error = lag_one(batch, rank)
    return (correlation > _SCREEN * error) | (batch.total(batch.counts > _SHORT) > 0)


def judge(batch: Batch, rows: Projected, loadings: Projected) -> Serial:
    """`rows` are levelled to equal scatter, and `loadings` say how each of them moves the parameters."""
    columns = np.concatenate([loadings.basis, rows.basis, rows.residuals[:, None]], axis=1)
    means = means_of(batch, columns, STRETCHES)
    if rows.levels and loadings.levels:
        means = _with_levels(batch, means, loadings.levels, rows.levels)
    return judge_means(batch, means, gram(loadings.basis, loadings.levels), rows.squares)


def _with_levels(batch: Batch, means: Means, loadings: Levels, basis: Levels) -> Means:
    """With the means of the levels' directions before those of the other loadings, and of the rest of the basis."""
    roots = means_of(batch, np.ones((1, 1, len(basis.of_row))), STRETCHES).values[0, 0]
    cells = np.arange(len(roots)).repeat(np.rint(roots**2).astype(np.intp))
    first, second = (levels.in_cells(cells, len(roots)) / roots for levels in (loadings, basis))
    others, half = means.values[0], means.values.shape[1] // 2
    return means._replace(values=np.vstack([first, others[:half], second, others[half:]])[None])


def _spanning(basis: Array) -> Array:
    """For a single fit with more directions than means: as few as span the same."""
    if len(basis) > 1 or basis.shape[1] <= basis.shape[2]:
        return basis
    sizes, directions = np.linalg.eigh(basis[0].T @ basis[0])
    return directions.T[None, sizes > RANK_TOLERANCE * sizes.max()]


def judge_means(batch: Batch, means: Means, own_meat: Array, squares: Array) -> Serial:
    """The means' columns are the loadings, the basis and the residuals. The other arguments are over the rows."""
    from scipy.special import fdtrc

    p, counts = own_meat.shape[1], means.counts
    waves = _cosines(means.values, counts)
    loadings, rows = waves[:, :p], Projected.of(_spanning(waves[:, p:-1]), waves[:, -1])
    used, dof = np.arange(waves.shape[2]) < counts[:, None], counts - rows.rank
    if not dof.any():  # the fit takes every mean, as many levels can
        return Serial(np.zeros(len(dof), bool), own_meat, np.ones(len(dof)), dof, np.zeros(len(dof)))
    spectra, prior = _spectra(batch, counts, used.shape[1])
    log, scale = reml.likelihoods(rows, spectra, used)
    evidence = reml.posterior(batch.total(log)[:, 1:], prior[1:])[0]
    n = np.minimum(batch.total(counts), STRETCHES)
    needed = _DECISIVE / np.sqrt(n) * np.maximum(_AMPLE / n, 1) * (_FOR_JOINT if batch.joint else 1)
    found = (evidence > np.log(needed)) & (batch.total(dof) >= _FEWEST_DOF)

    within_dof = batch.counts - counts
    within = ratio(np.maximum(squares - np.vecdot(waves[:, -1], waves[:, -1]), 0), within_dof)
    if means.pooled.any():
        excess = ratio(batch.total(ratio(rows.squares, within)), batch.total(dof))
        found |= means.pooled & (fdtrc(batch.total(dof), batch.total(within_dof), excess) < _POOLED_LEVEL)

    prior = np.where(means.pooled[:, None] | (np.arange(len(prior)) > 0), prior, 0.0)
    probabilities = reml.posterior(np.where(prior > 0, batch.total(log), -np.inf), prior)[1]
    common = batch.pooled(scale, dof)
    traces = common * (spectra @ (loadings**2).sum(axis=1)[:, :, None])[..., 0]
    shares, uncertainty = reml.averaged(probabilities, batch.total(traces))
    spectrum = (shares * common)[:, None] @ spectra
    meat = (loadings * spectrum) @ loadings.mT + within[:, None, None] * (own_meat - loadings @ loadings.mT)
    return Serial(found, meat, np.vecdot(shares, scale), dof, uncertainty)


def _cosines(values: Array, counts: Array) -> Array:
    """The orthonormal cosine transform (DCT-II) of each fit's own length."""
    waves = np.zeros(values.shape)
    for n in np.unique(counts).tolist():
        series = values[counts == n, :, :n]
        mirrored = np.fft.rfft(np.concatenate([series, series[..., ::-1]], axis=2))[..., :n]
        waves[counts == n, :, :n] = (mirrored * np.exp(-0.5j * np.pi * np.arange(n) / n)).real / math.sqrt(2 * n)
    waves[..., 0] /= math.sqrt(2)
    return waves


def _spectra(batch: Batch, counts: Array, width: int) -> tuple[Array, Array]:
    """Fits by candidates by frequencies, and the prior. The first candidate is independence."""
    lengths, index = np.unique(counts, return_inverse=True)
    rows = min(batch.residuals.shape[1], 2 * STRETCHES)
    each = [_candidates(n, width, int(lengths[-1]) if batch.joint else n, rows) for n in lengths.tolist()]
    spectra = np.stack([spectrum for spectrum, _ in each])
    return spectra if len(lengths) == 1 else spectra[index], each[0][1]


@lru_cache(maxsize=32)
def _candidates(n: int, width: int, longest: int, rows: int) -> tuple[Array, Array]:
    steps = round(1.5 * math.sqrt(rows)) + 2
    spectra, priors = [np.ones((1, width))], []
    for kind in _KINDS if rows >= _FOR_WHITE_NOISE else _KINDS[:1]:
        rho = np.exp(-1 / np.geomspace(_SHORTEST, max(kind.longest * longest, 2 * _SHORTEST), steps))[:, None]
        spectra.append(1 - kind.share + kind.share * _spectrum(rho, n, width))
        prior = np.geomspace(1, rows, steps) ** kind.power
        priors.append(kind.weight * prior / prior.sum())
    return np.vstack(spectra), np.r_[_INDEPENDENT, np.concatenate(priors) / np.sum(priors)]


def _spectrum(rho: Array, n: int, width: int) -> Array:
    """The variance of each cosine in n values of AR(1): its spectral density, less what the two ends cut off."""
    k = np.minimum(np.arange(width), n - 1)
    cosine = np.cos(np.pi * k / n)
    below = 1 + rho**2 - 2 * rho * cosine
    ends = rho * (1 - rho) ** 2 * (1 + cosine) * (1 - (-1.0) ** k * rho**n) / below**2
    return (1 - rho**2) / below - np.where(k, 2, 1) * ends / n
