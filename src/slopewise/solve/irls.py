"""One loop for the two kinds of weight that depend on the fit: the Huber loss, and expressions of the fitted value."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.median import median
from slopewise.data.rows import Rows
from slopewise.errors import FitError, InputError
from slopewise.noise.weights import least_size
from slopewise.noise.working import HUBER, Fitted
from slopewise.problem import Estimates, Problem
from slopewise.solve.algebra.factor import cross, lengths
from slopewise.solve.residuals import weighted_rows

_NORMAL_MEDIAN = 0.6744897501960817  # of |z|
_MOST_TURNS = 1000
_PATIENCE = 50  # turns in which the change must shrink a little
_SETTLED = 1e-10  # the change of the fit, against its residuals
_ROUNDING = 4e-15  # of the response
_NEARLY = 1e-5  # a change this small that no longer shrinks is the model's own rounding
_SPIKE = 4  # times the usual step between neighbours
_CLEARLY_LESS = 0.7


@np.errstate(all="ignore")
def reweighted(problem: Problem, solve: Callable[[Problem, bool], Estimates]) -> Estimates:
    """Solve, take new weights from the answer, and repeat until it stands still."""
    data, layout = problem.data, problem.data.layout
    raw = layout.extra.index(layout.y) if problem.model.left else 0
    estimates, scale = _robust_start(problem, solve) if problem.loss == "huber" else solve(problem, True), 0.0
    floor = least_size(data.sample.extra[raw] if problem.model.left else data.sample.y)
    fitted = Fitted(estimates.shape, estimates.theta, problem.weighting, problem.model.left, raw, floor)
    few = data.whole if problem.loss != "huber" else None
    if few and not (problem.bounds or problem.errors_in_x):
        fitted = fitted.scored(estimates.root, few)
    changes: list[float] = []
    while True:
        weighed = data.map(partial(fitted.stated, False))
        sample = weighed.sample
        rounding = _ROUNDING * float(lengths(sample.weigh(sample.y)))
        if problem.loss == "huber":
            scale = max(median(weighed, fitted.misses) / _NORMAL_MEDIAN, rounding / math.sqrt(sample.n), 1e-300)
            weighed = weighed.map(partial(fitted.discounted, scale))
        start = {**estimates.at_bound, **estimates.values}
        if few and not problem.bounds and fitted.shape.names == problem.free.params:
            start = dict(zip(fitted.shape.names, fitted.theta.tolist(), strict=True))
        estimates = solve(replace(problem, data=weighed, start=start), not changes)._replace(rivals=estimates.rivals)
        sample, r = weighed.sample, estimates.residuals(weighed.sample)
        shift = sample.y - r - fitted.values(sample)
        change, misfit = float(lengths(sample.weigh(shift))), lengths(sample.weigh(r))
        at_rounding = len(changes) > 3 and min(changes) <= change <= _NEARLY * misfit
        if change <= _SETTLED * misfit + rounding or at_rounding:
            break
        changes.append(change)
        if len(changes) > _MOST_TURNS or min(changes) > 0.9 * min(changes[:-_PATIENCE], default=math.inf):
            what = "The Huber loss" if problem.loss == "huber" else "The weights, which follow the fitted value,"
            raise FitError(f"{what} did not settle. Check the model, or give weights as a column.")
        if few and estimates.shape.names == fitted.shape.names:
            fitted = fitted._replace(shape=estimates.shape).along(estimates.theta - fitted.theta, few)
        else:
            fitted = fitted._replace(shape=estimates.shape, theta=estimates.theta)
    final = data.map(partial(fitted._replace(shape=estimates.shape, theta=estimates.theta).stated, True))
    final.reduce(_count)  # refuses a row whose fitted value has no weight
    estimates = estimates._replace(data=final)
    return _with_huber_errors(estimates, scale) if problem.loss == "huber" else estimates


def _robust_start(problem: Problem, solve: Callable[[Problem, bool], Estimates]) -> Estimates:
    """Least squares can bend a curve through one wild point, and reweighting from there stays on it.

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
    calm = np.sort(order[np.abs(y - smooth) <= _SPIKE * np.quantile(np.abs(np.diff(y)), 0.6)])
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


def _count(block: Block) -> int:
    return block.n


def _with_huber_errors(estimates: Estimates, scale: float) -> Estimates:
    """Huber's covariance with his small-sample correction: that of plain least squares, for another scatter."""
    n, p = estimates.data.summary.n, estimates.rank
    sums = estimates.data.reduce(partial(_huber_sums, estimates._replace(data=None), scale))  # type: ignore[arg-type]
    inside, clipped, squares = sums[p:, p:].diagonal().tolist()
    share = max(inside, 1.0) / n
    correction = 1 + p / n * (1 - share) / share
    scatter = correction * scale * math.sqrt(clipped / (n - p)) / share if n > p else math.nan
    undo = np.linalg.inv(np.linalg.cholesky(sums[:p, :p])).T
    return estimates._replace(
        root=estimates.root @ undo,
        param_root=estimates.param_root @ undo,
        norm=scale * math.sqrt(squares),
        totals=None,
        scatter=(scatter, n - p),
        huber_scale=scale,
    )


def _huber_sums(estimates: Estimates, scale: float, block: Block) -> Array:
    rows = weighted_rows(estimates, block)
    z = rows[-1] / scale
    return cross(np.vstack([estimates.root.T @ rows[:-1], np.abs(z) <= HUBER, np.clip(z, -HUBER, HUBER), z]))
