"""Assess the scatter of one fit.

Of many rows, the sample shows whether the scatter is uneven, and the runs of neighbours whether it may be serial. Only
if they show what they cannot measure is there one more pass, which sums the residuals over stretches of x.
"""

import math
import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import EPS
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.summary import RUN
from slopewise.estimates import Estimates
from slopewise.noise.base import Noise
from slopewise.noise.reading import VarianceCurve
from slopewise.noise.residuals import weighted_residuals
from slopewise.noise.scatter import fits, serial
from slopewise.noise.scatter.assessment import Assessment
from slopewise.noise.scatter.batch import Batch, Projected, reordered
from slopewise.noise.scatter.levels import Levels, gram, tangents
from slopewise.noise.scatter.sandwich import (
    FEWEST_DOF,
    MATTERS,
    Sandwich,
    degrees_of_freedom,
    factors,
    sandwich,
    suspects,
)

_ENOUGH_ROWS = 150  # effective rows of a sample, which give a corrected error to about 6%
_RUNS_SCORE = 3.0  # standard errors
_UNREPRESENTED = 1.3  # a ratio of the sample's information on some parameter to its share of the whole
_PIECE_CELLS = 1 << 17


@np.errstate(all="ignore")
def assess(noise: Noise, estimates: Estimates, data: Rows, correct: bool) -> Assessment:
    """With a correction only if asked to `correct`, which alone may take a pass."""
    block = data.sample
    if noise.couples_rows or not estimates.rank or block.n - estimates.rank < FEWEST_DOF:
        return Assessment()
    stacked, fitted = _stacked(noise, estimates, block)
    if estimates.precision > EPS and fits.is_exact(stacked, stacked.weigh(stacked.y - fitted), estimates.precision)[0]:
        return Assessment()
    rows = fits.gathered(noise, data.layout, stacked, fitted, np.array([block.n]))
    unordered = drifts = False
    if data.is_sampled and rows.batch.along is not None and (correct or not data.changed()):
        unordered, drifts = _of_runs(estimates, data)
        rows = rows._replace(batch=rows.batch._replace(along=None)) if unordered else rows
    if not (drifts or suspects(rows.batch, estimates.rank)[0]) or not fits.is_measured(noise, stacked, fitted)[0]:
        return Assessment(unordered=unordered)
    jacobian, levels = tangents(estimates, block)
    if not (np.isfinite(jacobian).all() and np.isfinite(rows.batch.residuals).all()):
        return Assessment(unordered=unordered)
    in_order = levels if levels is None or rows.order is None else levels.take(rows.order)
    found = sandwich(rows.batch, reordered(jacobian[None], rows.order), in_order)
    if data.is_sampled:
        found = found._replace(serial=found.serial | drifts)
        too_small = correct and found.uneven[0] and _is_too_small(found, jacobian, levels, data.summary.n)
        if too_small or (correct and found.serial[0]):
            found = _on_every_row(noise, estimates, data, found, fits.variance_curve(rows, found, 0))
    matters, factor = factors(found.excess)
    return fits.assessment_of(noise, rows, found, 0, factor[0] if correct and matters[0] else None)._replace(
        unordered=unordered
    )


def _stacked(noise: Noise, estimates: Estimates, block: Block) -> tuple[Block, Array]:
    """As a batch of one, with its fitted values."""
    x, y, w = noise.effective(estimates, block)
    w, column = (None if each is None else each[None] for each in (w, block.noise_column))
    fitted = estimates.shape.values(x, estimates.theta, block.n)
    return Block([each[None] for each in x], y[None], block.rows, w=w, noise_column=column), fitted[None]


def _of_runs(estimates: Estimates, data: Rows) -> tuple[bool, bool]:
    """Whether the runs are out of order, and whether their neighbours or their means are too much alike."""
    runs, along = data.runs, data.layout.ordering
    if runs is None or along is None:
        return False, False
    steps = np.diff(runs.x[along].reshape(-1, RUN))
    if not ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).all():
        return True, False
    r = runs.weigh(estimates.residuals(runs)).reshape(-1, RUN)
    r = r / np.sqrt(np.mean(r * r, axis=1, keepdims=True))  # each to its own scatter, which may be uneven
    neighbours = (r[:, 1:] * r[:, :-1])[steps != 0].sum() / math.sqrt(int(np.count_nonzero(steps)) or 1)
    means = (np.mean(r.sum(axis=1) ** 2) / RUN - 1) / math.sqrt(2 / len(r))
    return False, bool(max(neighbours, means) > _RUNS_SCORE)


