"""Newton's method on the likelihood, which also settles whether a maximum exists.

With score g and Hessian H, the step is H⁻¹g. Its squared length in standard errors is the squared Newton decrement,
g'H⁻¹g, which is also twice the predicted reduction of the loss.

If a Newton step changes no row's log-odds by as much as 1, the fitted probabilities corrected by that step are all
positive and balance the score equations, and by Stiemke's lemma no direction separates the classes. So on separated
classes the steps never shrink, though the likelihood stops rising; with a predictor that is merely strong, they do.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.classification.likelihood import Likelihood, Sums
from slopewise.columns import Array
from slopewise.errors import FitError
from slopewise.solve.line_search import Judgement, line_search

_MOST_STEPS = 200  # far more than a maximum takes, so it only ends a hopeless case
_MOST_CUTS = 30
_CUT = 0.25
_LOSS_ROUNDING = 1e-12  # of the loss
_ROUNDING_A_ROW = 1e-14  # for a loss near zero
_CHORD_STEPS = 5  # each is a pass over the rows
_CONTRACTION = 0.05  # of the decrement: where it shrinks more slowly, a fresh Hessian is worth its cost
_TOLERANCE = 1e-16  # of the decrement, where every row is at hand: a step of 1e-8 standard errors
_TOLERANCE_A_ROW, _TOLERANCE_AT_MOST = 1e-12, 1e-4
"""The same for many rows. The last step is still taken, so it only bounds how stale the standard errors are."""
_FLAT_A_ROW = 1e-12  # a decrement that is close to the rounding of the Hessian
_SHORT_STEP = 0.01  # a root sum of squared changes of the log-odds that is safely below 1
_SINGULAR = 1e-15  # of the largest eigenvalue: a few rounding errors


class Maximum(NamedTuple):
    theta: Array
    loss: float
    cov_factor: Array


class Separated(NamedTuple):
    direction: Array
    """Along which the likelihood rises for ever."""
    complete: bool


def maximise(likelihood: Likelihood, theta: Array, fallback: tuple[Array, float] | None = None) -> Maximum | Separated:
    """`fallback` is another start and its loss a row, for when `theta` proves worse."""
    sums = likelihood.at(theta)
    n = likelihood.data.summary.n
    penalised = likelihood.penalty is not None  # and so sure to have a maximum
    if fallback and not sums.loss <= fallback[1] * n:
        theta = fallback[0]
        sums = likelihood.at(theta)
    last_norm = last_decrement = math.inf
    for _ in range(_MOST_STEPS):
        if not sums.sound():
            break
        if not penalised and sums.loss < math.log(2):  # every row's own class is likelier than all the others together
            return Separated(theta, True)
        cov_factor, singular = inverse_factor(sums)
        whitened = sums.score @ cov_factor
        step = cov_factor @ whitened
        decrement = float(whitened @ whitened)
        step_norm = math.sqrt(n * (step @ step))
        flat = decrement <= _FLAT_A_ROW * n
        if not penalised and flat and (singular or step_norm > max(_SHORT_STEP, last_norm / 2)):
            return Separated(cov_factor[:, 0] if singular else step, False)
        converged = decrement <= _tolerance(likelihood) or (flat and decrement > last_decrement / 2)
        if converged and (penalised or step_norm <= _SHORT_STEP):
            return Maximum(theta + step, sums.loss - decrement / 2, cov_factor)
        theta, sums = _along(likelihood, theta, sums, step)
        last_norm, last_decrement = step_norm, decrement
    raise FitError(
        "The likelihood has no maximum that can be found. Look for stray values in the x columns, or give a ridge."
    )


def chord_steps(likelihood: Likelihood, part: Likelihood, theta: Array) -> Array:
    """Come close to the maximum by steps H⁻¹g with one fixed H, scaled up from a `part` of the rows.

    Convergence is only linear, but a pass for the score alone costs far less than one for the Hessian.
    """
    if not (sums := part.at(theta)).sound():
        return theta
    cov_factor, _ = inverse_factor(sums)
    theta, sums = _along(part, theta, sums, cov_factor @ (sums.score @ cov_factor))
    cov_factor, _ = inverse_factor(sums)
    last_theta, last_loss, last_decrement = theta, math.inf, math.nan
    for _ in range(_CHORD_STEPS):
        sums = likelihood.at(theta, curvature=False)
        if not (sums.loss < last_loss and sums.sound()):
            return last_theta
        n, part_n = likelihood.data.summary.n, part.data.summary.n
        whitened = sums.score @ cov_factor * (part_n / n)
        decrement = float(whitened @ whitened) * n / part_n
        contraction = decrement / (last_decrement or math.nan)
        if contraction > _CONTRACTION:
            break
        last_theta, last_loss, last_decrement = theta, sums.loss, decrement
        theta = theta + cov_factor @ whitened
        if 4 * decrement * contraction <= _tolerance(likelihood):  # even twice the next step would be within it
            break
    return theta


def _tolerance(likelihood: Likelihood) -> float:
    data = likelihood.data
    return min(_TOLERANCE_A_ROW * data.summary.n, _TOLERANCE_AT_MOST) if data.is_sampled else _TOLERANCE


def inverse_factor(sums: Sums) -> tuple[Array, bool]:
    """L with L L' = H⁻¹, the flattest direction first; and whether that one's curvature is lost in rounding."""
    assert sums.hessian is not None
    size = np.sqrt(sums.hessian.diagonal())
    size = np.where(size > 0, size, 1.0)
    values, vectors = np.linalg.eigh(sums.hessian / np.outer(size, size))
    floor = _SINGULAR * max(values[-1], 1.0)
    return vectors / np.sqrt(np.maximum(values, floor)) / size[:, None], bool(values[0] <= floor)


def _along(likelihood: Likelihood, theta: Array, sums: Sums, step: Array) -> tuple[Array, Sums]:
    """The step, cut until the loss does not rise. If it always does, no step."""
    allowed = sums.loss * (1 + _LOSS_ROUNDING) + _ROUNDING_A_ROW * likelihood.data.summary.n

    def judge(share: float) -> tuple[Judgement, Sums]:
        there = likelihood.at(theta + share * step)
        return "good" if there.loss <= allowed and there.sound() else "too long", there

    trial = line_search(judge, _MOST_CUTS, cut=_CUT)
    return (theta + trial.share * step, trial.point) if trial.judgement == "good" else (theta, sums)
