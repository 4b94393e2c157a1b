"""Read the residuals, and say plainly what speaks against the fit.

Each test is set to cry wolf on about 1% of correct fits, so that together they stay under 5%.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.columns import Array, listed
from slopewise.data.block import Block, join, row_numbers
from slopewise.errors import InputError
from slopewise.inference import residual_tests as tests
from slopewise.inference.alternatives import RATIO_NAMES, RATIOS
from slopewise.noise.working import HUBER
from slopewise.report.numbers import general
from slopewise.results.result import Note
from slopewise.solve.algebra.factor import lengths
from slopewise.solve.residuals import farthest, projections, refuse_if_changed, weighted_rows

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

_FALSE_ALARMS = 0.007
_FALSE_FUNNELS = 0.012  # the weakest test gets the most room, unless the chi-square test needs it
_SIGMAS_TOO_SMALL, _SIGMAS_TOO_LARGE = 0.005, 0.003
_SIGMAS_CLOSE_ENOUGH = 1.05  # on very many rows any mismatch is significant, but one this small changes no conclusion
_EXACT = 1e-11  # residuals below this share of the response are rounding
_UNEVEN_RATIO = 1.5  # scatter must change by this factor across the data to matter
_UNTRIMMED = 1.05  # makes up for the largest residuals left out of a sample's scatter, and for its chance
_NAMED = 5
_FEWEST_DOF = 3
_MOST_CELLS = 2_000_000
_CLEARLY_LIKELIER = 2.0  # in log-likelihood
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
    """The rows that the Huber loss gave less than full weight."""
    ratio_advice: Sequence[str] = ()


def diagnose(fit: Fit) -> Diagnostics:
    block, estimates = fit.data.sample, fit.estimates
    notes = _chi_square(fit)
    rows = weighted_rows(estimates, block)
    r = rows[-1]
    if not r.any() or lengths(r) <= _EXACT * lengths(block.weigh(block.y - block.y.mean())) + 4e-16 * lengths(
        block.weigh(block.y)
    ):
        return Diagnostics(notes)
    robust = estimates.huber_scale is not None
    discounted = row_numbers(block.rows)[np.abs(r) > HUBER * (estimates.huber_scale or 0)].tolist() if robust else []
    if block.n - estimates.rank < _FEWEST_DOF or rows.size > _MOST_CELLS:
        return Diagnostics(notes, discounted=discounted)
    whitened = rows[:-1].T @ estimates.root
    x = projections(estimates, block)
    fitted = fit.values_at(x, block.n)
    along = x[0] if len(x) == 1 else fitted
    picture = tests.Residuals.of(whitened, r / lengths(r))
    sampled = "" if fit.data.whole else f" (in a sample of {block.n:,} rows)"
    outliers = picture.outliers(_FALSE_ALARMS)
    kept = np.delete(np.arange(block.n), outliers)
    bent = picture.without(outliers).bend(along[kept]) < _FALSE_ALARMS or (
        len(outliers) > 1 and picture.bend(along) < _FALSE_ALARMS**2
    )
    if bent:
        where = fit.layout.x[0].bare if len(block.x) == 1 else "the fitted value"
        message = f"The residuals follow a curve along {where}{sampled}, so the model misses part of the shape"
        notes.append(Note("curvature", f"{message}; try compare, or add a term."))
    if not robust:
        changed = _has_changed(fit)
        wild = block.take(np.array(outliers, np.intp)) if fit.data.whole else _wild_among_many(fit, r, changed)
        if wild.n:
            notes.append(Note("outlier", _outliers(fit, wild, sampled if fit.data.streamed or changed else "")))
        if changed:
            notes.append(_ROWS_CHANGED)
    hc3: dict[str, float] = {}
    p, ratio = picture.without(outliers[:1]).funnel(np.delete(fitted, outliers[:1]))
    if p < _FALSE_FUNNELS / (1 + fit.problem.absolute) and max(ratio, 1 / ratio) > _UNEVEN_RATIO and not bent:
        hc3 = {} if robust else _hc3(fit, whitened, r)
        notes.append(Note("uneven_scatter", _uneven(fit, ratio, sampled, bool(hc3))))
    return Diagnostics(notes, hc3, discounted, _ratio_advice(fit, block))


def _chi_square(fit: Fit) -> list[Note]:
    if not fit.problem.absolute or fit.dof <= 0:
        return []
    from scipy.special import chdtr, chdtrc

    ratio = fit.scatter
    if chdtrc(fit.dof, fit.rss) < _SIGMAS_TOO_SMALL and ratio > _SIGMAS_CLOSE_ENOUGH:
        fault = "too small or the model is wrong, and the errors are too small"
    elif chdtr(fit.dof, fit.rss) < _SIGMAS_TOO_LARGE and ratio < 1 / _SIGMAS_CLOSE_ENOUGH:
        fault = "too large, and so are the errors"
    else:
        return []
    message = (
        f"The scatter is {general(ratio, 2)} times the stated sigma (chi-square {general(fit.rss)} on {fit.dof:,} "
        f"degrees of freedom), so the sigmas are {fault}; check them, or give weights to have the errors rescaled."
    )
    return [Note("chi_square", message)]


@np.errstate(all="ignore")
def _has_changed(fit: Fit) -> bool:
    """Whether the caller's arrays, which were too large to copy, have been written to since the fit."""
    try:
        refuse_if_changed(fit.estimates)
    except InputError:
        return True
    return False


