"""Read the residuals, and say plainly what speaks against the fit.

Each test is set to cry wolf on about 1% of correct fits, so that together they stay under 5%.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, listed
from slopewise.data.block import Block, join, row_numbers
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.alternatives import ratio_advice
from slopewise.inference.residual_tests import Residuals
from slopewise.noise.residuals import farthest, projections, refuse_if_changed, weighted_rows
from slopewise.notes import Note
from slopewise.solution import Solution

_FALSE_ALARMS = 0.007
_FALSE_UNEVEN = 0.012  # the weakest test gets the most room, unless the chi-square test needs it
_EXACT = 1e-11  # residuals below this share of the response's variation are rounding
_ROUNDING = 4e-16  # of the response itself
_UNEVEN_RATIO = 1.5  # scatter must change by this factor across the data to matter
_UNTRIMMED = 1.05  # makes up for the largest residuals left out of a sample's scatter, and for its chance
_NAMED = 5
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
    """Standard errors that hold under uneven scatter, given with that note."""
    discounted: Sequence[int] = ()
    """The rows that a robust loss gave less than full weight."""
    ratio_advice: Sequence[str] = ()


def diagnose(solution: Solution) -> Diagnostics:
    block, estimates, noise = solution.data.sample, solution.estimates, solution.noise
    notes = list(noise.notes(estimates, solution.dof))
    rows = weighted_rows(estimates, block)
    r = rows[-1]
    if _is_exact(block, r):
        return Diagnostics(notes)
    discounted = row_numbers(block.rows)[noise.discounts(r)].tolist()
    if block.n - estimates.rank < _FEWEST_DOF or rows.size > _MOST_CELLS:
        return Diagnostics(notes, discounted=discounted)

    whitened = rows[:-1].T @ estimates.cov_factor
    x = projections(estimates, block)
    fitted = prediction.drawn(solution, x, block.n)
    residuals = Residuals.of(whitened, r / lengths(r))
    sampled = f" (in a sample of {block.n:,} rows)" if solution.data.is_sampled else ""
    outliers = residuals.outliers(_FALSE_ALARMS)

    lacks_fit = _lacks_fit(residuals, outliers, x[0] if len(x) == 1 else fitted)
    if lacks_fit:
        where = solution.layout.x[0].bare if len(block.x) == 1 else "the fitted value"
        message = f"The residuals follow a curve along {where}{sampled}, so the model misses part of the shape"
        notes.append(Note("curvature", f"{message}; try compare, or add a term."))
    if not noise.robust:
        notes += _outlier_notes(solution, outliers, r, sampled)

    hc3: dict[str, float] = {}
    worst = outliers[:1]
    p, ratio = residuals.without(worst).heteroscedasticity(np.delete(fitted, worst))
    level = _FALSE_UNEVEN / 2 if noise.dispersion_known else _FALSE_UNEVEN
    if p < level and max(ratio, 1 / ratio) > _UNEVEN_RATIO and not lacks_fit:
        hc3 = {} if noise.robust else _hc3(solution, whitened, r)
        notes.append(Note("uneven_scatter", _uneven(solution, ratio, sampled, bool(hc3))))
    return Diagnostics(notes, hc3, discounted, ratio_advice(solution))


def _is_exact(block: Block, r: Array) -> bool:
    variation = lengths(block.weigh(block.y - block.y.mean()))
    return not r.any() or bool(lengths(r) <= _EXACT * variation + _ROUNDING * lengths(block.weigh(block.y)))


def _lacks_fit(residuals: Residuals, outliers: list[int], along: Array) -> bool:
    """Several outliers may themselves be the missing shape, which then takes far stronger evidence."""
    if residuals.without(outliers).lack_of_fit(np.delete(along, outliers)) < _FALSE_ALARMS:
        return True
    return len(outliers) > 1 and residuals.lack_of_fit(along) < _FALSE_ALARMS**2


def _outlier_notes(solution: Solution, in_sample: list[int], r: Array, sampled: str) -> list[Note]:
    data = solution.data
    changed = _has_changed(solution)
    examined = Rows.of(data.sample, solution.layout) if changed else data.without_rereading()
    if data.is_sampled:
        outliers = _outliers_among_many(solution, examined, r)
    else:
        outliers = data.sample.take(np.array(in_sample, np.intp))
    notes = []
    if outliers.n:
        notes.append(Note("outlier", _outliers(solution, outliers, "" if examined is data else sampled)))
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
    block = join(examined.reduce(lambda rows: [farthest(estimates, rows)]))
    usual = np.sort(np.abs(sampled))[: -len(sampled) // 200]
    limit = -ndtri(_FALSE_ALARMS / 2 / solution.n) * _UNTRIMMED * lengths(usual) / math.sqrt(len(usual))
    sizes = np.abs(weighted_rows(estimates, block)[-1])
    return block.take(np.argsort(-sizes)[: min(np.count_nonzero(sizes > limit), _NAMED)])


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


def _uneven(solution: Solution, ratio: float, sampled: str, with_hc3: bool) -> str:
    y = solution.layout.y.bare
    remedy = solution.noise.uneven_remedy
    return (
        f"The scatter {'grows' if ratio > 1 else 'shrinks'} about {general(max(ratio, 1 / ratio), 2)}-fold as {y} "
        f"rises{sampled}, so the usual errors mislead; {'quote the HC3 errors, or ' * with_hc3}{remedy}."
    )


def _hc3(solution: Solution, whitened: Array, r: Array) -> dict[str, float]:
    """MacKinnon and White's sandwich, which lets each row have its own variance."""
    leverage = np.minimum(np.vecdot(whitened, whitened), 1 - 1e-12)
    influences = solution.estimates.param_cov_factor @ (whitened.T * (r / (1 - leverage)))
    errors = lengths(influences) * math.sqrt(solution.n / len(r))
    return {
        k: v
        for k, v in zip(solution.estimates.values, errors.tolist(), strict=True)
        if k not in solution.estimates.undetermined
    }
