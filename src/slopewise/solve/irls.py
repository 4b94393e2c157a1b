"""Iteratively reweighted least squares, for noise whose weights depend on the fit.

Each turn freezes the working weights, solves that least-squares problem, and lets the noise model weigh the rows anew.
The fixed point solves the quasi-score equations J'W(y - f) = 0. Plain repetition can overshoot it where small fitted
values have large weights, so on rows that are all kept each step is cut to where the score changes sign.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.estimates import Estimates
from slopewise.noise.base import Noise
from slopewise.noise.weights import least_size
from slopewise.noise.working import CurrentFit
from slopewise.problem import Problem
from slopewise.solve.line_search import Judgement, line_search

LeastSquares = Callable[[Problem, bool], Estimates]
"""Solves at frozen weights. The flag says whether it may search for starts."""
Solved = tuple[Problem, Estimates]
UnderNoise = Callable[[Problem, LeastSquares], Solved]

_MOST_TURNS = 1000
_PATIENCE = 50  # turns in which the change must shrink a little
_SETTLED = 1e-10  # the change of the fit, against its residuals
_ROUNDING = 4e-15  # of the response
_NEARLY = 1e-5  # a change this small that no longer shrinks is the model's own rounding
_SPIKE = 4  # times the usual step between neighbours
_CLEARLY_LESS = 0.7  # of the median residual
_AGREED = 1e-13  # of the response
_SCORINGS = 200
_TRIALS = 30
_CURVATURE = 0.2  # the strong Wolfe condition: of the score along the step, this share may be left
_SHRINKS = 0.9  # a little, over the turns of `_PATIENCE`
_USUAL_QUANTILE = 0.6  # of the steps between neighbours: each spike makes two large ones


class Turn(NamedTuple):
    """What one solve at new weights did to some rows."""

    rows: Block
    fitted_before: Array
    residuals: Array


def until_settled(take_turn: Callable[[], Turn], noise: Noise, precision: float = 0.0) -> None:
    """Take turns until the fitted values stand still, to their `precision`. Give up if their changes stop shrinking."""
    changes: list[float] = []
    while len(changes) <= _MOST_TURNS:
        rows, fitted_before, residuals = take_turn()
        change = float(lengths(rows.weigh(rows.y - residuals - fitted_before)))
        misfit = lengths(rows.weigh(residuals))
        rounding = max(_ROUNDING, precision) * float(lengths(rows.weigh(rows.y)))
        at_rounding = len(changes) > 3 and min(changes) <= change <= _NEARLY * misfit
        if change <= _SETTLED * misfit + rounding or at_rounding:
            return
        changes.append(change)
        if min(changes) > _SHRINKS * min(changes[:-_PATIENCE], default=math.inf):
            break
    raise FitError(f"{noise.what_is_iterated} did not settle. Check the model, or give weights as a column.")


@np.errstate(all="ignore")
def reweighted(problem: Problem, solve: LeastSquares) -> tuple[Problem, Estimates]:
    """The problem with its last weights and its noise's own estimates, and the parameters' estimates."""
    state = _Reweighting(problem, solve)
    first = state.estimates
    until_settled(state.take_turn, problem.noise, state.estimates.precision)
    noise, estimates = state.noise, state.estimates
    fit = state.fit._replace(shape=estimates.shape, theta=estimates.theta)
    final = problem.data.map(partial(noise.at_fit, fit, True))
    final.reduce(len)  # refuses a row whose fitted value has no weight
    estimates, final = noise.concluded(estimates, final)
    # The search ran at the first weights, so the rivals' losses are known only as multiples of the best.
    rivals = (
        other._replace(residual_norm=other.residual_norm / (first.loss_norm or 1.0) * estimates.loss_norm)
        for other in first.other_minima
    )
    return replace(problem, data=final, noise=noise), estimates._replace(other_minima=tuple(rivals))


class _Reweighting:
    """`fit` is where the weights were last taken, and `estimates` the solution at those weights."""

    def __init__(self, problem: Problem, solve: LeastSquares) -> None:
        data, noise, left = problem.data, problem.noise, problem.model.left
        self.problem, self.solve, self.noise = problem, solve, noise
        self.is_first_turn = True
        self.estimates = _robust_start(problem, solve) if noise.robust else solve(problem, True)
        raw = data.layout.extra.index(data.layout.y) if left else 0
        floor = least_size(data.sample.extra[raw] if left else data.sample.y)
        self.fit = CurrentFit(self.estimates.shape, self.estimates.theta, left, raw, floor)
        self.scored = None if noise.robust or noise.couples_rows or data.is_sampled else data.sample
        """Every row, if steps are to be judged by the score."""
        if self.scored and not (problem.bounds or noise.adjust):
            self.fit = _scored(noise, self.fit, self.estimates, self.scored)

    def take_turn(self) -> Turn:
        problem, last = self.problem, self.estimates
        if not self.is_first_turn:
            self.fit = self._towards(last)
        self.noise, working = self.noise.updated(self.fit, problem.data)
        start = last.with_bounded
        if self.scored and not problem.bounds and self.fit.shape.names == problem.free.params:
            start = dict(zip(self.fit.shape.names, self.fit.theta.tolist(), strict=True))
        found = self.solve(replace(problem, data=working, start=start), self.is_first_turn)
        self.estimates, self.is_first_turn = found, False
        return Turn(working.sample, self.fit.values(working.sample), found.residuals(working.sample))

    def _towards(self, estimates: Estimates) -> CurrentFit:
        fit = self.fit._replace(shape=estimates.shape)
        if self.scored and estimates.shape.names == self.fit.shape.names:
            return _along(self.noise, fit, estimates.theta - fit.theta, self.scored)
        return fit._replace(theta=estimates.theta)


def _scored(noise: Noise, fit: CurrentFit, first: Estimates, block: Block) -> CurrentFit:
    """Fisher's scoring to where the weights and the fit agree.

    Solving anew at fixed weights is less safe: one stray count where the curve is tiny outweighs all the rest.
    """
    least, directions = math.inf, first.cov_factor
    agreed = max(_AGREED, first.precision)
    for _ in range(_SCORINGS):
        rows = noise.at_fit(fit, False, block)
        jacobian = rows.weigh(directions.T @ fit.shape.gradient(block.x, fit.theta, block.n)).T
        r = fit.residuals(rows)
        if not (np.isfinite(jacobian).all() and np.isfinite(r).all()):
            break
        step = np.linalg.lstsq(jacobian, r)[0]
        change = float(lengths(jacobian @ step))
        if not change > agreed * lengths(rows.weigh(block.y)) or least <= change <= _NEARLY * lengths(r):
            break
        least = min(least, change)
        fit = _along(noise, fit, directions @ step, block)
    return fit


def _along(noise: Noise, fit: CurrentFit, step: Array, block: Block) -> CurrentFit:
    """As far along the step, or past it, as the score stays positive when the rows are weighted afresh on the way."""

    def score_at(there: CurrentFit) -> float:
        rows = noise.at_fit(there, False, block)
        derivative = step @ fit.shape.gradient(block.x, there.theta, block.n)
        return float(rows.weigh(derivative) @ there.residuals(rows))

    def judge(share: float) -> tuple[Judgement, CurrentFit]:
        there = fit._replace(theta=fit.theta + share * step)
        score = score_at(there)
        if not first_score > 0 or abs(score) <= _CURVATURE * first_score:
            return "good", there
        return "too short" if score > 0 else "too long", there

    first_score = score_at(fit)
    return line_search(judge, _TRIALS).point


def _robust_start(problem: Problem, solve: LeastSquares) -> Estimates:
    """Least squares can bend a curve through one outlier, and reweighting from there stays on it.

    So the rows are also fitted without their spikes, and that start is taken if it leaves clearly less scatter.
    """
    if problem.free.design or problem.start.keys() >= set(problem.free.params) or len(problem.data.layout.x) != 1:
        return solve(problem, True)
    block = problem.data.sample
    order = block.x[0].argsort(kind="stable")
    y = block.y[order]
    if len(y) < len(problem.free.params) + 4:
        return solve(problem, True)
    smooth = np.pad(np.median(np.lib.stride_tricks.sliding_window_view(y, 5), axis=1), 2, mode="edge")
    calm = np.sort(order[np.abs(y - smooth) <= _SPIKE * np.quantile(np.abs(np.diff(y)), _USUAL_QUANTILE)])
    found = []
    if len(problem.free.params) < len(calm) < len(y):
        with suppress(FitError, InputError):
            found.append(solve(replace(problem, data=Rows.of(block.take(calm), problem.data.layout)), True))
    try:
        plain = solve(problem, True)
    except FitError:
        if not found:
            raise
        return found[0]
    scatter = [np.median(np.abs(block.weigh(each.residuals(block)))) for each in (plain, *found)]
    return found[0] if found and scatter[1] < _CLEARLY_LESS * scatter[0] else plain
