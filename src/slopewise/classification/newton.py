"""Newton's method on the likelihood, which also settles whether a maximum exists.

If a Newton step changes no row's score by as much as 1, the fitted probabilities corrected by that step are all
positive and balance the score equations, and by Stiemke's lemma no direction separates the classes. So on separated
classes the steps never shrink, though the likelihood stops rising; with a predictor that is merely strong, they do.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.classification.likelihood import Likelihood, Sums
from slopewise.columns import Array
from slopewise.errors import FitError

_MOST_STEPS = 200
_MOST_HALVINGS = 12
_GRADIENT_STEPS = 5
_CONTRACTION = 0.05  # of the squared step: where it shrinks more slowly, a fresh Hessian is worth its cost
_SETTLED = 1e-16  # the squared step in standard errors, where every row is at hand
_SETTLED_A_ROW, _SETTLED_AT_MOST = 1e-12, 1e-4
"""The same for many rows. The last step is still taken, so it only bounds how stale the standard errors are."""
_NO_GAIN_A_ROW = 1e-12  # a rise of the log-likelihood that is close to the rounding of the Hessian
_SHORT = 0.01  # a root sum of squared changes of the scores that is safely below 1
_SINGULAR = 1e-15


class Peak(NamedTuple):
    theta: Array
    loss: float
    cov_factor: Array
    """The inverse Hessian is root root'."""


class Separated(NamedTuple):
    direction: Array
    """Along which the likelihood rises for ever."""
    complete: bool


def maximise(likelihood: Likelihood, theta: Array, fallback: tuple[Array, float] | None = None) -> Peak | Separated:
    """`fallback` is another start and its loss a row, for when `theta` proves worse."""
    sums = likelihood.at(theta)
    n, free, settled = likelihood.data.summary.n, likelihood.penalty is None, _settled(likelihood)
    if fallback and not sums.loss <= fallback[1] * n:
        theta, sums = fallback[0], likelihood.at(fallback[0])
    last_reach = last_gain = math.inf
    for _ in range(_MOST_STEPS):
        if not sums.sound():
            break
        if free and sums.loss < math.log(2):  # every row's own class is more likely than all the others together
            return Separated(theta, True)
        cov_factor, singular = inverse_root(sums)
        scaled = sums.pull @ cov_factor
        step, gain = cov_factor @ scaled, float(scaled @ scaled)
        reach, flat = math.sqrt(n * (step @ step)), gain <= _NO_GAIN_A_ROW * n
        if free and flat and (singular or reach > max(_SHORT, last_reach / 2)):
            return Separated(cov_factor[:, 0] if singular else step, False)
        if (gain <= settled or (flat and gain > last_gain / 2)) and (reach <= _SHORT or not free):
            return Peak(theta + step, sums.loss - gain / 2, cov_factor)
        (theta, sums), last_reach, last_gain = _along(likelihood, theta, sums, step), reach, gain
    raise FitError(
        "The likelihood has no maximum that can be found. Look for stray values in the x columns, or give a ridge."
    )


def approach(likelihood: Likelihood, part: Likelihood, theta: Array) -> Array:
    """Come close to the maximum with the Hessian of a `part` of the rows: the gradient alone costs far less."""
    if not (sums := part.at(theta)).sound():
        return theta
    cov_factor = inverse_root(sums)[0]
    theta, sums = _along(part, theta, sums, cov_factor @ (sums.pull @ cov_factor))
    cov_factor, kept, last_loss, last_gain = inverse_root(sums)[0], theta, math.inf, math.nan
    for _ in range(_GRADIENT_STEPS):
        sums, n = likelihood.at(theta, curvature=False), likelihood.data.summary.n
        if not (sums.loss < last_loss and sums.sound()):
            return kept
        scaled = sums.pull @ cov_factor * (part.data.summary.n / n)
        gain = float(scaled @ scaled) * n / part.data.summary.n
        shrink = gain / (last_gain or math.nan)
        if shrink > _CONTRACTION:
            break
        theta, kept, last_loss, last_gain = theta + cov_factor @ scaled, theta, sums.loss, gain
        if 4 * gain * shrink <= _settled(likelihood):  # what the next step would be
            break
    return theta


def _settled(likelihood: Likelihood) -> float:
    data = likelihood.data
    return min(_SETTLED_A_ROW * data.summary.n, _SETTLED_AT_MOST) if data.is_sampled else _SETTLED


def inverse_root(sums: Sums) -> tuple[Array, bool]:
    """The flattest direction first, and whether its curvature is lost in rounding."""
    assert sums.hessian is not None
    size = np.sqrt(sums.hessian.diagonal())
    size = np.where(size > 0, size, 1.0)
    values, vectors = np.linalg.eigh(sums.hessian / np.outer(size, size))
    floor = _SINGULAR * max(values[-1], 1.0)
    return vectors / np.sqrt(np.maximum(values, floor)) / size[:, None], bool(values[0] <= floor)


def _along(likelihood: Likelihood, theta: Array, sums: Sums, step: Array) -> tuple[Array, Sums]:
    """The step, cut ever more sharply until the loss does not rise."""
    allowed = sums.loss * (1 + 1e-12) + 1e-14 * likelihood.data.summary.n
    for cuts in range(_MOST_HALVINGS):
        there = likelihood.at(theta + step)
        if there.loss <= allowed and there.sound():
            return theta + step, there
        step = step / 2 ** (cuts + 1)
    return theta, sums