def _is_too_small(found: Sandwich, jacobian: Array, levels: Levels | None, n: int) -> bool:
    """Whether rows outside the sample may rule the errors, as the few far ones of a skewed x do."""
    shares = np.linalg.eigvalsh(gram(jacobian[None], levels)[0]) * n / jacobian.shape[1]
    return found.effective_rows[0] < _ENOUGH_ROWS or not 1 / _UNREPRESENTED < shares[-1] < _UNREPRESENTED


class _Sums(NamedTuple):
    stretches: Array
    """The loadings, the levelled basis, the levelled residuals and the count, summed over each."""
    meat: Array
    squares: float
    by_influence: Array
    """The levelled squares, 1, and the influence, each summed with the influence as its weight.

    A row's influence is its leverage times its scatter. Times its variance, a handful of rows could hold it all.
    """

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(*map(operator.add, self, other))


def _on_every_row(noise: Noise, estimates: Estimates, data: Rows, found: Sandwich, curve: VarianceCurve) -> Sandwich:
    n, p, along = data.summary.n, estimates.rank, data.layout.ordering if found.serial[0] else None
    edges, pooled = np.zeros(0), False
    if along is not None:
        distinct = np.unique(data.sample.x[along])
        pooled = len(distinct) > 2 * serial.STRETCHES
        edges = distinct[:: len(distinct) // serial.STRETCHES if pooled else 1][1:]
    sums = data.reduce(partial(_sums, noise, estimates, curve, along, edges), _Sums.merge)
    textbook = 1.0 if noise.counts else estimates.residual_norm**2 / (n - p)
    scale = sums.squares / (n - p) / textbook if found.uneven[0] else 1.0
    filled = sums.stretches[:, sums.stretches[-1] > 0]
    means = filled[:-1] / np.sqrt(filled[-1])
    means[-1] /= math.sqrt(textbook)
    identity = np.diag(estimates.cov_factor.any(axis=0))
    independent, dof = 1.0 * identity, found.dof
    if found.uneven[0]:  # the variance curve may miss beyond the sample, so the rows that rule the errors set its size
        squares, influence, squared_influence = sums.by_influence
        independent = sums.meat * squares / influence / textbook
        dof = degrees_of_freedom(found.dof, 2 * squared_influence / influence**2)
    excess = (independent - identity)[None]
    found = found._replace(at_knots=found.at_knots * scale, excess=excess, serial=np.zeros(1, bool), dof=dof)
    if along is None:
        return found
    batch = Batch(np.zeros((1, means.shape[1])), np.zeros(0), None, np.array([n]))
    series = serial.Means(means[None], np.array([means.shape[1]]), np.array([pooled]))
    drift = serial.judge_means(batch, series, sums.meat[None], np.array([sums.squares / textbook]))
    if not (drift.found[0] and np.linalg.eigvalsh(drift.meat[0] - MATTERS**2 * independent)[-1] > 0):
        return found
    return found._replace(
        serial=drift.found, excess=drift.meat - identity, dof=degrees_of_freedom(drift.dof, drift.uncertainty)
    )


@np.errstate(all="ignore")
def _sums(
    noise: Noise, estimates: Estimates, curve: VarianceCurve, along: int | None, edges: Array, block: Block
) -> _Sums:
    p = estimates.rank
    total = _Sums(np.zeros((2 * p + 2, len(edges) + 1)), np.zeros((p, p)), 0.0, np.zeros(3))
    width = len(tangents(estimates, block.take(slice(1)))[0]) + 1
    for piece in block.split(max(_PIECE_CELLS // width, RUN)):
        basis, levels = tangents(estimates, piece)
        fitted = estimates.shape.values(piece.x, estimates.theta, piece.n)
        size = np.sqrt(fits.relative_variance(noise, curve, piece, fitted))
        levelled = weighted_residuals(estimates, piece) / size
        rows = Projected(basis[None], levelled[None], np.array([p]), levels)
        stretches = 0 * total.stretches
        if along is not None:
            cells = edges.searchsorted(piece.x[along], side="right")
            directions = [_in_cells(rows.times(each[None]), cells, len(edges) + 1) for each in (size, 1 / size)]
            stretches = np.vstack(
                [*directions, *(np.bincount(cells, each, len(edges) + 1) for each in (levelled, None))]
            )
        influence = rows.leverage[0] * size
        by_influence = np.array([influence @ levelled**2, influence.sum(), influence @ influence])
        total = total.merge(_Sums(stretches, rows.meat(size[None] ** 2)[0], float(levelled @ levelled), by_influence))
    return total


def _in_cells(rows: Projected, cells: Array, count: int) -> Array:
    """Each direction of one fit, summed over the rows of each cell."""
    of_levels = [] if rows.levels is None else [rows.levels.in_cells(cells, count)]
    return np.vstack([*of_levels, *(np.bincount(cells, direction, count) for direction in rows.basis[0])])