def _wild_among_many(fit: Fit, sampled: Array, changed: bool) -> Block:
    """Outliers against the scatter of the sample: among all rows in memory, or the extremes that a stream kept."""
    from scipy.special import ndtri

    data, estimates = fit.data, fit.estimates
    if changed:
        block = data.sample
    elif data.streamed:
        block = data.sample_and_extremes
    else:
        block = join(data.reduce(lambda rows: [farthest(estimates, rows)]))
    usual = np.sort(np.abs(sampled))[: -len(sampled) // 200]
    limit = -ndtri(_FALSE_ALARMS / 2 / fit.n) * _UNTRIMMED * lengths(usual) / math.sqrt(len(usual))
    misses = np.abs(weighted_rows(estimates, block)[-1])
    return block.take(np.argsort(-misses)[: min(np.count_nonzero(misses > limit), _NAMED)])


def _outliers(fit: Fit, block: Block, sampled: str) -> str:
    def point(i: int) -> str:
        values = (block.x[0][i], block.y[i]) if len(block.x) == 1 else (block.y[i],)
        return f"{block.row_name(i)} ({', '.join(general(value, 10) for value in values)})"

    shown = listed(map(point, range(block.n)), _NAMED, quote=False)
    many = block.n > 1
    robust = "" if fit.problem.absolute else ", or use the Huber loss"
    return (
        f"{shown[0].upper()}{shown[1:]} {'are outliers' if many else 'is an outlier'}{sampled}, far from the "
        f"fit; check the measurement{'s' * many}, then exclude {'them' if many else 'it'} if wrong{robust}."
    )


def _uneven(fit: Fit, ratio: float, sampled: str, with_hc3: bool) -> str:
    y = fit.layout.y.bare
    remedy = (
        "check the sigmas" if fit.problem.absolute else "give weights, such as 1/y^2 for a constant percentage error"
    )
    return (
        f"The scatter {'grows' if ratio > 1 else 'shrinks'} about {general(max(ratio, 1 / ratio), 2)}-fold as {y} "
        f"rises{sampled}, so the usual errors mislead; {'quote the HC3 errors, or ' * with_hc3}{remedy}."
    )


def _hc3(fit: Fit, whitened: Array, r: Array) -> dict[str, float]:
    """MacKinnon and White's sandwich, which lets each row have its own variance."""
    leverage = np.minimum(np.vecdot(whitened, whitened), 1 - 1e-12)
    pulls = fit.estimates.param_root @ (whitened.T * (r / (1 - leverage)))
    errors = lengths(pulls) * math.sqrt(fit.n / len(r))
    return {
        k: v for k, v in zip(fit.estimates.values, errors.tolist(), strict=True) if k not in fit.estimates.undetermined
    }


def _ratio_advice(fit: Fit, block: Block) -> list[str]:
    """Which kind of scatter makes these residuals likeliest."""
    if fit.model != "origin" or not fit.problem.model.named:
        return []
    size = np.abs(block.x[0][block.x[0] != 0])
    ratios = block.y[block.x[0] != 0] / block.x[0][block.x[0] != 0]
    scores = {}
    for name, k in RATIOS.items():
        weights = (size / size.max()) ** k
        squares = weights @ (ratios - np.average(ratios, weights=weights)) ** 2
        if not squares > 0:
            return []
        scores[name] = (np.log(weights).sum() - math.log(weights.sum()) - (len(size) - 1) * math.log(squares)) / 2
    close = [RATIO_NAMES[name] for name, score in scores.items() if score > max(scores.values()) - _CLEARLY_LIKELIER]
    if len(close) == 1:
        return [f"The scatter of these data favours the {close[0]}."]
    if len(close) == 2:
        return [f"The scatter of these data favours the {close[0]} or the {close[1]}, and cannot tell those two apart."]
    return ["The scatter of these data cannot tell which of the three is best."]
