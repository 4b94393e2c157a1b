"""The covariance of least squares under the noise that its residuals show.

In an orthonormal basis Q of the whitened Jacobian, the estimates move by Q'e for errors e of covariance V, so theirs is
Q'VQ where the textbook has s² I. The estimates themselves stay as they are. V = D R D has the rows' own sizes D, which
are judged first, and a correlation R, which is judged on the rows as D levels them.
"""

from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.noise.scatter import dispersion, serial, uneven
from slopewise.noise.scatter.batch import Batch, Projected, ratio
from slopewise.noise.scatter.levels import Levels, gram
from slopewise.noise.scatter.uneven import KNOTS, Uneven

MATTERS = 1.15
"""Errors are corrected only if that of some combination of the parameters changes by this factor."""
FEWEST_DOF = 3
_ENOUGH_FOR_OWN = 100  # effective rows, at which the squared residuals count as much as the fitted variances do
_SPARE_DOF = 3  # Satterthwaite's figure alone gave intervals of twice the ideal width on short series, and 99% coverage
_NEARLY_NORMAL = 1.0  # the variance of a count, from which on its residual can be tested like any other
_GROUPS_LEVEL = 0.003  # of Bartlett's test
_LEAST_ROOM = 0.01  # one minus the leverage


class Sandwich(NamedTuple):
    """The first axis is the fit. Variances are in units of the textbook's."""

    uneven: Array
    """Whether the variance of the rows was rejected. For counts, whether they are overdispersed."""
    covariate: Array
    at_knots: Array
    serial: Array
    group_variances: Array
    """All 1 unless the groups of a joint fit differ."""
    excess: Array
    """Q'VQ - Q'Q."""
    dof: Array
    effective_rows: Array
    """How many rows the variance of the estimates rests on."""


def suspects(batch: Batch, rank: int) -> Array:
    """Quick tests of the residuals alone, which clear most fits."""
    if batch.joint or batch.counted is not None:
        return np.ones(len(batch.counts), bool)
    return uneven.suspects(batch, uneven.scores(batch)) | serial.suspects(batch, rank)


@np.errstate(all="ignore")
def sandwich(batch: Batch, jacobian: Array, levels: Levels | None = None) -> Sandwich:
    """`jacobian` is whitened, and in the basis in which the textbook's covariance is a multiple of the identity."""
    rows = Projected.of(jacobian, batch.residuals, levels)
    directions, dof = rows._replace(basis=jacobian) if batch.joint else rows, batch.counts - rows.rank
    if batch.counted is None:
        textbook = ratio(batch.total(rows.squares), batch.total(dof))
        rows = rows._replace(residuals=ratio(rows.residuals, np.sqrt(textbook)[:, None]))
    sizes = _sizes(batch, rows)
    levelled = rows.whitened(sizes.variance) if sizes.found.any() else rows
    influence = sizes.variance * rows.leverage
    effective_rows = ratio(influence.sum(axis=1) ** 2, np.vecdot(influence, influence))
    meat = directions.meat(_with_own(batch, rows, sizes, effective_rows))

    batch, scale, scale_dof = batch._replace(residuals=levelled.residuals), ratio(levelled.squares, dof), dof.copy()
    is_serial, uncertainty = np.zeros(len(dof), bool), sizes.uncertainty.copy()
    if len(members := np.flatnonzero(serial.suspects(batch, rows.rank) & _may_drift(batch, sizes))):
        loadings = directions.take(members).times(np.sqrt(sizes.variance[members]))
        drift = serial.judge(batch.take(members), levelled.take(members), loadings)
        found = drift.found & _grows(batch, drift.meat, meat[members])
        members = members[found]
        is_serial[members], meat[members] = True, drift.meat[found]
        scale[members], scale_dof[members] = drift.scale[found], drift.dof[found]
        uncertainty[members] += drift.uncertainty[found]

    group_variances, error_dof = np.ones(len(dof)), batch.total(scale_dof)
    if batch.joint and batch.counted is None:
        group_variances, error_dof = _between_groups(scale, scale_dof)
    excess = meat * group_variances[:, None, None] - gram(directions.basis, directions.levels)
    error_dof = degrees_of_freedom(error_dof, uncertainty)
    at_knots = sizes.at_knots * group_variances[:, None]
    return Sandwich(
        sizes.found, sizes.covariate, at_knots, is_serial, group_variances, excess, error_dof, effective_rows
    )


