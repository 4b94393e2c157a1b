"""One loop for the two kinds of weight that depend on the fit: the Huber loss, and expressions of the fitted value."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.data.dataset import Dataset
from slopewise.errors import FitError, InputError
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import Shape
from slopewise.models.tape import Tape
from slopewise.problem import Problem, Solution, Weighting, least_size
from slopewise.solvers.factor import cross, lengths
from slopewise.solvers.median import median
from slopewise.solvers.objective import weighted_rows
from slopewise.table import Array

HUBER = 1.345
"""In units of the scale: 95% as efficient as least squares on normal scatter."""
_NORMAL_MEDIAN = 0.6744897501960817  # of |z|
_MOST_TURNS = 1000
_PATIENCE = 50  # turns in which the change must shrink a little
_SETTLED = 1e-10  # the change of the fit, against its residuals
_ROUNDING = 4e-15  # of the response
_NEARLY = 1e-5  # a change this small that no longer shrinks is the model's own rounding
_LEAST_SHARE = 0.02
_SPIKE = 4  # times the usual step between neighbours
_CLEARLY_LESS = 0.7
_NEWTON_STEPS = 30


class _Fitted(NamedTuple):
    """A curve to take weights from. It travels to workers, so it holds no data."""

    shape: Shape
    theta: Array
    weighting: Weighting | None
    left: e.Node | None
    raw: int
    """With a left side: which extra column holds the response as measured."""
    floor: float
    """The least size that a fitted value counts as having. A count of 0 can draw the curve to zero, or past it."""

    def values(self, block: Block) -> Array:
        return self.shape.values(block.x, self.theta, block.n)

    def stated(self, strict: bool, block: Block) -> Block:
        """The block with the user's weights, worked out from the fitted values."""
        if self.weighting is None or not self.weighting.follows_fit:
            return block
        return block._replace(w=self.weighting.of_fitted(block, self._response(block), self.floor, strict))

    def misses(self, block: Block) -> Array:
        return np.abs(block.weigh(block.y - self.values(block)))

    def discounted(self, scale: float, block: Block) -> Block:
        return block._replace(w=block.weigh(np.sqrt(HUBER * scale / np.maximum(self.misses(block), HUBER * scale))))

    def _response(self, block: Block) -> Array:
        """The fitted value on the response's own scale: a left side is undone by Newton's method."""
        fitted = self.values(block)
        if self.left is None:
            return fitted
        tape = Tape((), [self.left, derivative(self.left, e.data(len(block.x)))])
        y, step = block.extra[self.raw], np.zeros(block.n)
        for _ in range(_NEWTON_STEPS):
            value, slope = tape([*block.x, y + step, *block.extra])
            with np.errstate(all="ignore"):
                onward = (fitted - value) / slope
            y, step = np.where(np.isfinite(onward), [y + step, onward], [y, step / 2])
        return y


@np.errstate(all="ignore")
def reweighted(problem: Problem, solve: Callable[[Problem, bool], Solution]) -> Solution:
    """Solve, take new weights from the answer, and repeat until it stands still."""
    data, layout = problem.data, problem.data.layout
    raw = layout.extra.index(layout.y) if problem.model.left else 0
    solution, scale = _robust_start(problem, solve) if problem.loss == "huber" else solve(problem, True), 0.0
    floor = least_size(data.sample.extra[raw] if problem.model.left else data.sample.y)
    fitted = _Fitted(solution.shape, solution.theta, problem.weighting, problem.model.left, raw, floor)
    changes: list[float] = []
    share, last = 1.0, None
    while True:
        weighed = data.map(partial(fitted.stated, False))
        sample = weighed.sample
        rounding = _ROUNDING * float(lengths(sample.weigh(sample.y)))
        if problem.loss == "huber":
            scale = max(median(weighed, fitted.misses) / _NORMAL_MEDIAN, rounding / math.sqrt(sample.n), 1e-300)
            weighed = weighed.map(partial(fitted.discounted, scale))
        start = {**solution.at_bound, **solution.values}
        solution = solve(replace(problem, data=weighed, start=start), not changes)._replace(rivals=solution.rivals)
        sample, r = weighed.sample, solution.residuals(weighed.sample)
        shift = sample.y - r - fitted.values(sample)
        change, misfit = float(lengths(sample.weigh(shift))), lengths(sample.weigh(r))
        at_rounding = len(changes) > 3 and min(changes) <= change <= _NEARLY * misfit
        if change <= _SETTLED * misfit + rounding or at_rounding:
            break
        changes.append(change)
        if len(changes) > _MOST_TURNS or min(changes) > 0.9 * min(changes[:-_PATIENCE], default=math.inf):
            what = "The Huber loss" if problem.loss == "huber" else "The weights, which follow the fitted value,"
            raise FitError(f"{what} did not settle. Check the model, or give weights as a column.")
        if last is not None and problem.follows_fit:  # Aitken's relaxation, for weights that make the fit overshoot
            before, turn = sample.weigh(last), sample.weigh(shift - last)
            share = float(np.clip(np.nan_to_num(-share * (before @ turn) / (turn @ turn)), _LEAST_SHARE, 1))
        alike = share < 1 and solution.shape.names == fitted.shape.names
        theta = fitted.theta + share * (solution.theta - fitted.theta) if alike else solution.theta
        fitted, last = fitted._replace(shape=solution.shape, theta=theta), shift
    final = data.map(partial(fitted._replace(shape=solution.shape, theta=solution.theta).stated, True))
    final.reduce(_count)  # refuses a row whose fitted value has no weight
    solution = solution._replace(data=final)
    return _with_huber_errors(solution, scale) if problem.loss == "huber" else solution


def _robust_start(problem: Problem, solve: Callable[[Problem, bool], Solution]) -> Solution:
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
            found.append(solve(replace(problem, data=Dataset.of(block.take(calm), problem.data.layout)), True))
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


def _with_huber_errors(solution: Solution, scale: float) -> Solution:
    """Huber's covariance with his small-sample correction: that of plain least squares, for another scatter."""
    n, p = solution.data.census.n, solution.rank
    sums = solution.data.reduce(partial(_huber_sums, solution._replace(data=None), scale))  # type: ignore[arg-type]
    inside, clipped, squares = sums[p:, p:].diagonal().tolist()
    share = max(inside, 1.0) / n
    correction = 1 + p / n * (1 - share) / share
    scatter = correction * scale * math.sqrt(clipped / (n - p)) / share if n > p else math.nan
    undo = np.linalg.inv(np.linalg.cholesky(sums[:p, :p])).T
    return solution._replace(
        root=solution.root @ undo,
        param_root=solution.param_root @ undo,
        norm=scale * math.sqrt(squares),
        totals=None,
        scatter=(scatter, n - p),
        huber_scale=scale,
    )


def _huber_sums(solution: Solution, scale: float, block: Block) -> Array:
    rows = weighted_rows(solution, block)
    z = rows[-1] / scale
    return cross(np.vstack([solution.root.T @ rows[:-1], np.abs(z) <= HUBER, np.clip(z, -HUBER, HUBER), z]))
