"""Name the rows that are outliers against the noise that was found."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, listed
from slopewise.data.block import Block, join
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.inference.kept_rows import FALSE_ALARMS, KeptRows
from slopewise.inference.outliers import outliers
from slopewise.inference.residual_tests import Residuals
from slopewise.noise.base import Noise
from slopewise.noise.reading import VarianceCurve
from slopewise.noise.residuals import refuse_if_changed
from slopewise.noise.scatter.fits import relative_variance
from slopewise.notes import Note
from slopewise.solution import Solution

_AS_THE_CAUSE = 0.001  # the level for outliers that would explain the noise away, which uneven scatter can mimic
_JUMP, _NEARBY = 3.0, 8  # a step into an outlier is this many times the median of so many steps around it
_ROWS_PER_WAVE, _MOST_WAVES = 8, 40  # for the cosines that take a drift out of the search for outliers
_TRIMMED = 200  # one in so many of a sample's residuals, the largest, is left out of its scatter
_BANDS = 16  # of a sample, each with enough rows for its scatter to within 5%
_UNTRIMMED = 1.05  # makes up for the largest residuals left out of a sample's scatter, and for its chance
_CORRECTED = 1.25  # likewise, for a variance that is itself fitted
_NAMED = 6
_FARTHEST = 8  # of each block
_ROWS_CHANGED = Note(
    "rows_changed",
    "The rows have changed since they were fitted, so those outside the fit's own sample were not checked for "
    "outliers; fit them again, or read the notes before changing them.",
)


class FarRows(NamedTuple):
    """Outliers among the rows that are kept."""

    places: Sequence[int]
    explain_noise: bool = False
    """Whether the scatter seemed uneven or serial only because of them."""


def far_rows(solution: Solution, kept: KeptRows) -> FarRows:
    noise, assessment = solution.noise, solution.assessment
    if noise.counts:  # the deviance residual is nearly normal in the tail that matters
        signed = noise.standardised(solution.estimates, solution.data.sample) / np.sqrt(kept.variance) / kept.size
        return FarRows(outliers(Residuals.of(kept.levelled.q, signed), kept.along, FALSE_ALARMS, kept.size**-2))
    if not (assessment.uneven or assessment.serial):
        return FarRows(outliers(kept.plain, kept.along, FALSE_ALARMS))
    follows_weight = assessment.uneven and assessment.uneven.covariate > len(kept.x)  # then the weights are at fault
    far = [] if follows_weight else outliers(kept.plain, kept.along, _AS_THE_CAUSE)
    if far and kept.plain.without(far).is_plain(np.delete(kept.fitted, far), np.delete(kept.along, far)):
        return FarRows(far, explain_noise=True)
    rows = _without_drift(kept.levelled, kept.along) if assessment.serial else kept.levelled
    dof = rows.dof / 2 if assessment.uneven else rows.dof  # a fitted variance is less sure than a constant one
    far = outliers(rows, kept.along, FALSE_ALARMS, dof=dof)
    return FarRows(_abrupt(kept, far) if assessment.serial else far)


def _without_drift(rows: Residuals, along: Array) -> Residuals:
    ranks = np.unique(along, return_inverse=True)[1]
    distinct = ranks.max() + 1
    count = min(distinct // _ROWS_PER_WAVE, _MOST_WAVES)
    return rows.with_terms(np.cos(np.outer(np.arange(count + 1), np.pi * (ranks + 0.5) / distinct)), count)


def _abrupt(kept: KeptRows, far: Sequence[int]) -> list[int]:
    """Those in a run that the residuals jump into. One that they glide into is a drift or a missing shape."""
    order = np.lexsort((kept.levelled.r, kept.along))
    steps = np.abs(np.diff(kept.levelled.r[order]))
    is_far = np.isin(order, far)
    edges = np.flatnonzero(np.diff(is_far))
    runs = np.split(order, edges + 1)
    abrupt = set()
    for k, edge in enumerate(edges):
        around = steps[max(edge - _NEARBY // 2, 0) : edge + _NEARBY // 2 + 1]
        if steps[edge] > _JUMP * np.median(around):
            abrupt.update(runs[k if is_far[edge] else k + 1].tolist())
    return [place for place in far if place in abrupt]


def outlier_notes(solution: Solution, kept: KeptRows, in_sample: Sequence[int]) -> list[Note]:
    data = solution.data
    changed = _has_changed(solution)
    examined = Rows.of(data.sample, solution.layout) if changed else data.without_rereading()
    far = (
        _outliers_among_many(solution, kept, examined)
        if data.is_sampled
        else data.sample.take(np.array(in_sample, np.intp))
    )
    notes = []
    if far.n:
        notes.append(Note("outlier", _named(solution, far, "" if examined is data else kept.sampled)))
    if changed:
        notes.append(_ROWS_CHANGED)
    return notes


@np.errstate(all="ignore")
def _has_changed(solution: Solution) -> bool:
    """Whether the caller's arrays, which were too large to copy, have been written to since the fit."""
    try:
        refuse_if_changed(solution.estimates, solution.data)
    except InputError:
        return True
    return False


def _outliers_among_many(solution: Solution, kept: KeptRows, examined: Rows) -> Block:
    """Those of the `examined` rows that are outliers against the scatter of the sample's residuals."""
    from scipy.special import ndtri

    estimates = solution.estimates
    standardised = partial(_standardised, solution.noise, estimates, solution.assessment.uneven)
    block = join(examined.reduce(lambda rows: [_farthest(rows, standardised(rows))]))
    scatter = 1.0 if solution.noise.counts else _usual_scatter(standardised(solution.data.sample), kept.variance)
    margin = _CORRECTED if solution.assessment.uneven else _UNTRIMMED
    limit = -ndtri(FALSE_ALARMS / 2 / solution.n) * scatter * margin
    sizes = np.abs(standardised(block))
    return block.take(np.argsort(-sizes)[: min(np.count_nonzero(sizes > limit), _NAMED)])


def _usual_scatter(standardised: Array, variance: Array) -> float:
    """In the band of rows whose variance is understated most, since that is where false outliers would lie."""
    usual = np.argsort(np.abs(standardised))[: -len(standardised) // _TRIMMED]
    bands = np.array_split(usual[variance[usual].argsort()], _BANDS if np.ptp(variance) else 1)
    return max(float(lengths(standardised[band])) / math.sqrt(len(band)) for band in bands)


def _standardised(noise: Noise, estimates: Estimates, curve: VarianceCurve | None, block: Block) -> Array:
    z = noise.standardised(estimates, block)
    if curve is None:
        return z
    return z / np.sqrt(relative_variance(noise, curve, block, block.y - estimates.residuals(block)))


def _farthest(block: Block, residuals: Array) -> Block:
    return block.take(np.sort(np.argpartition(-np.abs(residuals), min(_FARTHEST, block.n) - 1)[:_FARTHEST]))


def _named(solution: Solution, block: Block, sampled: str) -> str:
    def point(i: int) -> str:
        values = (block.x[0][i], block.y[i]) if len(block.x) == 1 else (block.y[i],)
        return f"{block.row_name(i)} ({', '.join(general(value, 10) for value in values)})"

    shown = listed(map(point, range(block.n)), _NAMED, quote=False)
    many = block.n > 1
    remedy = solution.noise.outlier_remedy
    return (
        f"{shown[0].upper()}{shown[1:]} {'are outliers' if many else 'is an outlier'}{sampled}, far from the "
        f"fit. Check the measurement{'s' * many}, then exclude {'them' if many else 'it'} if wrong{remedy}."
    )