def degrees_of_freedom(of_scale: Array, uncertainty: Array) -> Array:
    return np.minimum(of_scale, _SPARE_DOF + 2 / (ratio(2, of_scale) + uncertainty))


def _sizes(batch: Batch, rows: Projected) -> Uneven:
    """The variance of each row, which is 1 unless that is rejected."""
    count, n = batch.residuals.shape
    sizes = Uneven(
        np.zeros(count, bool),
        np.zeros(count, np.intp),
        np.ones((count, n)),
        np.ones((count, len(KNOTS))),
        np.zeros(count),
    )
    if batch.counted is not None:
        members, judged = np.arange(count), dispersion.judge(batch, rows)
    else:
        scored = uneven.scores(batch)
        if not len(members := np.flatnonzero(uneven.suspects(batch, scored))):
            return sizes
        judged = uneven.judge(batch.take(members), rows.take(members), scored[members])
    for whole, some in zip(sizes, judged, strict=True):
        whole[members[judged.found]] = some[judged.found]
    return sizes


def _with_own(batch: Batch, rows: Projected, sizes: Uneven, effective_rows: Array) -> Array:
    """The more rows there are, the more their own squares count (HC2), which suit any form of unevenness."""
    if batch.joint or batch.counted is not None:
        return sizes.variance
    share = (effective_rows / (effective_rows + _ENOUGH_FOR_OWN) * sizes.found)[:, None]
    return (1 - share) * sizes.variance + share * rows.residuals**2 / np.maximum(1 - rows.leverage, _LEAST_ROOM)


def _may_drift(batch: Batch, sizes: Uneven) -> Array | bool:
    """The residuals of small counts are too skewed for the test, and a drift that matters makes them overdispersed."""
    if batch.counted is None:
        return True
    return sizes.found | (batch.total((batch.counted[:, 0] < _NEARLY_NORMAL).sum(axis=1)) == 0)


def _grows(batch: Batch, meat: Array, without: Array) -> Array:
    """Whether the correlation enlarges the errors enough to matter."""
    return batch.total(np.linalg.eigvalsh(meat - MATTERS**2 * without)[:, -1]) > 0


def _between_groups(variances: Array, dof: Array) -> tuple[Array, Array]:
    """Each group's variance against the pooled one, if Bartlett's test parts them, and the degrees of freedom.

    A small group's own says little, so each is drawn towards the others by as much as they agree (Smyth, 2004).
    """
    from scipy.special import chdtrc, digamma, polygamma

    known = (dof > 0) & (variances > 0)
    d, count = dof[known], np.count_nonzero(known)
    equal = np.ones(len(dof)), np.full(len(dof), dof.sum())
    if count < 2:
        return equal
    relative = variances / np.average(variances[known], weights=d)
    logs = np.log(relative[known])
    bartlett = -(d @ logs) / (1 + ((1 / d).sum() - 1 / d.sum()) / (3 * (count - 1)))
    if not chdtrc(count - 1, bartlett) < _GROUPS_LEVEL:
        return equal
    unbiased = logs - digamma(d / 2) + np.log(d / 2)
    prior_dof = 2 / max(unbiased.var(ddof=1) - polygamma(1, d / 2).mean(), 2 / d.sum())
    own_dof = np.where(known, dof, 0)
    moderated = (prior_dof * np.exp(unbiased.mean()) + own_dof * relative) / (prior_dof + own_dof)
    return moderated, np.full(len(dof), min(prior_dof + np.median(d), d.sum()))


def factors(excess: Array) -> tuple[Array, Array]:
    """Whether each correction matters, and F with F F' = I + excess, by which a covariance factor is multiplied."""
    changes, directions = np.linalg.eigh(excess)
    roots = np.sqrt(np.maximum(1 + changes, 0))
    matters = (roots.max(axis=1) > MATTERS) | (roots.min(axis=1) < 1 / MATTERS)
    return matters, (directions * roots[:, None]) @ directions.mT
