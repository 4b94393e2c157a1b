"""Read the residuals, and say plainly what speaks against the fit.

Each test is set to cry wolf on under 1% of correct fits, so that together they stay under 5%.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns, listed
from slopewise.data.block import Block, join, row_numbers
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.alternatives import ratio_advice
from slopewise.inference.outliers import outliers
from slopewise.inference.residual_tests import Residuals, pure_error
from slopewise.inference.scatter_notes import consequence, unevenness
from slopewise.noise.base import Noise
from slopewise.noise.reading import VarianceCurve
from slopewise.noise.residuals import refuse_if_changed, weighted_rows
from slopewise.noise.scatter.fits import is_exact, relative_variance
from slopewise.notes import Note
from slopewise.solution import Solution

_FALSE_ALARMS = 0.007
_OF_PURE_ERROR = 0.003
_ALTERNATING = 3.3  # standard errors of the correlation
_LEAST_CORRELATION = 0.2  # on very many rows any is significant
_LEAST_EXCESS = 1.5  # of lack of fit over pure error: likewise
_REPEATED = 1e-12  # of the residual sum: replicates with less pure error are copies
_MOSTLY_SHAPE = 0.15  # of the residual sum: a drift seldom leaves so little after two smooth terms
_TESTABLE = 0.2  # the variance of a count, below which its residual is too skewed for a test of shape
_ROWS_PER_WAVE, _MOST_WAVES = 8, 40  # for the cosines that take a drift out of the search for outliers
_UNTRIMMED = 1.05  # makes up for the largest residuals left out of a sample's scatter, and for its chance
_CORRECTED = 1.25  # likewise, for a variance that is itself fitted
_NAMED = 6
_FARTHEST = 8  # of each block
_FEWEST_DOF = 3
_MOST_CELLS = 2_000_000
_ROWS_CHANGED = Note(
    "rows_changed",
    "The rows have changed since they were fitted, so those outside the fit's own sample were not checked for "
    "outliers; fit them again, or read the notes before changing them.",
)


class Diagnostics(NamedTuple):
    notes: Sequence[Note] = ()
    hc3: Mapping[str, float] = {}
    """Standard errors for uneven scatter, which the reports of format 1 show."""
    discounted: Sequence[int] = ()
    """The rows that a robust loss gave less than full weight."""
    ratio_advice: Sequence[str] = ()


@np.errstate(all="ignore")
def diagnose(solution: Solution) -> Diagnostics:
    block, estimates, noise = solution.data.sample, solution.estimates, solution.noise
    notes = list(noise.notes(estimates, solution.dof)) if estimates.joint_dof is None else []
    if not noise.is_complete:
        return Diagnostics(notes)
    rows = weighted_rows(estimates, block)
    r = rows[-1]
    if not r.any() or (is_exact(block, r) and not noise.counts):
        return Diagnostics(notes)
    discounted = row_numbers(block.rows)[noise.discounts(r)].tolist()
    if block.n - estimates.rank < _FEWEST_DOF or rows.size > _MOST_CELLS:
        return Diagnostics(notes, discounted=discounted)

    x, curve = noise.effective(estimates, block)[0], solution.assessment.uneven
    fitted = prediction.drawn(solution, x, block.n)
    variance = relative_variance(noise, curve, block, fitted) if curve else np.ones(block.n)
    size, order = float(lengths(r)), solution.layout.ordering
    plain = Residuals.of(rows[:-1].T @ estimates.cov_factor, r / size)
    levelled = plain.weighted(variance**-0.5) if curve else plain
    sampled = f" (in a sample of {block.n:,} rows)" if solution.data.is_sampled else ""
    seen = _Seen(plain, levelled, x, fitted if order is None else x[order], fitted, variance, size, sampled)

    far = _far_rows(solution, seen)
    shape, drift = _pattern_notes(solution, seen, far)
    notes = [*shape, *notes, *drift]
    if not noise.robust:
        notes += _outlier_notes(solution, far, r / np.sqrt(variance), sampled)
    if not shape or solution.correction:
        notes += unevenness(solution, plain, fitted, variance, sampled)
    return Diagnostics(notes, {}, discounted, ratio_advice(solution))


class _Seen(NamedTuple):
    """The rows that are kept, as the tests need them."""

    plain: Residuals
    """Divided by their norm, `size`."""
    levelled: Residuals
    """Divided by the scatter that was found, too."""
    x: Columns
    along: Array
    fitted: Array
    variance: Array
    size: float
    sampled: str


def _far_rows(solution: Solution, seen: _Seen) -> Sequence[int]:
    """Outliers against the noise that was found, unless that was only the outliers' own doing."""
    noise, assessment, block = solution.noise, solution.assessment, solution.data.sample
    if noise.counts:  # the deviance residual is nearly normal in the tail that matters
        signed = noise.standardised(solution.estimates, block) / np.sqrt(seen.variance) / seen.size
        return outliers(Residuals.of(seen.levelled.q, signed), seen.along, _FALSE_ALARMS, seen.size**-2)
    if not (assessment.uneven or assessment.serial):
        return outliers(seen.plain, seen.along, _FALSE_ALARMS)
    far = outliers(seen.plain, seen.along, _FALSE_ALARMS**2)
    if far and seen.plain.without(far).is_plain(np.delete(seen.fitted, far), np.delete(seen.along, far)):
        return far
    levelled = seen.levelled
    if assessment.serial:
        ranks = np.unique(seen.along, return_inverse=True)[1]
        count = min((ranks.max() + 1) // _ROWS_PER_WAVE, _MOST_WAVES)
        levelled = levelled.with_terms(
            np.cos(np.outer(np.arange(count + 1), np.pi * (ranks + 0.5) / (ranks.max() + 1))), count
        )
    return outliers(levelled, seen.along, _FALSE_ALARMS, dof=levelled.dof / (2 if assessment.uneven else 1))


def _pattern_notes(solution: Solution, seen: _Seen, far: Sequence[int]) -> tuple[list[Note], list[Note]]:
    """Of a missing shape, and of rows that are correlated. The one looks like the other."""
    layout, is_serial = solution.layout, solution.assessment.serial
    where = "the fitted value" if layout.ordering is None else layout.x[layout.ordering].bare
    shape = f"The residuals follow a curve along {where}{seen.sampled}, so the model misses part of the shape"
    block = solution.data.sample
    weights = block.weigh(seen.variance**-0.5)
    missed = _replicates_differ(solution, seen, weights, far)
    if not is_serial:
        notes = (
            [Note("curvature", f"{shape}; try compare, or add a term.")] if _bends(solution, seen, weights, far) else []
        )
        if missed and not notes:
            message = "The curve misses the means of the replicates by more than they scatter, so the model lacks part"
            notes = [
                Note(
                    "curvature",
                    f"{message} of the shape, or replicates share an error; try compare, or fit their means.",
                )
            ]
        return notes, _alternation(solution, seen, where)
    smoothed = seen.levelled.smoothed(seen.along, weights / weights.max())
    is_shape = missed or smoothed.squares < _MOSTLY_SHAPE * seen.levelled.squares or not smoothed.is_serial(seen.along)
    is_shape = (is_shape and seen.levelled.p_value(smoothed) < _FALSE_ALARMS) or missed
    errors = consequence(solution, "independent rows")
    if is_shape:
        other = "try compare, or add a term. The other reading is a slow drift, which these data cannot rule out."
        return [Note("curvature", f"{shape}; {other}")], [
            Note("serial_correlation", f"Either way, neighbouring rows miss alike. {errors}")
        ]
    cause = "as when an instrument drifts, though a shape that the model lacks can do the same"
    return [], [
        Note("serial_correlation", f"Rows that are neighbours in {where} miss the curve alike, {cause}. {errors}")
    ]


def _bends(solution: Solution, seen: _Seen, weights: Array, far: Sequence[int]) -> bool:
    """Several outliers may themselves be the missing shape, which then takes far stronger evidence."""
    moments = solution.noise.moments(solution.data.sample, seen.fitted)
    skewed = [] if moments is None else np.flatnonzero(moments[0] < _TESTABLE).tolist()
    least_variance = 0.0 if moments is None else seen.size**-2

    def p_value(out: Sequence[int]) -> float:
        rows = seen.levelled.without(out)
        if rows.dof < _FEWEST_DOF:
            return 1.0
        own = np.delete(weights, out) if moments is None else np.ones(len(rows.r))
        return rows.p_value(rows.smoothed(np.delete(seen.along, out), own / own.max()), least_variance)

    return p_value([*far, *skewed]) < _FALSE_ALARMS or (len(far) > 1 and p_value(skewed) < _FALSE_ALARMS**2)


def _replicates_differ(solution: Solution, seen: _Seen, weights: Array, far: Sequence[int]) -> bool:
    """Whether the lack of fit is too large for the pure error."""
    from scipy.special import fdtrc

    if solution.noise.counts or solution.noise.couples_rows:
        return False
    rows = seen.levelled.without(far)
    pure, dof = pure_error([np.delete(column, far) for column in seen.x], rows.r, np.delete(weights, far))
    if not (0 < dof < rows.dof and pure > _REPEATED * rows.squares):
        return False
    ratio = (rows.squares - pure) / (rows.dof - dof) / (pure / dof)
    return bool(ratio > _LEAST_EXCESS and fdtrc(rows.dof - dof, dof, ratio) < _OF_PURE_ERROR)


def _alternation(solution: Solution, seen: _Seen, where: str) -> list[Note]:
    if solution.layout.ordering is None or solution.data.is_sampled or solution.noise.counts:
        return []
    correlation, error = seen.levelled.neighbours(seen.along)
    if correlation + seen.levelled.q.shape[1] * error**2 > -max(_ALTERNATING * error, _LEAST_CORRELATION):
        return []
    message = f"The residuals alternate in sign along {where}, as differences or interleaved sources do"
    return [Note("serial_correlation", f"{message}, so the errors are, if anything, too large.")]


def _outlier_notes(solution: Solution, in_sample: Sequence[int], r: Array, sampled: str) -> list[Note]:
    data = solution.data
    changed = _has_changed(solution)
    examined = Rows.of(data.sample, solution.layout) if changed else data.without_rereading()
    if data.is_sampled:
        far = _outliers_among_many(solution, examined, r)
    else:
        far = data.sample.take(np.array(in_sample, np.intp))
    notes = []
    if far.n:
        notes.append(Note("outlier", _outliers(solution, far, "" if examined is data else sampled)))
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


def _outliers_among_many(solution: Solution, examined: Rows, sampled: Array) -> Block:
    """Those of the `examined` rows that are outliers against the scatter of the sample's residuals."""
    from scipy.special import ndtri

    estimates = solution.estimates
    standardised = partial(_standardised, solution.noise, estimates, solution.assessment.uneven)
    block = join(examined.reduce(lambda rows: [_farthest(rows, standardised(rows))]))
    usual = np.sort(np.abs(sampled))[: -len(sampled) // 200]
    scatter = 1.0 if solution.noise.counts else float(lengths(usual)) / math.sqrt(len(usual))
    limit = (
        -ndtri(_FALSE_ALARMS / 2 / solution.n) * scatter * (_CORRECTED if solution.assessment.uneven else _UNTRIMMED)
    )
    sizes = np.abs(standardised(block))
    return block.take(np.argsort(-sizes)[: min(np.count_nonzero(sizes > limit), _NAMED)])


def _standardised(noise: Noise, estimates: Estimates, curve: VarianceCurve | None, block: Block) -> Array:
    z = noise.standardised(estimates, block)
    if curve is None:
        return z
    return z / np.sqrt(relative_variance(noise, curve, block, block.y - estimates.residuals(block)))


def _farthest(block: Block, residuals: Array) -> Block:
    return block.take(np.sort(np.argpartition(-np.abs(residuals), min(_FARTHEST, block.n) - 1)[:_FARTHEST]))


def _outliers(solution: Solution, block: Block, sampled: str) -> str:
    def point(i: int) -> str:
        values = (block.x[0][i], block.y[i]) if len(block.x) == 1 else (block.y[i],)
        return f"{block.row_name(i)} ({', '.join(general(value, 10) for value in values)})"

    shown = listed(map(point, range(block.n)), _NAMED, quote=False)
    many = block.n > 1
    remedy = solution.noise.outlier_remedy
    return (
        f"{shown[0].upper()}{shown[1:]} {'are outliers' if many else 'is an outlier'}{sampled}, far from the "
        f"fit; check the measurement{'s' * many}, then exclude {'them' if many else 'it'} if wrong{remedy}."
    )
