"""Rank fits of the same rows by AICc, unless the rows are too few for that to mean anything.

AICc is -2 log-likelihood + 2k + 2k(k + 1)/(n - k - 1), for k estimated quantities. On few rows its last term is huge or
undefined, and the simplest model wins however badly it fits. A classical test needs fewer rows, and shows when.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.columns import Array, listed
from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.curve import Shape
from slopewise.noise.working import HUBER
from slopewise.report.numbers import general
from slopewise.results.comparison import Comparison, Entry
from slopewise.results.fit import Fit
from slopewise.results.result import Note

_EXACT = (1e-10, 1e-14)  # of the response's norms about its mean and about zero: residuals below this tie
_DECISIVE = 0.001  # a p-value; several rivals are tested, and a false refusal costs the whole answer
_PER_STEP = 2  # further parameters: the best of all gaps fits noise as well as three ordinary ones do
_DOUBTFUL = 0.01


def rows_needed(parameters: int, absolute: bool) -> int:
    """For AICc to be defined."""
    return _estimated(parameters, absolute) + 2


def ranked(fits: Mapping[str, Fit], short: Sequence[str], not_applied: Mapping[str, str]) -> Comparison:
    """`short` names the models that have too few rows to be ranked. Those that could be fitted are among `fits`."""
    able = {name: fit for name, fit in fits.items() if name not in short}
    scale = min((_huber_scale(fit) for fit in able.values() if fit.estimates.huber_scale is not None), default=None)
    result = Comparison.of([Entry(name, fit, _aicc(fit, scale)) for name, fit in able.items()], not_applied)
    winner, best, _ = result.entries[0]
    remedy = "Add rows, or fit the model that theory supports."
    if short and len(able) == 1:
        raise InputError(
            f"{best.n} rows are too few to rank these models: only {winner} can be scored, and not "
            f"{listed(short, quote=False)}. {remedy}"
        )
    # Under the Huber loss, or weights of each model's own, sums of squares are too rough a guide to second-guess AICc.
    rough = best.problem.loss == "huber" or best.problem.mean_dependent
    p_values = {name: _p_value(best, fit) for name, fit in fits.items() if name in short or not rough}
    if decisive := [name for name in short if p_values.get(name, 1.0) < _DECISIVE]:
        raise InputError(
            f"{best.n} rows are too few to rank these models: they cannot score {listed(decisive, quote=False)}, whose "
            f"fit is far better than that of {winner}, the best of the rest. {remedy}"
        )
    rival = min(p_values, key=p_values.__getitem__, default=winner)
    if p_values.get(rival, 1.0) >= _DOUBTFUL:
        return result
    message = (
        f"{rival} fits clearly better than {winner} (p = {general(p_values[rival], 2)}), and is behind only because "
        f"{best.n} rows are few for its parameters; add rows before you rely on this ranking."
    )
    return replace(result, doubts=(Note("few_rows", message),))


def _estimated(parameters: int, absolute: bool) -> int:
    """The variance counts as a parameter, unless sigma states it."""
    return parameters if absolute else parameters + 1


def _aicc(fit: Fit, huber_scale: float | None) -> float:
    n, k = fit.n, _estimated(len(fit.problem.free.params), fit.problem.absolute)
    scanned = _PER_STEP * len(fit.estimates.steps)
    return _deviance(fit, huber_scale) + 2 * (k + scanned) + 2 * k * (k + 1) / (n - k - 1)


def _deviance(fit: Fit, huber_scale: float | None) -> float:
    """-2 log-likelihood, apart from a constant that all the models share."""
    if huber_scale is not None:
        deviance = fit.data.reduce(partial(_huber_loss, fit.estimates.shape, fit.estimates.theta, huber_scale))
    elif fit.problem.absolute:
        deviance = fit.rss
    else:
        deviance = fit.n * (2 * math.log(_norm(fit)) - math.log(fit.n))
    if fit.problem.mean_dependent:  # each model then has weights of its own
        deviance -= 2 * fit.data.reduce(_log_weights)
    return deviance


def _rounding(fit: Fit) -> float:
    return max(float(np.dot(_EXACT, fit.totals)), 1e-300)


def _norm(fit: Fit) -> float:
    return max(fit.estimates.norm, _rounding(fit))


def _huber_scale(fit: Fit) -> float:
    """Losses compare only at one scale (Ronchetti's robust AIC). The least holds least of any model's misfit.

    Residuals are smaller than the errors by what the parameters absorb, which is allowed for.
    """
    assert fit.estimates.huber_scale is not None
    return max(fit.estimates.huber_scale * fit.n / fit.dof, _rounding(fit) / math.sqrt(fit.n))


def _huber_loss(shape: Shape, theta: Array, scale: float, block: Block) -> float:
    """Twice Huber's rho: z² up to the threshold, and a straight line beyond."""
    z = np.abs(block.weigh(block.y - shape.values(block.x, theta, block.n))) / scale
    clipped = np.minimum(z, HUBER)
    return float(clipped @ (2 * z - clipped))


def _log_weights(block: Block) -> float:
    return 0.0 if block.w is None else float(np.log(block.w).sum())


def _p_value(best: Fit, rival: Fit) -> float:
    """Of the extra-sum-of-squares F test, or of chi-square under a stated sigma. 1 where neither applies."""
    from scipy.special import chdtrc, fdtrc

    extra = best.dof - rival.dof
    if extra <= 0 or _norm(rival) >= _norm(best):
        return 1.0
    if best.problem.absolute:
        return float(chdtrc(extra, max(best.rss - rival.rss, 0.0)))
    if rival.dof <= 0:
        return 1.0
    ratio = _norm(best) / _norm(rival)
    return float(fdtrc(extra, rival.dof, (ratio * ratio - 1) * rival.dof / extra))
