"""Scatter that changes with the fitted value or with x.

With the covariate u scaled from 0 to 1, each candidate variance is a floor plus a power of the distance from one end:
counts have power 1 and a fixed percentage power 2. A few others are least in the middle, as for a percentage of a
signal that changes sign, or greatest there, as for proportions. None depends on the units or the zero of any column.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.algebra.batched import runs
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.noise.scatter import reml
from slopewise.noise.scatter.batch import Batch, Projected, ratio, reordered
from slopewise.noise.scatter.serial import lag_one

_DECISIVE = 20.0  # a Bayes factor; with what follows, equal normal scatter passes it in 0.4% to 1% of fits
_AMPLE_DOF = 25  # with fewer the factor rises in step, since the harm is then overrated by chance
_MOST_HARM = 8.0  # a ratio of variances
_PLAIN_OUTLIER = 1000.0  # a Bayes factor
_FEWEST_DOF = 6
_SCREEN = 1.6  # standard deviations: a score below this all but never comes with a decisive likelihood
_LEAST_CORRELATION = 0.03  # of the residuals' size with the covariate: less moves no error, however many the rows
_SIZE_VARIANCE = math.pi / 2 - 1  # of |z| over its mean
_FOR_FITTED = 0.85  # the prior chance that the scatter follows the fitted value and not an x
_OUTLIER_VARIANCES = 10.0 ** np.arange(1, 12, 1.5)  # against the other rows
_NORMAL_TAILS = 1.6  # half the variance of r² over its squared mean is 1, and a sample's reaches this by chance
_MOST_CORRELATION = 0.99
_MOST_ROWS = 2048  # that the candidates are weighed on
_MOST_JOINT_ROWS, _FEWEST_GROUPS = 8192, 8
_COARSE_FLOORS = np.geomspace(1e-5, 0.5, 9)
_FINE_FLOORS = np.r_[np.geomspace(1e-9, 3e-6, 7), np.geomspace(1e-5, 0.5, 20)]
_FINE_FROM = 200  # rows, which can tell the finer candidates apart
_FLOOR_PRIOR = 0.2  # a floor's prior is this power of it: vast ratios of scatter are rarer than modest ones
_BORDERLINE, _BORDER_WIDTH = 0.04, 1.4  # the test is aimed at these floors, in logarithms: lower ones are plain anyway
_BEYOND_BORDER = 0.02
_NEAR_END = np.r_[np.geomspace(1e-5, 4e-4, 5), np.geomspace(1e-3, 0.1, 9)]
_BEYOND = np.geomspace(0.1, 1e4, 11)
KNOTS = np.unique(np.r_[-_BEYOND, _NEAR_END, np.linspace(0, 1, 17), 1 - _NEAR_END, 1 + _BEYOND])
"""The values of a scaled covariate at which a fit keeps its scatter, to interpolate between."""


def _shapes(u: Array, count: int) -> Array:
    """In the order of `_SHAPE_PRIORS` and then of `_OFFSETS`, on a new axis before the rows."""
    rising, falling = np.maximum(u, 0), np.maximum(1 - u, 0)
    powers = [shape for t in (rising, falling) for shape in (t, t * np.sqrt(t), t * t, t * t * t)]
    valleys = [(u - centre) ** 2 * 3 for centre in (0.25, 0.5, 0.75)]
    percentages = [rising * (rising + offset) for offset in _OFFSETS[: count - len(_SHAPE_PRIORS)]]
    return np.stack([*powers, *valleys, 4 * rising * falling, *percentages], axis=-2)


_SHAPE_PRIORS = np.array([6, 4, 5, 1, 1, 1, 1, 0.3, 0.4, 0.4, 0.4, 1])
_OFFSETS = np.geomspace(0.3, 1e-4, 8)
"""A percentage of a signal that starts at c has variance u (u + 2c) + c². Many rows tell that from a pure power, and
would otherwise prefer a lower power, which understates the few far rows of a skewed x."""
_OFFSET_PRIOR = 0.5


class _Candidates(NamedTuple):
    shapes: int
    floors: Array
    prior: Array
    test_prior: Array

    def variances(self, u: Array) -> Array:
        return (_shapes(u, self.shapes)[..., None, :] + self.floors[:, None]).reshape(*u.shape[:-1], -1, u.shape[-1])


@lru_cache
def _candidates(fine: bool) -> _Candidates:
    floors = _FINE_FLOORS if fine else _COARSE_FLOORS
    shapes = np.r_[_SHAPE_PRIORS, [_OFFSET_PRIOR] * len(_OFFSETS)] if fine else _SHAPE_PRIORS
    prior = np.outer(shapes, floors**_FLOOR_PRIOR).ravel()
    borderline = np.exp(-((np.log(floors / _BORDERLINE) / _BORDER_WIDTH) ** 2) / 2) + _BEYOND_BORDER
    test_prior = np.outer(shapes**1.5, borderline).ravel()
    return _Candidates(len(shapes), floors, prior / prior.sum(), test_prior / test_prior.sum())


class Uneven(NamedTuple):
    """The first axis is the fit."""

    found: Array
    covariate: Array
    variance: Array
    """Of each row."""
    at_knots: Array
    uncertainty: Array
    """See `reml.averaged`."""


def scores(batch: Batch) -> Array:
    """Fits by covariates: how clearly the size of the residuals has a trend or a bend along each."""
    used, counts = batch.used, batch.counts[:, None]
    sizes = np.abs(batch.residuals)
    sizes = (ratio(sizes * counts, sizes.sum(axis=1, keepdims=True)) - 1) * used
    best = np.zeros(batch.covariates.shape[:2])
    for term in batch.covariates, np.abs(batch.covariates - 0.5):
        sums, products = np.vecdot(term, used[:, None].astype(float)), np.vecdot(term, sizes[:, None])
        spread = np.vecdot(term * term, used[:, None].astype(float)) - sums * sums / counts
        score = ratio(np.abs(batch.total(products)), np.sqrt(_SIZE_VARIANCE * np.maximum(batch.total(spread), 0)))
        best = np.maximum(best, score)
    return best


def suspects(batch: Batch, scored: Array) -> Array:
    """Several x share one prior, so each must score higher."""
    sharing = np.r_[1, np.full(scored.shape[1] - 1, scored.shape[1] - 1)]
    harmless = _LEAST_CORRELATION * np.sqrt(batch.total(batch.counts))
    return (scored > np.maximum(np.sqrt(_SCREEN**2 + 2 * np.log(sharing)), harmless[:, None])).any(axis=1)


def judge(batch: Batch, rows: Projected, scored: Array) -> Uneven:
    """The more that equal scatter would understate an error, the less evidence it takes to reject it.

    The more that the worst row looks like an outlier, the more of that evidence the other rows must give alone.
    """
    evidence, found = _evidence(batch, rows, scored)
    dof = batch.total(batch.counts - rows.rank)
    meat = rows.meat(found.variance)
    harm = ratio(np.linalg.eigvalsh(meat)[:, -1], ratio(batch.total(rows.squares), dof))
    harm = np.full(len(harm), np.median(harm)) if batch.joint else harm
    needed = np.log(_DECISIVE * np.maximum(ratio(_AMPLE_DOF, dof), 1) / np.clip(harm, 1, _MOST_HARM))
    decisive = (evidence > needed) & (dof >= _FEWEST_DOF)
    worst, as_outlier = _one_outlier(batch, rows)
    if len(doubtful := np.flatnonzero(decisive & (as_outlier > 0))):
        batch = batch.take(doubtful)
        alone = _evidence(*_without(batch, rows.take(doubtful), worst[doubtful]), scored[doubtful])[0]
        decisive[doubtful] = alone > (needed + np.minimum(as_outlier - math.log(_PLAIN_OUTLIER), 0))[doubtful]
    return found._replace(found=decisive)


def _evidence(batch: Batch, rows: Projected, scored: Array) -> tuple[Array, Uneven]:
    """Along the fitted value and along the x with the highest score. The variance is that of the likelier."""
    evidence, found = _along(batch, rows, np.zeros(len(scored), np.intp))
    if others := scored.shape[1] - 1:
        by_x, other = _along(batch, rows, 1 + scored[:, 1:].argmax(axis=1))
        evidence, by_x = evidence + math.log(_FOR_FITTED), by_x + math.log((1 - _FOR_FITTED) / others)
        for field, of_x in zip(found, other, strict=True):
            field[by_x > evidence] = of_x[by_x > evidence]
        evidence = np.logaddexp(evidence, by_x)
    return evidence / _overstatement(batch, rows.whitened(found.variance)), found


def _without(batch: Batch, rows: Projected, worst: Array) -> tuple[Batch, Projected]:
    """With the row marked in `worst` moved to the padding."""
    order = np.argsort(worst, axis=1, kind="stable")
    along = None if batch.along is None else reordered(batch.along, order)
    counts = batch.counts - worst.sum(axis=1)
    batch = batch._replace(covariates=reordered(batch.covariates, order), along=along, counts=counts)
    return batch, _picked(rows, order, batch.used)


def _picked(rows: Projected, order: Array, used: Array) -> Projected:
    levels = rows.levels and rows.levels.take(order).times(used)
    return Projected.of(reordered(rows.basis, order) * used[:, None], reordered(rows.residuals, order) * used, levels)


def _along(batch: Batch, rows: Projected, covariate: Array) -> tuple[Array, Uneven]:
    u, used = batch.covariates[np.arange(len(covariate)), covariate], batch.used
    every_u = u
    if batch.joint and u.size > _MOST_JOINT_ROWS:
        some = spread_over(len(u), max(_MOST_JOINT_ROWS // u.shape[1], _FEWEST_GROUPS))
        rows, u, used = rows.take(some), u[some], used[some]
    if u.shape[1] > _MOST_ROWS:
        rows, u, used = _thinned(rows, u, used)
    n = u.size if batch.joint else u.shape[1]
    candidates = _candidates(n >= _FINE_FROM)
    variances = candidates.variances(u)
    log, scale = reml.likelihoods(rows, variances, used)
    evidence = reml.posterior(batch.total(log), candidates.test_prior)[0]
    probabilities = reml.posterior(batch.total(log), candidates.prior)[1]
    scale = batch.pooled(scale, used.sum(axis=1) - rows.rank)
    traces = scale * (variances @ rows.leverage[:, :, None])[..., 0]
    shares, uncertainty = reml.averaged(probabilities, batch.total(traces))
    amounts = (shares * scale).reshape(len(u), -1, len(candidates.floors))
    of_shapes, floor = amounts.sum(axis=2)[:, None], amounts.sum(axis=1) @ candidates.floors[:, None]
    floor = np.where(floor > 0, floor, 1.0)  # for a fit with no residuals
    if batch.joint:  # the groups that were weighed speak for all
        each = evidence, of_shapes, floor, uncertainty
        evidence, of_shapes, floor, uncertainty = (one[:1].repeat(len(every_u), axis=0) for one in each)
    variance, at_knots = (_mixed(of_shapes, at) + floor for at in (every_u, KNOTS))
    return evidence, Uneven(np.ones(len(every_u), bool), covariate, variance, at_knots, uncertainty)


def _mixed(amounts: Array, u: Array) -> Array:
    """The sum of so much of each shape. For many fits, the shapes are made for a few at a time."""
    if u.ndim == 2 and len(some := runs(len(u), u.shape[1] * amounts.shape[2])) > 1:
        return np.concatenate([_mixed(amounts[run], u[run]) for run in some])
    return (amounts @ _shapes(u, amounts.shape[2]))[:, 0]


def _thinned(rows: Projected, u: Array, used: Array) -> tuple[Projected, Array, Array]:
    """Evenly along the covariate, whatever the order of the rows."""
    places = np.linspace(0, used.sum(axis=1) - 1, _MOST_ROWS, axis=1).round().astype(np.intp)
    order = reordered(np.lexsort((rows.residuals, u, ~used)), places)
    used = np.diff(places, prepend=-1) > 0
    return _picked(rows, order, used), reordered(u, order), used


def _overstatement(batch: Batch, levelled: Projected) -> Array:
    """By what factor heavy tails and correlated neighbours make the rows seem more than they are worth."""
    counts = batch.counts
    squares = ratio(levelled.residuals**2, levelled.squares[:, None]) * counts[:, None]
    tails = (batch.total(np.vecdot(squares, squares)) / batch.total(counts) - 1) / 2
    factor = np.maximum(tails / _NORMAL_TAILS, 1.0)
    if batch.along is None:
        return factor
    correlation, error = lag_one(batch._replace(residuals=levelled.residuals), 0)
    clear = np.clip(correlation, 0, _MOST_CORRELATION) * (correlation > 2 * error)
    return factor * (1 + clear**2) / (1 - clear**2)


def _one_outlier(batch: Batch, rows: Projected) -> tuple[Array, Array]:
    """A mask of the worst row, and the logarithm of the Bayes factor for equal scatter in all but it."""
    room, dof = np.maximum(1 - rows.leverage, 0), batch.counts - rows.rank
    share = ratio(rows.residuals**2, rows.squares[:, None])
    worst = ratio(share, room).argmax(axis=1)[:, None]
    mask = np.arange(room.shape[1]) == worst
    room, share = room[mask][:, None], share[mask][:, None]
    growth = 1 + _OUTLIER_VARIANCES * room
    left = np.maximum(1 - _OUTLIER_VARIANCES * share / growth, np.finfo(float).eps)
    log = -(np.log(growth) + dof[:, None] * np.log(left)) / 2
    evidence = reml.posterior(log, 1 / len(_OUTLIER_VARIANCES))[0] - np.log(batch.total(batch.counts))
    if batch.joint:
        return mask & (evidence == evidence.max())[:, None], np.full(len(evidence), evidence.max())
    return mask, evidence
