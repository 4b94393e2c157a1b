"""Rank fits of the same rows by AICc, unless the rows are too few for that to mean anything.

AICc is -2 log-likelihood + 2k + 2k(k + 1)/(n - k - 1), for k estimated quantities. On few rows its last term is huge or
undefined, and the simplest model wins however badly it fits. A classical test needs fewer rows, and shows when.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.formatting import general
from slopewise.noise.base import Noise
from slopewise.notes import Note
from slopewise.results.comparison import Comparison, Entry
from slopewise.results.fit import Fit
from slopewise.solution import Solution

_EXACT = (1e-10, 1e-14)  # of the response's norms about its mean and about zero: residuals below this tie
_DECISIVE = 0.001  # a p-value; several models are tested, and a false refusal costs the whole answer
_PER_STEP = 2  # further parameters: the best of all gaps fits noise as well as three ordinary ones do
_DOUBTFUL = 0.01
_TINY = 1e-300  # keeps the logarithm of an exact fit to zeros finite


def rows_needed(parameters: int, noise: Noise) -> int:
    """For AICc to be defined."""
    return parameters + noise.own_parameters + 2


def ranked(fits: Mapping[str, Fit], short: Sequence[str], not_applied: Mapping[str, str]) -> Comparison:
    """`short` names the models that have too few rows to be ranked. Those that could be fitted are among `fits`."""
    able = {name: fit for name, fit in fits.items() if name not in short}
    scales = (fit.solution.noise.ranking_scale(fit.n, fit.dof, _rounding(fit.solution)) for fit in able.values())
    scale = min(filter(None, scales), default=None)
    result = Comparison.of([Entry(name, fit, _aicc(fit.solution, scale)) for name, fit in able.items()], not_applied)
    winner, best, _ = result.entries[0]
    remedy = "Add rows, or fit the model that theory supports."
    if short and len(able) == 1:
        raise InputError(
            f"{best.n} rows are too few to rank these models: only {winner} can be scored, and not "
            f"{listed(short, quote=False)}. {remedy}"
        )
    # Where each model has weights of its own, sums of squares are too rough a guide to second-guess AICc.
    rough = best.solution.noise.reweights
    p_values = {name: _p_value(best.solution, fit.solution) for name, fit in fits.items() if name in short or not rough}
    if decisive := [name for name in short if p_values.get(name, 1.0) < _DECISIVE]:
        raise InputError(
            f"{best.n} rows are too few to rank these models: they cannot score {listed(decisive, quote=False)}, whose "
            f"fit is far better than that of {winner}, the best of the rest. {remedy}"
        )
    other = min(p_values, key=p_values.__getitem__, default=winner)
    if p_values.get(other, 1.0) >= _DOUBTFUL:
        return result
    message = (
        f"{other} fits clearly better than {winner} (p = {general(p_values[other], 2)}), and is behind only because "
        f"{best.n} rows are few for its parameters; add rows before you rely on this ranking."
    )
    return replace(result, doubts=(Note("few_rows", message),))


def _aicc(solution: Solution, scale: float | None) -> float:
    n, k = solution.n, len(solution.problem.free.params) + solution.noise.own_parameters
    deviance = solution.noise.ranking_loss(solution.estimates, solution.data, _rounding(solution), scale)
    scanned = _PER_STEP * len(solution.estimates.jumps)
    return deviance + 2 * (k + scanned) + 2 * k * (k + 1) / (n - k - 1)


def _rounding(solution: Solution) -> float:
    return max(float(np.dot(_EXACT, solution.totals)), _TINY)


def _residual_norm(solution: Solution) -> float:
    return max(solution.estimates.loss_norm, _rounding(solution))


def _p_value(best: Solution, other: Solution) -> float:
    """Of the extra-sum-of-squares F test, or of the likelihood ratio for a known dispersion. Otherwise 1."""
    from scipy.special import chdtrc, fdtrc

    extra = best.dof - other.dof
    if extra <= 0 or _residual_norm(other) >= _residual_norm(best):
        return 1.0
    if best.noise.dispersion_known:
        return float(chdtrc(extra, max(best.deviance - other.deviance, 0.0)))
    if other.dof <= 0:
        return 1.0
    ratio = _residual_norm(best) / _residual_norm(other)
    return float(fdtrc(extra, other.dof, (ratio * ratio - 1) * other.dof / extra))
