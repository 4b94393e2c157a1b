"""Say whether the model misses a shape, or neighbouring rows are correlated. The one looks like the other."""

from collections.abc import Sequence

import numpy as np

from slopewise.columns import Array
from slopewise.inference.kept_rows import FALSE_ALARMS, KeptRows
from slopewise.inference.lack_of_fit import against_pure_error
from slopewise.inference.scatter_notes import consequence
from slopewise.noise.scatter.sandwich import FEWEST_DOF
from slopewise.notes import Note
from slopewise.solution import Solution

_OF_PURE_ERROR = 0.003  # the level of the test for lack of fit, which few fits can take
_ALTERNATING = 3.3  # standard errors of the correlation
_LEAST_CORRELATION = 0.2  # on very many rows any is significant
_LEAST_EXCESS = 1.5  # of lack of fit over pure error: likewise
_MOSTLY_SHAPE = 0.15  # of the residual sum: a drift seldom leaves so little after two smooth terms
_TESTABLE = 0.2  # the variance of a count, below which its residual is too skewed for a test of shape
_REMEDY = "Try compare, or add a term."


def curvature(solution: Solution, kept: KeptRows, far: Sequence[int], drifts: bool) -> list[Note]:
    """The rows that are `far` are outliers. Where the scatter `drifts`, a bend alone is no evidence."""
    weights = solution.data.sample.weigh(kept.variance**-0.5)
    lacks_fit = _replicates_differ(solution, kept, weights, far)
    bend = f"The residuals follow a curve along {_axis(solution)}{kept.sampled}, so the model misses part of the shape."
    if drifts:
        if not (lacks_fit or _smooth_terms_explain(kept, weights)):
            return []
        message = f"{bend} {_REMEDY} A slow drift would look the same."
    elif _bends(solution, kept, weights, far):
        message = f"{bend} {_REMEDY}"
    elif lacks_fit:
        message = (
            "The curve misses the means of the replicates by more than they scatter. Either the model lacks part of "
            "the shape, or replicates share an error. Try compare, or fit their means."
        )
    else:
        return []
    return [Note("curvature", message)]


def drift(solution: Solution, after_curvature: bool) -> Note:
    finding = (
        "Either way, neighbouring rows miss the curve alike."
        if after_curvature
        else f"Neighbours in {_axis(solution)} miss the curve alike, as when an instrument drifts. "
        "A shape that the model lacks can do the same."
    )
    return Note("serial_correlation", f"{finding} {consequence(solution, 'independent rows')}")


def alternation(solution: Solution, kept: KeptRows) -> list[Note]:
    if solution.layout.ordering is None or solution.data.is_sampled or solution.noise.counts:
        return []
    correlation, error = kept.levelled.neighbours(kept.along)
    taken_by_the_fit = kept.levelled.q.shape[1] * error**2
    if correlation + taken_by_the_fit > -max(_ALTERNATING * error, _LEAST_CORRELATION):
        return []
    finding = f"The residuals alternate in sign along {_axis(solution)}, as differences or interleaved sources do."
    return [Note("serial_correlation", f"{finding} The errors are, if anything, too large.")]


def _axis(solution: Solution) -> str:
    layout = solution.layout
    return "the fitted value" if layout.ordering is None else layout.x[layout.ordering].bare


def _smooth_terms_explain(kept: KeptRows, weights: Array) -> bool:
    """Whether two of them take most of the residuals, or their correlation."""
    smoothed = kept.levelled.smoothed(kept.along, weights / weights.max())
    if not kept.levelled.p_value(smoothed) < FALSE_ALARMS:
        return False
    return smoothed.squares < _MOSTLY_SHAPE * kept.levelled.squares or not smoothed.is_serial(kept.along)


def _bends(solution: Solution, kept: KeptRows, weights: Array, far: Sequence[int]) -> bool:
    """Several outliers may themselves be the missing shape, which then takes far stronger evidence."""
    moments = solution.noise.moments(solution.data.sample, kept.fitted)
    skewed = [] if moments is None else np.flatnonzero(moments[0] < _TESTABLE).tolist()
    least_variance = 0.0 if moments is None else kept.size**-2

    def p_value(out: Sequence[int]) -> float:
        rows = kept.levelled.without(out)
        if rows.dof < FEWEST_DOF:
            return 1.0
        own = np.delete(weights, out) if moments is None else np.ones(len(rows.r))
        return rows.p_value(rows.smoothed(np.delete(kept.along, out), own / own.max()), least_variance)

    return p_value([*far, *skewed]) < FALSE_ALARMS or (len(far) > 1 and p_value(skewed) < FALSE_ALARMS**2)


def _replicates_differ(solution: Solution, kept: KeptRows, weights: Array, far: Sequence[int]) -> bool:
    """Whether the lack of fit is too large for the pure error."""
    if solution.noise.counts or solution.noise.couples_rows:
        return False
    rows = kept.levelled.without(far)
    test = against_pure_error([np.delete(column, far) for column in kept.x], rows.r, np.delete(weights, far), rows.dof)
    return test is not None and test.statistic > _LEAST_EXCESS and test.p_value < _OF_PURE_ERROR
