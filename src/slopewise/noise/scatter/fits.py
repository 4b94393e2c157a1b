"""From the rows of fits to a batch, and from its sandwich to each fit's assessment."""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.noise.base import Noise
from slopewise.noise.reading import SIZE, VarianceCurve
from slopewise.noise.scatter import dispersion
from slopewise.noise.scatter.assessment import Assessment, Correction, Kind
from slopewise.noise.scatter.batch import Batch, in_order, scaled
from slopewise.noise.scatter.sandwich import Sandwich
from slopewise.noise.scatter.uneven import KNOTS

_EXACT = 1e-11  # residuals below this share of the response's variation are rounding
_ROUNDING = 4e-16  # of the response itself
_SINGLE = 1.2e-7  # the same, for a response that was stored as float32
_HALF_A_DIGIT = 0.8  # the largest residual that rounding leaves is half of the last digit, and a little for the fit
_WHOLE = 1e-4  # of the last digit
_SAME_COVARIATE = 1e-9


class Gathered(NamedTuple):
    batch: Batch
    order: Array | None
    """Of the rows in the batch, if they had to be sorted."""
    lows: Array
    spans: Array
    """Of the covariates, before they were scaled. A span is negative where that reversed one."""


def gathered(noise: Noise, layout: Layout, rows: Block, fitted: Array, counts: Array, joint: bool = False) -> Gathered:
    """Each array of `rows` has a row for each fit, and its weights are zero where that is padded."""
    residuals = rows.weigh(rows.y - fitted)
    if not noise.counts:  # so that their squares cannot overflow
        size = np.abs(residuals).max(axis=None if joint else 1, keepdims=True)
        residuals /= np.where(size > 0, size, 1.0)
    covariates, lows, spans = scaled(np.stack([fitted, *rows.x, *_weights(noise, rows)], axis=1), joint)
    negative = lows[:, 0] + spans[:, 0] / 2 < 0
    if negative.any():  # scatter tends to grow with the size of a signal, whatever its sign
        covariates[:, 0] = np.where(negative[:, None], 1 - covariates[:, 0], covariates[:, 0])
        lows[negative, 0] += spans[negative, 0]
        spans[negative, 0] *= -1
    if covariates.shape[1] == 2 and len(rows.x) == 1 and not joint and _is_straight(covariates):
        covariates = covariates[:, :1]
    along = layout.ordering
    batch = Batch(
        residuals, covariates, None if along is None else rows.x[along], counts, joint, noise.moments(rows, fitted)
    )
    return Gathered(*in_order(batch), lows, spans)


def _weights(noise: Noise, rows: Block) -> list[Array]:
    """As a covariate, if they differ: weights that trust some rows too far are the usual fault of stated ones."""
    if noise.weights is None or noise.weights.expr.op == "number" or rows.w is None:
        return []
    return [np.where(rows.w > 0, rows.w, rows.w[:, :1]) ** 2]


def _is_straight(covariates: Array) -> bool:
    """Whether x says nothing that the fitted value does not."""
    fitted, x = covariates.swapaxes(0, 1)
    return bool(np.abs(np.abs(fitted - 0.5) - np.abs(x - 0.5)).max() < _SAME_COVARIATE)


def is_exact(rows: Block, residuals: Array, precision: float = 0.0) -> Array:
    """For weighted residuals, of one fit or of a row for each of many. `precision` is that of the fitted values."""
    variation = lengths(rows.weigh(rows.y - rows.y.mean(axis=-1, keepdims=True)))
    return lengths(residuals) <= _EXACT * variation + max(_ROUNDING, precision) * lengths(rows.weigh(rows.y))


@np.errstate(all="ignore")
def is_measured(noise: Noise, rows: Block, fitted: Array) -> Array:
    """False for scatter that is only the rounding of the response, and for a response with two values."""
    y, misses = rows.y, np.abs(rows.y - fitted).max(axis=1, keepdims=True)
    if noise.counts:
        return np.ones(len(y), bool)
    in_digits = y / 10 ** np.ceil(np.log10(misses / _HALF_A_DIGIT))
    rounded = (np.abs(in_digits - in_digits.round()) < _WHOLE).all(axis=1)
    single = (y == y.astype(np.float32)).all(axis=1) & (misses[:, 0] < _SINGLE * np.abs(y).max(axis=1))
    binary = ((y == y.min(axis=1, keepdims=True)) | (y == y.max(axis=1, keepdims=True))).all(axis=1)
    return ~(rounded | single | binary | is_exact(rows, rows.weigh(y - fitted)))


def kind_of(noise: Noise, is_serial: bool) -> Kind:
    return "serial" if is_serial else "overdispersed" if noise.counts else "uneven"


def variance_curve(rows: Gathered, found: Sandwich, i: int) -> VarianceCurve:
    covariate, member = int(found.covariate[i]), 0 if rows.batch.joint else i
    if covariate == SIZE:
        knots = KNOTS * dispersion.largest_size(rows.batch)[i]
    else:
        knots = rows.lows[member, covariate] + rows.spans[member, covariate] * KNOTS
    rising = knots.argsort()
    return VarianceCurve(covariate, knots[rising], found.at_knots[i, rising])


def assessment_of(noise: Noise, rows: Gathered, found: Sandwich, i: int, factor: Array | None) -> Assessment:
    """`factor` is None unless the errors are to be corrected."""
    curve, is_serial = variance_curve(rows, found, i), bool(found.serial[i])
    correction = None if factor is None else Correction(kind_of(noise, is_serial), factor, float(found.dof[i]), curve)
    between_groups = float(found.group_variances.max() / found.group_variances.min()) ** 0.5
    return Assessment(curve if found.uneven[i] else None, is_serial, between_groups, correction=correction)


def relative_variance(noise: Noise, curve: VarianceCurve, rows: Block, fitted: Array) -> Array:
    moments = noise.moments(rows, fitted)
    return curve.at(rows.x, fitted, rows.weigh(np.ones(rows.n)) ** 2 if moments is None else moments[2])
